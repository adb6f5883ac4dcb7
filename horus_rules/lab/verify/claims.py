"""Takes a finding's remedy as the change to test, and its bound and metric as the prediction."""

import shlex

from horus_rules.diagnose.report import Finding, Remedy, Report
from horus_rules.engines.serving import Engine
from horus_rules.errors import HorusError, did_you_mean
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.evidence import captured_command
from horus_rules.lab.verify.pilot import Candidate
from horus_rules.lab.verify.records import Claim


def claimed(request: Candidate, report: Report, bench: Bench) -> tuple[Claim, Candidate]:
    """The claim, and the candidate with its change written out."""
    engine = bench.engine
    finding = _finding(request, report, engine)
    remedy = None if request.is_own else _remedy(finding, request.remedy, engine)
    claim = claim_of(finding, remedy, report if is_of_the_control(bench) else None)
    if not remedy:
        return claim, request
    added, removed = words_of(remedy, engine)
    return claim, request.model_copy(update={"change": added, "without": removed})


def claim_of(finding: Finding, remedy: Remedy | None, control: Report | None) -> Claim:
    """`control` is the report on a capture of the control under the same load, if there is one."""
    watch = next((each.watch for each in ([remedy] if remedy else finding.remedies) if each.watch), None)
    before = control.metrics.get(watch.metric) if watch and control else None
    return Claim(
        rule=finding.rule,
        remedy=remedy.name if remedy else None,
        bound=finding.bound,
        basis=finding.basis,
        watch=watch,
        before=float(before.value) if before else None,
    )


def words_of(remedy: Remedy, engine: Engine) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The words that it adds to a command, and the names that it takes away."""
    changes = [change for change in remedy.changes if change.engine == engine.name]
    added = (word for change in changes if change.action == "set" for word in shlex.split(change.spelling))
    return tuple(added), tuple(change.flag for change in changes if change.action == "unset")


def _finding(request: Candidate, report: Report, engine: Engine) -> Finding:
    if report.run.engine not in (None, engine.name):
        raise HorusError(
            f"The evidence is of {report.run.engine}, and the pilot's command runs {engine.name}."
        )
    if request.finding:
        fired = {each.rule: each for each in (*report.findings, *report.superseded, *report.suppressed)}
        if request.finding not in fired:
            hint = did_you_mean(request.finding, fired) or "; it has none"
            raise HorusError(f"`{request.finding}` is not a finding in the pilot's evidence{hint}")
        return fired[request.finding]
    for finding in report.findings:
        if any(_is_of_flags(remedy, engine) for remedy in finding.remedies):
            return finding
    raise HorusError(
        "No finding in the pilot's evidence has a remedy made of flags. Name a change with --change."
    )


def _remedy(finding: Finding, name: str | None, engine: Engine) -> Remedy:
    by_name = {remedy.name: remedy for remedy in finding.remedies}
    if name and name not in by_name:
        raise HorusError(f"`{finding.rule}` has no remedy `{name}`{did_you_mean(name, by_name)}")
    for remedy in [by_name[name]] if name else finding.remedies:
        if _is_of_flags(remedy, engine):
            return remedy
    what = f"The remedy `{name}`" if name else f"Mending `{finding.rule}`"
    raise HorusError(
        f"{what} takes more than flags. Make the change yourself, and give it with --change or --command "
        f"beside --finding {finding.rule}. Or let `horus-rules optimize` apply its patch or kernel."
    )


def _is_of_flags(remedy: Remedy, engine: Engine) -> bool:
    return remedy.is_of_flags and any(change.engine == engine.name for change in remedy.changes)


def is_of_the_control(bench: Bench) -> bool:
    """Whether the evidence is the profiled run that we would otherwise make."""
    if bench.on_nodes:  # it may be of other hardware
        return False
    if not (capture := bench.capture) or (capture.status, capture.profiler) != ("complete", "torch"):
        return False
    is_same_load = capture.workload == bench.plans[-1].workload.as_table()
    return is_same_load and captured_command(capture, bench.engine) == bench.control
