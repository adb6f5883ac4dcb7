"""The report below its overview, as blocks: what is said, in what order, and how much of it."""

from collections.abc import Iterator

from horus_rules.diagnose.report import Report
from horus_rules.render import wording
from horus_rules.render.costs import cost_blocks
from horus_rules.render.layout import Block, Bullets, Code, Entry, Heading, Labelled, Paragraph
from horus_rules.units import format_value

FINDINGS, TOP = "Findings", "Start here"
REFERENCE = _CLEARED, _NEEDS, _METRICS = "Not a lever", "Missing evidence", "Metrics"

_IN_DETAIL, _EXPLAINED, _NAMED, _LACKS = 3, 2, 12, 2
_BOUNDS = "By bound, confidence and cost. A bound is the most a change can save; do not add them."


def sections(report: Report, verbose: bool) -> Iterator[Block]:
    if report.is_judged:
        yield from _findings(report, verbose)
    yield from _set_aside(report, verbose)
    yield from _cleared(report, verbose)
    yield from _costs(report, verbose)
    if report.needs and (report.is_judged or verbose or report.servers):
        yield Heading(_NEEDS)
        lacks = list(wording.needs(report))
        yield Bullets("?", lacks if verbose else wording.first_few(lacks, _LACKS))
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
    yield from _closing(report, verbose)


def _closing(report: Report, verbose: bool) -> Iterator[Block]:
    """What stays on the screen when the rest has scrolled away."""
    top = [finding for finding in report.findings if finding.rule in report.top]
    if top and (verbose or len(top) > 1 or not report.next_experiment):  # else the experiment says it all
        yield Heading(TOP)
        yield Labelled([(f"#{number}", wording.first_move(f, report)) for number, f in enumerate(top, 1)])
    if experiment := report.next_experiment:
        yield Heading("Next experiment", f"For {experiment.rule}.")
        yield Labelled(wording.experiment_rows(experiment))
        yield Code("\n".join(experiment.commands))


def _findings(report: Report, verbose: bool) -> Iterator[Block]:
    if not report.findings:
        yield Heading(FINDINGS)
        unjudged = report.needs or report.failed or report.settings.ignored
        none = "None among the rules that could be judged" if unjudged else "None"
        yield Paragraph(none + ", but for those set aside" * bool(report.suppressed) + ".")
        return
    yield Heading(FINDINGS, _BOUNDS)
    detailed = report.findings if verbose else report.findings[:_IN_DETAIL]
    for number, finding in enumerate(detailed, start=1):
        yield Entry(number, finding.title, finding.rule, wording.finding_rows(finding, report, verbose))
        if verbose:
            yield from (Code(wording.patch_text(p)) for remedy in finding.remedies for p in remedy.patches)
    if rest := report.findings[len(detailed) :]:
        yield Paragraph(f"{', '.join(map(wording.in_short, rest))}. --verbose explains them.", "Also")


def _set_aside(report: Report, verbose: bool) -> Iterator[Block]:
    rows = list(wording.set_aside(report, verbose))
    if chosen := wording.choices(report):
        rows.append(("Settings", chosen))
    if rows:
        yield Heading("Set aside")
        yield Labelled(rows)


def _cleared(report: Report, verbose: bool) -> Iterator[Block]:
    cleared = sorted((each for each in report.cleared if each.applies), key=lambda each: -(each.bound or 0))
    if not cleared:
        return
    yield Heading(_CLEARED)
    sized = [each for each in cleared if verbose or each.bound]
    if explained := sized if verbose else sized[:_EXPLAINED]:
        yield Labelled([(each.rule, each.message) for each in explained], "green")
    if small := [each.rule for each in sized[len(explained) :]]:
        yield Paragraph(f"{wording.listed(small, _NAMED)}.", "Smaller still", "green")
    if absent := [each.rule for each in cleared if each not in sized]:
        if len(absent) > _NAMED:
            rules = "more rules" if explained else "rules"
            yield Paragraph(f"{len(absent)} {rules} found nothing; --verbose gives their figures.")
        else:
            yield Paragraph(f"{', '.join(absent)}.", "Also cleared" if explained else "Cleared", "green")


def _costs(report: Report, verbose: bool) -> Iterator[Block]:
    if verbose and report.costs:
        yield from cost_blocks(report.costs, verbose)
    elif verbose and report.costs_need:
        yield Heading("Costs")
        yield Bullets("?", [f"The ledger needs {need.missing}. {need.how}" for need in report.costs_need])
    elif report.costs and (totals := list(wording.cost_totals(report.costs))):
        yield Heading("Costs", f"For {report.costs.hardware}; --verbose gives each term and its source.")
        yield Labelled(totals)
        if report.costs.notes:
            yield Bullets("!", report.costs.notes)
