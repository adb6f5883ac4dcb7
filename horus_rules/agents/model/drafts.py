"""The tool that drafts a rule. A draft is linted, tested and tried, and then only saved."""

from pathlib import Path

from horus_rules import api
from horus_rules.agents.briefing import Briefing
from horus_rules.agents.new_rules import lint_beside_packs, scratch_rule
from horus_rules.authoring.testing import run_tests
from horus_rules.diagnose.pipeline import load_program
from horus_rules.errors import HorusError
from horus_rules.lang.parser import parse_file, tokens
from horus_rules.lang.source import RuleError, Source
from horus_rules.settings import Settings

# Not `.horus`, so that no folder of rules takes one in.
_SUFFIX = ".horus.draft"
_MOST_DRAFTS, _LONGEST = 5, 20_000
_HEADING = "# Drafted by a language model. Read it before you add it to your rules.\n"


class Drafts:
    def __init__(self, briefing: Briefing, folder: Path) -> None:
        self._briefing, self._folder = briefing, folder
        self.saved: list[Path] = []

    def draft_rule(self, text: str) -> object:
        """Saves a new rule for the team to read, if you found a loss that no rule reports.

        Give one `rule` block and its tests. `schema` has a `template`, and `explain` shows any rule's source.
        Call this again with the same name to revise it.
        """
        text = self._briefing.masker.text(text)
        name = _name_in(text)
        path = self._folder / f"{name}{_SUFFIX}"
        if path not in self.saved and len(self.saved) >= _MOST_DRAFTS:
            raise HorusError(f"At most {_MOST_DRAFTS} rules may be drafted.")
        with scratch_rule(name, text) as file:
            tried = self._tried(name, file)
        self._folder.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{_HEADING}\n{text}", encoding="utf-8")
        self.saved += [path] * (path not in self.saved)
        return {"saved": path.name} | tried

    def _tried(self, name: str, file: Path) -> dict[str, object]:
        options = self._briefing.options
        settings = given if isinstance(given := options.get("settings"), Settings) else Settings()
        own = api.rule_files(options.get("rules", ()), settings)  # the settings may name these
        if name in load_program(own, settings).rules:
            raise HorusError(f"There is already a rule `{name}`. Choose another name.")
        linted = lint_beside_packs([file], settings)
        if linted.errors:
            raise RuleError(*linted.errors)
        tests = run_tests([file], settings=settings).tests
        misses = [
            f"{each.name}: expected {miss.expected}, found {miss.found}"
            for each in tests
            for miss in each.misses
        ]
        if misses or not tests:
            raise HorusError("\n".join(["Its tests fail.", *misses]) if tests else "It needs a test.")
        why = api.why(self._briefing.capture, rule=name, **options | {"rules": [*own, file]})
        return {
            "tests_passed": len(tests),
            "on_this_capture": {"answer": why.answer, "message": why.message},
            "warnings": [each.message for each in linted.warnings],
        }


def _name_in(text: str) -> str:
    """Also refuses the two ways in which a rule file names other files."""
    if len(text) > _LONGEST:
        raise HorusError(f"A draft may have at most {_LONGEST:,} characters.")
    parsed = parse_file(Source("draft", text))
    if parsed.problems:
        raise RuleError(*parsed.problems)
    if any(
        part.data in ("imports", "fixture") for each in parsed.declarations for part in each.iter_subtrees()
    ):
        raise HorusError("A draft may not import, and its tests may not read files. Describe their runs.")
    names = [str(tokens(each)[0]) for each in parsed.declarations if each.data == "rule"]
    if len(names) != 1:
        raise HorusError("A draft must hold one rule.")
    return names[0]
