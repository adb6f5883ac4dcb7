"""One rule's answer in the report's own words, and its source with the values filled in."""

from collections.abc import Iterator
from pathlib import Path

from horus_rules.diagnose.answers import Working
from horus_rules.diagnose.browse.rule_text import RuleLine
from horus_rules.diagnose.report import Report
from horus_rules.lang.declarations import Rule
from horus_rules.render import wording
from horus_rules.render.layout import Row
from horus_rules.tui.highlighting import highlighted
from horus_rules.tui.status import RuleAnswer, badge
from horus_rules.tui.text import diff_lines, lines, plain
from horus_rules.tui.widgets.document import BLANK, Part, hanging, labelled

_LEADS = {"symptom": "Set aside", "set aside": "Suppressed", "n/a": "Answer"}
_OUTCOMES = {
    True: ("✓", "holds", "$text-success"),
    False: ("✗", "fails", "$text-error"),
    None: ("=", "", "$text-primary"),
}


def explanation(answer: RuleAnswer, rule: Rule, report: Report) -> Iterator[Part]:
    finding = answer.finding
    rows: list[Row] = []
    if finding:
        yield hanging(badge(finding.status) + " ", plain(rule.title, "bold"))
    else:  # a title states a problem, which here was not found
        rows.append(("Looks for", rule.title))
    if not answer.is_ranked:
        rows.append((_LEADS.get(answer.status, answer.status.capitalize()), answer.message))
    rows += wording.finding_rows(finding, report, verbose=True) if finding else ()
    docs = {"Detects": rule.docs.detects, "Because": rule.docs.because, "Caveat": rule.docs.caveat}
    about = [(label, text) for label, text in docs.items() if text]
    about += (("See", reference) for reference in rule.docs.references)
    for (label, _), part in zip([*rows, *about], labelled([*rows, *about]), strict=True):
        yield from [BLANK] * (label in ("Remedy", "Or", *(label for label, _ in about[:1])))
        yield part
    for patch in (patch for remedy in (finding.remedies if finding else ()) for patch in remedy.patches):
        yield BLANK
        yield from diff_lines(wording.patch_text(patch))


def rule_file(rule: Rule) -> Path:
    return Path(rule.place.source.name)


def filled_in(source: list[RuleLine]) -> Iterator[Part]:
    coloured = highlighted(lines("\n".join(line.text for line in source))).split("\n", allow_blank=True)
    width = len(str(source[-1].number))
    for line, code in zip(source, coloured, strict=True):
        indent = len(code.plain) - len(code.plain.lstrip())
        number = plain(f"{line.number:>{width}} {' ' * indent}", "$foreground 45%")
        yield hanging(number, code[indent:], further=4)
        for working in line.workings:
            if not _is_plain_to_see(working):
                yield from _values(working, width + 1 + indent + 2, is_whole=True)


def _is_plain_to_see(working: Working) -> bool:
    """A parameter that is as it is written."""
    return working.text.startswith("param") and "(the default is" not in working.shown


def _values(working: Working, indent: int, is_whole: bool = False) -> Iterator[Part]:
    """A whole clause is on the line above, so only its parts are named."""
    mark, word, colour = _OUTCOMES[working.holds]
    if working.holds is not None:
        said = plain(word, f"bold {colour}") if is_whole else plain(working.text, "$foreground-muted")
    elif is_whole:
        said = plain(f" {working.shown} ", "bold on $primary 20%")
    else:
        mark, said = " ", plain(f"{working.text} = ", "$foreground-muted") + plain(working.shown, "bold")
    yield hanging(plain(f"{' ' * indent}{mark} ", f"bold {colour}"), said, further=2)
    for part in working.parts:
        yield from _values(part, indent + 2)
