"""The report below its overview, as blocks: what is said, in what order, and how much of it."""

from collections.abc import Iterator

from horus_rules.diagnose.report import Report
from horus_rules.render import wording
from horus_rules.render.layout import Block, Bullets, Entry, Heading, Labelled, Paragraph
from horus_rules.units import format_value

FINDINGS = "Findings"
REFERENCE = _CLEARED, _NEEDS, _METRICS = "Not a lever", "Missing evidence", "Metrics"

_IN_DETAIL = 3
_BOUNDS = "A bound is the most of the window that a change can save. Bounds overlap: do not add them."


def sections(report: Report, verbose: bool) -> Iterator[Block]:
    judged = bool(report.findings or any(each.applies for each in report.cleared))
    if judged:
        yield from _findings(report, verbose)
    yield from _cleared(report, verbose)
    if report.needs and (judged or verbose or report.servers):
        yield Heading(_NEEDS)
        yield Bullets("?", list(wording.needs(report)))
    if verbose and report.metrics:
        yield Heading(_METRICS)
        yield Labelled(
            [
                (name, f"{format_value(m.value, m.unit)} ({m.basis}). {m.definition}")
                for name, m in report.metrics.items()
            ]
        )
    if report.warnings:
        yield Heading("Warnings")
        yield Bullets("!", report.warnings if verbose else wording.briefly(report.warnings))


def _findings(report: Report, verbose: bool) -> Iterator[Block]:
    if not report.findings:
        yield Heading(FINDINGS)
        yield Paragraph("None among the rules that could be judged." if report.needs else "None.")
        return
    yield Heading(FINDINGS, _BOUNDS)
    detailed = report.findings if verbose else report.findings[:_IN_DETAIL]
    for number, finding in enumerate(detailed, start=1):
        yield Entry(number, finding.title, finding.rule, wording.finding_rows(finding, report, verbose))
    if rest := report.findings[len(detailed) :]:
        yield Paragraph(f"{', '.join(map(wording.in_short, rest))}. --verbose explains them.", "Also")


def _cleared(report: Report, verbose: bool) -> Iterator[Block]:
    cleared = [each for each in report.cleared if each.applies]
    if not cleared:
        return
    yield Heading(_CLEARED)
    if explained := [each for each in cleared if verbose or each.bound]:
        yield Labelled([(each.rule, each.message) for each in explained], "green")
    if absent := [each.rule for each in cleared if each not in explained]:
        yield Paragraph(f"{', '.join(absent)}.", "No sign of", "green")
