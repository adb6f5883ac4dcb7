"""Gives a report's findings the standing that the notebook's experiments on the same deployment earned."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import TypeVar

from horus_rules.diagnose.experiment import next_experiment
from horus_rules.diagnose.report import Finding, Report, Trial
from horus_rules.engines.controls import VOLATILE
from horus_rules.errors import InputError
from horus_rules.ingest.records.capture_files import Flags, read_document
from horus_rules.lab.verify.flags import differences, is_a_setting, plain
from horus_rules.lab.verify.notebook import Entry, Notebook
from horus_rules.lab.verify.records import Design, Run, Served, finished

FlagValues = Mapping[str, tuple[str | None, str | None]]  # requested and effective
_Stated = tuple[FlagValues, list[dict[str, str]]]  # and the effective flags in each of a capture's files
F = TypeVar("F", bound=Finding)

_SAME_CACHE, _SAME_LOAD = 0.05, 0.2


def read_flags(path: Path) -> Flags:
    return read_document(path, Flags)


def with_verdicts(
    report: Report, notebook: Path, flags: Callable[[], FlagValues], read: Callable[[Path], Flags]
) -> Report:
    """A notebook that cannot be read costs the verdicts, and not the report."""

    @cache
    def stated() -> _Stated:
        return flags(), [read(Path(each.path)).effective for each in report.inputs if each.kind == "flags"]

    try:
        return _with_verdicts(report, Notebook(notebook), stated)
    except InputError as error:
        return report.model_copy(
            update={"warnings": [f"Every finding stays a DRAFT. {error}", *report.warnings]}
        )


def _with_verdicts(report: Report, notebook: Notebook, stated: Callable[[], _Stated]) -> Report:
    rules = {finding.rule for finding in (*report.findings, *report.superseded, *report.suppressed)}
    latest: dict[str, tuple[Entry, list[Run]]] = {}
    for entry in notebook.entries():
        if entry.design.claim and entry.design.claim.rule in rules:
            controls = [run for run in finished(notebook.runs(entry.id), arm="control") if run.served]
            has_a_result = entry.verdict.result != "open" or entry.verdict.ratio
            if has_a_result and controls and _is_same_deployment(report, entry.design, controls, stated):
                latest[entry.key] = entry, controls

    def marked(finding: F) -> F:
        own = (
            each
            for each in latest.values()
            if each[0].design.claim and each[0].design.claim.rule == finding.rule
        )
        trials = [_trial(entry, _is_same_load(report, controls)) for entry, controls in own]
        return finding.model_copy(update={"trials": trials, "status": _status(trials, finding)})

    findings = sorted(map(marked, report.findings), key=lambda finding: finding.status == "REFUTED")
    changes = {
        "findings": findings,
        "superseded": [*map(marked, report.superseded)],
        "suppressed": [*map(marked, report.suppressed)],
        "top": [finding.rule for finding in findings if finding.status != "REFUTED"][:3],
        "next_experiment": next_experiment(findings, report.inputs, report.run.engine),
    }
    return report.model_copy(update=changes)


def _status(trials: list[Trial], finding: Finding) -> str:
    """A gain confirms the finding unless the finding's own metric stood still."""
    counted = [trial for trial in trials if trial.same_load is not False]
    if any(trial.result == "kept" and trial.metric_moved is not False for trial in counted):
        return "VERDICT"
    # A finding with no bound is about latency or start-up, and never promised more tokens.
    is_spared = finding.bound is None or any(trial.outcome == "better" for trial in counted)
    return "REFUTED" if any(trial.result == "refuted" for trial in counted) and not is_spared else "DRAFT"


def _trial(entry: Entry, same_load: bool | None) -> Trial:
    verdict = entry.verdict
    return Trial(
        experiment=entry.id,
        name=entry.design.name,
        remedy=entry.design.claim.remedy if entry.design.claim else None,
        reason=verdict.reason.splitlines()[0],
        pairs=verdict.valid_pairs,
        metric_moved=verdict.mechanism.moved if verdict.mechanism else None,
        effect_shown=bool(verdict.effect and verdict.effect.shown),
        same_load=same_load,
        **verdict.model_dump(
            include={"result", "outcome", "ratio", "interval", "confidence", "ceiling", "above_bound"}
        ),
    )


def _is_same_deployment(
    report: Report, design: Design, controls: list[Run], stated: Callable[[], _Stated]
) -> bool:
    """Where the input does not say enough to tell, it is not. The first start is the one with no pin."""
    run, first, served = report.run, controls[0], controls[0].served
    assert served
    if (run.engine, run.version) != (design.engine, served.version) or run.gpus not in (None, served.gpus):
        return False
    if run.model not in (served.model, served.effective.get("served_model_name")):
        return False
    if first.machine.driver and {device.name for device in report.devices} - {None, *first.machine.gpus}:
        return False
    if run.kv_tokens and abs(run.kv_tokens / (served.cache.stated or served.cache.tokens) - 1) > _SAME_CACHE:
        return False

    known, shown = stated()
    says_enough = bool(shown) or any(requested for requested, _ in known.values())
    return (
        says_enough
        and _was_given_the_same(known, design, served)
        and all(_shows_the_same(effective, design, controls) for effective in shown)
    )


def _was_given_the_same(known: FlagValues, design: Design, served: Served) -> bool:
    # Variables that the control only inherited are not asked of a log, which cannot show them.
    names = {name for name in served.requested if name.islower() or name in design.commands["control"].env}
    names |= {name for name, (requested, _) in known.items() if requested}
    for name in (name for name in names if not VOLATILE.search(name)):
        ours = {plain(each[name]) for each in (served.requested, served.effective) if name in each}
        if ours.isdisjoint(plain(value) for value in known.get(name, ()) if value is not None):
            return False
    return True


def _shows_the_same(effective: dict[str, str], design: Design, controls: list[Run]) -> bool:
    """A log spells and resolves effective flags its own way, so only what the same route gave is compared."""
    first, *later = (run.served.effective for run in controls if run.served)
    unsteady = {name for other in later for name in differences(first, other)}
    return not any(is_a_setting(name, design) for name in differences(first, effective).keys() - unsteady)


def _is_same_load(report: Report, controls: list[Run]) -> bool | None:
    """None where the input has no client's figures."""
    levels = next((run.levels for run in controls if run.levels), [])
    found = next((each for each in report.benchmarks if each.completed), None)
    if not (found and found.completed and levels):
        return None

    theirs = _shape(found.completed, found.input_tokens, found.output_tokens, found.length_ns)
    for level in (level for level in levels if level.concurrency == found.concurrency):
        ours = _shape(level.completed, level.input_tokens, level.output_tokens, level.duration_ns)
        compared = list(zip(theirs, ours, strict=True))[: 2 if level.concurrency else 3]
        if all(abs(a / b - 1) <= _SAME_LOAD for a, b in compared if a and b):
            return True
    return False


def _shape(requests: int, *totals: int | None) -> list[float]:
    """For each request: its tokens in and out, and the time, which under open arrivals tells their rate."""
    return [(total or 0) / requests for total in totals]
