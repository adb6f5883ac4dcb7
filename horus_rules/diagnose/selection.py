"""Which rules run, by the settings' `select` and `ignore`."""

from fnmatch import fnmatchcase
from pathlib import Path

from horus_rules.errors import did_you_mean
from horus_rules.lang.declarations import AREAS, Rule
from horus_rules.lang.program import Program
from horus_rules.packs import PREFIX
from horus_rules.resources import RULES
from horus_rules.settings import Settings

BUILT_IN = "built-in"


def selected(program: Program, settings: Settings) -> list[Rule]:
    """Also refuses a name that is no rule's, since a misspelt one would silently do nothing."""
    by_pack = any(PREFIX in each for each in (*settings.select, *settings.ignore))  # it resolves each path
    labels = {
        rule.name: (rule.name, rule.area, *([f"{PREFIX}{pack_of(rule, program.packs)}"] if by_pack else []))
        for rule in program.rules.values()
    }

    def matching(pattern: str) -> set[str]:
        found = {name for name, own in labels.items() if any(fnmatchcase(label, pattern) for label in own)}
        if (
            not found
            and pattern not in AREAS
            and not (pattern.startswith(PREFIX) and pattern in settings.ignore)
        ):
            known = {label for own in labels.values() for label in own}
            raise settings.error(
                pattern, f"`{pattern}` is no rule, area or pack{did_you_mean(pattern, known)}"
            )
        return found

    for name in (each.rule for each in settings.suppress if each.rule not in labels):
        raise settings.error(name, f"there is no rule `{name}` to suppress{did_you_mean(name, labels)}")
    chosen = set().union(*map(matching, settings.select)) if settings.select else set(labels)
    chosen.difference_update(*map(matching, settings.ignore))
    return [rule for rule in program.rules.values() if rule.name in chosen]


def pack_of(rule: Rule, packs: dict[str, Path]) -> str | None:
    path = Path(rule.place.source.name).resolve()
    roots = {BUILT_IN: RULES} | packs
    return next((name for name, root in roots.items() if path.is_relative_to(root.resolve())), None)
