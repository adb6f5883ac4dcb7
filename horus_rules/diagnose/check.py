"""Builds the report."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from horus_rules.diagnose import report, server_totals, totals
from horus_rules.diagnose.analysis import Analysis, Subject, unit
from horus_rules.diagnose.verdicts import answer
from horus_rules.errors import HorusError
from horus_rules.lang.evaluate import EvaluationError
from horus_rules.lang.rules import ALWAYS_NEEDED


def diagnose(analysis: Analysis, advance: Callable[[float], None]) -> report.Report:
    notes, program = analysis.graph.notes, analysis.program
    answers = []
    for done, rule in enumerate(program.rules.values()):
        advance(done / len(program.rules))
        with naming(f"The rule `{rule.name}`"):
            answers.append(answer(rule, analysis))
    findings = [each for each in answers if isinstance(each, report.Finding)]
    replaced = [f"Your rule `{name}` ran in place of the built-in one." for name in program.replaced]
    figures = server_totals.figures(analysis.graph)
    return report.Report(
        inputs=[report.Input(path=path, kind=kind) for path, kind in notes.inputs],
        run=server_totals.run(analysis.graph),
        devices=totals.devices(analysis.graph),
        hosts=totals.hosts(analysis.graph),
        servers=server_totals.servers(analysis.graph),
        runs=[report.Start(**start) for start in notes.runs],
        benchmarks=server_totals.benchmarks(analysis.graph),
        figures=figures,
        totals=server_totals.summaries(analysis.graph),
        rewrites=server_totals.rewrites(analysis.graph),
        metrics=server_totals.figure_metrics(figures) | _metrics(analysis),
        findings=sorted(
            findings, key=lambda finding: (finding.bound is None, -(finding.bound or 0), finding.rule)
        ),
        cleared=[each for each in answers if isinstance(each, report.Cleared)],
        needs=[each for each in answers if isinstance(each, report.Need)],
        warnings=[*notes.warnings, *replaced],
    )


def _metrics(analysis: Analysis) -> dict[str, report.Metric]:
    """Those that the input has the evidence for."""
    metrics = {}
    for name, metric in analysis.program.metrics.items():
        if (metric.needs | {ALWAYS_NEEDED}) & analysis.lacking_anywhere():
            continue
        with naming(f"The metric `{name}`"):
            (value,) = Subject(analysis).values(metric.value)
        if value is not None:
            basis = analysis.basis(metric.value)
            metrics[name] = report.Metric(
                value=value, unit=unit(metric.value), definition=metric.definition, basis=basis
            )
    return metrics


@contextmanager
def naming(culprit: str) -> Iterator[None]:
    try:
        yield
    except EvaluationError as error:
        raise HorusError(f"{culprit} could not be computed: {error}.") from None
