"""Builds the report."""

from collections.abc import Callable
from typing import Any

from horus_rules.diagnose import measures, report, server_totals, totals
from horus_rules.diagnose.analysis import Analysis, Subject, unit
from horus_rules.diagnose.costs.headline import headline
from horus_rules.diagnose.costs.measured import cost_ledger
from horus_rules.diagnose.experiment import next_experiment
from horus_rules.diagnose.ranking import sort_out
from horus_rules.diagnose.selection import selected
from horus_rules.diagnose.verdicts import Verdict, answer
from horus_rules.lang.declarations import ALWAYS_NEEDED, Metric, Rule
from horus_rules.lang.evaluate import EvaluationError


def diagnose(analysis: Analysis, advance: Callable[[float], None]) -> report.Report:
    notes, program, settings = analysis.graph.notes, analysis.program, analysis.settings
    other = analysis.baseline_graph.notes if analysis.baseline_graph else None
    rules, answers = selected(program, settings), []
    for done, rule in enumerate(rules):
        advance(done / len(rules))
        answers.append(attempt(rule, analysis))
    findings, superseded, suppressed = sort_out(
        [a for a in answers if isinstance(a, report.Finding)], settings
    )
    failed = [each for each in answers if isinstance(each, report.Failure)]
    warnings = [
        *(f"The rule `{each.rule}` has no answer: {each.cause}." for each in failed),
        *notes.warnings,
        *(f"In the baseline: {warning}" for warning in (other.warnings if other else ())),
        *dict.fromkeys(analysis.warnings),
        *(f"Your rule `{name}` ran in place of the built-in one." for name in program.replaced),
    ]
    figures = server_totals.figures(analysis.graph)
    costs, costs_need = cost_ledger(analysis.graph)
    inputs = [measures.Input(path=path, kind=kind) for path, kind in notes.inputs]
    return report.Report(
        inputs=inputs,
        run=server_totals.run(analysis.graph),
        headline=headline(analysis.graph),
        costs=costs,
        costs_need=costs_need,
        devices=totals.devices(analysis.graph),
        hosts=totals.hosts(analysis.graph),
        servers=server_totals.servers(analysis.graph),
        runs=[measures.Start(**start) for start in notes.runs],
        benchmarks=server_totals.benchmarks(analysis.graph),
        figures=figures,
        totals=server_totals.summaries(analysis.graph),
        rewrites=server_totals.rewrites(analysis.graph),
        metrics=server_totals.figure_metrics(figures) | _metrics(analysis, warnings),
        findings=findings,
        cleared=[each for each in answers if isinstance(each, report.Cleared)],
        needs=[each for each in answers if isinstance(each, report.Need)],
        superseded=superseded,
        suppressed=suppressed,
        failed=failed,
        top=[finding.rule for finding in findings[:3]],
        next_experiment=next_experiment(findings, inputs, notes.engine),
        settings=report.Choices(
            file=str(settings.file) if settings.file else None,
            ignored=sorted(program.rules.keys() - {rule.name for rule in rules}),
            thresholds=settings.thresholds,
        ),
        warnings=warnings,
        partial=[*notes.partial, *(other.partial if other else ())],
        lost_nodes=sorted({*notes.lost_nodes, *(other.lost_nodes if other else ())}),
    )


def attempt(rule: Rule, analysis: Analysis) -> Verdict | report.Failure:
    """One rule's trouble leaves the others their answers."""
    try:
        return analysis.in_time(answer, rule, analysis)
    except EvaluationError as error:
        return report.Failure(rule=rule.name, area=rule.area, cause=str(error))


def _metrics(analysis: Analysis, warnings: list[str]) -> dict[str, report.Metric]:
    """Those that the input has the evidence for."""
    metrics = {}
    for name, metric in analysis.program.metrics.items():
        try:
            value = analysis.in_time(_value, metric, analysis)
        except EvaluationError as error:
            warnings.append(f"The metric `{name}` has no value: {error}.")
            continue
        if value is not None:
            basis = analysis.basis(metric.value)
            metrics[name] = report.Metric(
                value=value, unit=unit(metric.value), definition=metric.definition, basis=basis
            )
    return metrics


def _value(metric: Metric, analysis: Analysis) -> Any:
    if analysis.lacking_anywhere(metric.needs | {ALWAYS_NEEDED}):
        return None
    return Subject(analysis, trusting=True).values(metric.value)[0]
