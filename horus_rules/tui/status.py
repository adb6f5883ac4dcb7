"""Each rule's answer in one form, and how its status looks. The word says it all where there is no colour."""

from collections.abc import Iterator
from dataclasses import dataclass

from textual.content import Content

from horus_rules.diagnose.report import Finding, Report
from horus_rules.tui.text import plain
from horus_rules.units import format_share

_BADGES = {"VERDICT": "$text-success", "REFUTED": "$text-error", "DRAFT": "$text-warning"}
_WORDS = {"cleared": "$text-success", "needs": "$text-primary", "failed": "bold $text-error"}


@dataclass(frozen=True)
class RuleAnswer:
    rule: str
    area: str
    status: str
    message: str
    bound: float | None = None
    finding: Finding | None = None

    @property
    def is_ranked(self) -> bool:
        return self.status in _BADGES


def answers(report: Report) -> Iterator[RuleAnswer]:
    """The findings in their order, then what was set aside, cleared, not judged, or beside the point."""
    for each in report.findings:
        yield RuleAnswer(each.rule, each.area, each.status, each.message, each.bound, each)
    for symptom in report.superseded:
        message = f"A symptom of {', '.join(symptom.by)}."
        yield RuleAnswer(symptom.rule, symptom.area, "symptom", message, symptom.bound, symptom)
    for hidden in report.suppressed:
        yield RuleAnswer(hidden.rule, hidden.area, "set aside", hidden.reason, hidden.bound, hidden)
    yield from (RuleAnswer(f.rule, f.area, "failed", f"It has no answer: {f.cause}.") for f in report.failed)
    cleared = sorted(report.cleared, key=lambda each: -(each.bound or 0))
    yield from (RuleAnswer(c.rule, c.area, "cleared", c.message, c.bound) for c in cleared if c.applies)
    for need in report.needs:
        message = f"{need.missing[:1].upper()}{need.missing[1:]}. {need.how}"
        yield RuleAnswer(need.rule, need.area, "needs", message)
    yield from (RuleAnswer(c.rule, c.area, "n/a", c.message) for c in cleared if not c.applies)


def badge(status: str) -> Content:
    if status in _BADGES:
        return plain(f" {status} ", f"bold reverse {_BADGES[status]} on $background")
    return plain(f" {status} ", _WORDS.get(status, "$foreground-muted"))


def bound(share: float | None, style: str = "bold") -> Content:
    return plain("-", "$foreground-muted") if share is None else plain(format_share(share), style)
