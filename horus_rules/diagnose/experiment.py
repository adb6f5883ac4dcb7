"""Plans the one experiment to run next."""

import shlex
from pathlib import Path

from horus_rules.diagnose.measures import Input
from horus_rules.diagnose.report import Change, Experiment, Finding, Remedy
from horus_rules.ingest.inputs import files_under
from horus_rules.units import format_share

_MOST_NAMED = 3  # inputs; more may be named by their folder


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
    capture = _capture(inputs)
    init = shlex.quote(str(capture)) if capture else f'{as_arguments(inputs)} --command "$SERVER"'
    change = f"--remedy {remedy.name}" if remedy.is_of_flags else '--change "$CHANGE"'
    by_hand = f"The same, with $CHANGE: flags or variables that apply the remedy `{remedy.name}`."
    changes = _described(remedy.changes) if engine else f"The same, with the remedy `{remedy.name}`."
    return Experiment(
        rule=finding.rule,
        remedy=remedy.name,
        control="The server as it is, started afresh." + " $SERVER is its command." * (not capture),
        candidate=changes if remedy.is_of_flags else by_hand,
        metric=_metric(remedy),
        stop=_stop(finding),
        rollback=remedy.rollback,
        commands=[f"horus-rules init {init}", f"horus-rules verify --finding {finding.rule} {change}"],
    )


def as_arguments(inputs: list[Input]) -> str:
    """A folder stands for them only if a command that is given it would read nothing else."""
    paths = [Path(each.path) for each in inputs]
    if (capture := _capture(inputs)) and all(capture in path.parents for path in paths):
        return shlex.quote(str(capture))
    folder = next((each for each in paths[0].parents if all(each in path.parents for path in paths)), None)
    if len(paths) > _MOST_NAMED and folder and _holds_only(folder, set(paths)):
        return shlex.quote(str(folder))
    return shlex.join(map(str, paths))


def _capture(inputs: list[Input]) -> Path | None:
    """Its folder, if there is just one."""
    folders = [Path(each.path).parent for each in inputs if each.kind == "capture"]
    return folders[0] if len(folders) == 1 else None


def _holds_only(folder: Path, paths: set[Path]) -> bool:
    try:
        return all(path in paths for path in files_under(folder))
    except FileNotFoundError:  # it is on a cluster's other nodes, where it may hold hundreds of ranks
        return True
    except OSError:
        return False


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
    if finding.ceiling is None or finding.basis == "estimated":
        return stop
    return f"{stop} A gain above {format_share(finding.ceiling - 1)} has another cause."
