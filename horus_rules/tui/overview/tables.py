"""The seven areas, and the metrics."""

from collections import Counter

from textual.content import Content

from horus_rules.diagnose.report import Metric, Report
from horus_rules.lang.declarations import AREAS
from horus_rules.tui.status import RuleAnswer, answers, badge, bound
from horus_rules.tui.text import plain
from horus_rules.tui.widgets.table import Cells, Column, Sheet
from horus_rules.units import format_value

_COUNTS = (Column("found", right=True), Column("cleared", right=True), Column("needs", right=True))


def areas(report: Report) -> Sheet:
    every = list(answers(report))
    rows = [_area(area, [each for each in every if each.area == area]) for area in AREAS]
    return Sheet.of([Column("area"), *_COUNTS, Column("", least=10)], rows)


def first_area(report: Report) -> int:
    return AREAS.index(report.findings[0].area) if report.findings else 0


def _area(name: str, own: list[RuleAnswer]) -> Cells:
    found, counts = [each for each in own if each.is_ranked], Counter(each.status for each in own)
    if found:
        gist = Content(" ").join([badge(found[0].status), bound(found[0].bound), plain(found[0].rule)])
    elif failed := [each.rule for each in own if each.status == "failed"]:
        gist = plain(f"failed: {', '.join(failed)}", "$text-error")
    elif counts["needs"] > counts["cleared"]:
        lack = Counter(each.message for each in own if each.status == "needs").most_common(1)[0][0]
        gist = plain(f"needs: {lack.partition('. ')[0]}", "$foreground-muted")
    elif symptom := next((each for each in own if each.finding), None):
        gist = plain(f"{symptom.rule}: {symptom.status}", "$foreground-muted")
    else:
        gist = plain("no lever found" if counts["cleared"] else "no rule applies", "$foreground-muted")
    return [
        plain(name, "bold" if found else ""),
        _count(len(found), "bold $text-warning"),
        _count(counts["cleared"], "$text-success"),
        _count(counts["needs"], "$text-primary"),
        gist,
    ]


def _count(count: int, style: str) -> Content:
    return plain(str(count), style) if count else plain("·", "$foreground-muted")


def all_metrics(report: Report) -> dict[str, Metric]:
    """The headline's figures first, each defined by where it was read."""
    headline, found = report.headline, {}
    for name, unit, meaning in (
        ("steady_tokens_per_s", "number", "Output tokens a second on all GPUs, while the load was steady"),
        ("whole_run_tokens_per_s", "number", "Output tokens a second on all GPUs, over the whole run"),
        ("user_tokens_per_s", "number", "Output tokens a second for one request"),
        ("first_token_ns", "ns", "The time to a request's first token"),
    ):
        if reading := getattr(headline, name, None):
            definition = f"{meaning}; from {reading.source}."
            found[name] = Metric(value=reading.value, unit=unit, definition=definition, basis=reading.basis)
    return found | report.metrics


def metrics(named: dict[str, Metric]) -> Sheet:
    rows = [
        [
            plain(name),
            plain(format_value(each.value, each.unit), "bold"),
            plain(each.basis, "$foreground-muted"),
        ]
        for name, each in named.items()
    ]
    columns = [Column(least=16), Column(right=True, least=10), Column()]
    return Sheet.of(columns, rows, "This input has the evidence for no metric.")
