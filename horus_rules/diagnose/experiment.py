"""Plans the one experiment to run next."""

import shlex
from pathlib import Path

from horus_rules.diagnose.report import Change, Experiment, Finding, Remedy
from horus_rules.engines.serving import ENGINES
from horus_rules.engines.serving.arguments import without
from horus_rules.graph.model import Graph
from horus_rules.ingest.records.capture_files import Manifest, read_document
from horus_rules.units import format_share

_PAIRS = 3


def next_experiment(findings: list[Finding], graph: Graph) -> Experiment | None:
    """For the best finding that has a remedy: its first that is a change of flags, else its first."""
    finding = next((each for each in findings if each.remedies), None)
    if not finding:
        return None
    remedy = next((each for each in finding.remedies if each.changes), finding.remedies[0])
    engines = {change.engine for change in remedy.changes}
    changes = remedy.changes if len(engines) == 1 and graph.notes.engine else []
    known = _server_command(graph)
    control, candidate = _arms(changes, known)
    removed = ", ".join(change.spelling for change in changes if change.action == "unset")
    server = "" if known else f" $SERVER is its command{f' less {removed}' * bool(removed)}."
    return Experiment(
        rule=finding.rule,
        remedy=remedy.name,
        control=f"The server as it is, started afresh.{server} $LOAD is the load options of `capture`.",
        candidate=_described(changes) or f"The same, with the remedy `{remedy.name}` applied by hand.",
        metric=_metric(remedy),
        stop=_stop(finding),
        rollback=remedy.rollback,
        commands=[control, candidate, "horus-rules diff control candidate"],
    )


def _server_command(graph: Graph) -> list[str]:
    manifests = [Path(path) for path, kind in graph.notes.inputs if kind == "capture"]
    return list(read_document(manifests[0], Manifest).command or ()) if len(manifests) == 1 else []


def _arms(changes: list[Change], command: list[str]) -> tuple[str, str]:
    if command:
        aliases = ENGINES[changes[0].engine].aliases if changes else {}
        before, rest = shlex.join(command), shlex.join(without(command, {c.flag for c in changes}, aliases))
        control = _capture("control", before, [])
    else:
        rest = "$SERVER"
        control = _capture("control", rest, [c.before or c.spelling for c in changes if c.action == "unset"])
    unset = [f"-u {c.flag}" for c in changes if c.action == "unset" and c.flag.isupper()]
    candidate = _capture("candidate", rest, [c.spelling for c in changes if c.action == "set"])
    return control, " ".join([*["env"] * bool(unset), *unset, candidate])


def _capture(folder: str, server: str, added: list[str]) -> str:
    variables = [each for each in added if not each.startswith("-") and "=" in each]
    flags = [each for each in added if each.startswith("-")]
    return " ".join([*variables, f"horus-rules capture -o {folder} --profiler none $LOAD --", server, *flags])


def _described(changes: list[Change]) -> str:
    parts = [f"{'with' if change.action == 'set' else 'without'} {change.spelling}" for change in changes]
    return f"The same, {', '.join(parts)}." if parts else ""


def _metric(remedy: Remedy) -> str:
    watched = (
        f" It worked as meant if `{remedy.watch.metric}` {remedy.watch.direction}." if remedy.watch else ""
    )
    answers = "" if remedy.answers == "same" else " Compare the answers too."
    return f"Output tokens a second.{watched}{answers}"


def _stop(finding: Finding) -> str:
    stop = f"After {_PAIRS} alternating pairs. Drop it unless it wins each by more than the controls differ."
    if finding.bound is None or finding.bound >= 0.99 or finding.basis == "estimated":
        return stop
    return f"{stop} A gain above {format_share(finding.bound / (1 - finding.bound))} has another cause."
