"""Plans the one experiment to run next."""

import os
import shlex
from pathlib import Path

from horus_rules.diagnose.measures import Input
from horus_rules.diagnose.report import Change, Experiment, Finding, Remedy
from horus_rules.units import format_share

_MOST_NAMED = 3  # inputs; more are named by their folder


def next_experiment(findings: list[Finding], inputs: list[Input], engine: str | None) -> Experiment | None:
    """For the best open finding that has a remedy still to try: its first of flags alone, else its first.

    An experiment measures throughput, so it has nothing to say of a remedy for a slow start.
    """
    for finding in findings:
        tried = {
            trial.remedy
            for trial in finding.trials
            if trial.result != "open" and trial.same_load is not False
        }
        untried = [each for each in finding.remedies if each.name not in tried and not each.is_for_start_up]
        if untried and finding.status == "DRAFT":
            remedy = next((each for each in untried if each.is_of_flags), untried[0])
            return _experiment(finding, remedy, inputs, engine)
    return None


def _experiment(finding: Finding, remedy: Remedy, inputs: list[Input], engine: str | None) -> Experiment:
    captures = [str(Path(each.path).parent) for each in inputs if each.kind == "capture"]
    init = shlex.join(captures) if len(captures) == 1 else f'{as_arguments(inputs)} --command "$SERVER"'
    change = f"--remedy {remedy.name}" if remedy.is_of_flags else '--change "$CHANGE"'
    by_hand = f"The same, with $CHANGE: flags or variables that apply the remedy `{remedy.name}`."
    changes = _described(remedy.changes) if engine else f"The same, with the remedy `{remedy.name}`."
    return Experiment(
        rule=finding.rule,
        remedy=remedy.name,
        control="The server as it is, started afresh." + " $SERVER is its command." * (len(captures) != 1),
        candidate=changes if remedy.is_of_flags else by_hand,
        metric=_metric(remedy),
        stop=_stop(finding),
        rollback=remedy.rollback,
        commands=[f"horus-rules init {init}", f"horus-rules verify --finding {finding.rule} {change}"],
    )


def as_arguments(inputs: list[Input]) -> str:
    paths = [each.path for each in inputs]
    return shlex.join(
        paths if len(paths) <= _MOST_NAMED else [os.path.commonpath(map(os.path.abspath, paths))]
    )


def _described(changes: list[Change]) -> str:
    parts = [
        f"{word} {' and '.join(own)}"
        for word, action in (("with", "set"), ("without", "unset"))
        if (own := [change.spelling for change in changes if change.action == action])
    ]
    return f"The same, {', and '.join(parts)}."


def _metric(remedy: Remedy) -> str:
    watch = remedy.watch
    return "Output tokens a second." + (
        f" It worked as meant if `{watch.metric}` {watch.direction}." if watch else ""
    )


def _stop(finding: Finding) -> str:
    stop = "After 3 to 6 pairs of runs. It is kept only if it is faster and its answers are no worse."
    if finding.bound is None or finding.bound >= 0.99 or finding.basis == "estimated":
        return stop
    return f"{stop} A gain above {format_share(finding.bound / (1 - finding.bound))} has another cause."
