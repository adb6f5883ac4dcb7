"""Ends a campaign: drops the changes that no longer pay, and measures the rest against the baseline."""

import math

from horus_rules.agents.campaign import Recheck
from horus_rules.agents.laboratory import Laboratory
from horus_rules.errors import HorusError
from horus_rules.lab.verify.experiment import Experiment
from horus_rules.lab.verify.notebook import Entry
from horus_rules.lab.verify.records import finished
from horus_rules.lab.verify.verdict import Verdict
from horus_rules.units import counted

_CLEARLY = 2 * math.sqrt(2)  # two deviations of a ratio of two starts


def close(lab: Laboratory, kept: list[int]) -> None:
    final = None
    for number in kept[:-1]:  # the last was measured among all the others
        if len(kept) > 1 and _is_dropped(lab, _recheck(lab, number, kept)):
            kept = [each for each in kept if each != number]
    while kept and (entry := _together(lab, kept)):
        if entry.verdict.result in ("kept", "open"):
            final = entry.id
            break
        reason = f"Against the baseline, the whole has the result: {_in_short(entry.verdict)}"
        _is_dropped(
            lab, Recheck(attempt=kept[-1], among=kept, experiment=entry.id, dropped=True, reason=reason)
        )
        kept = kept[:-1]
    note_result(lab, kept if final else [], final)


def note_result(lab: Laboratory, kept: list[int], final: int | None = None) -> None:
    campaign = lab.campaign
    campaign.kept, campaign.final = kept, final or _own_experiment(lab, kept)
    campaign.command = lab.bench_with(kept).control.masked(lab.masker)
    lab.save()


def starts_to_close(lab: Laboratory, changes: int) -> int:
    """If every change clearly still pays, and at most one pair is void."""
    return changes + 2 * (lab.bench.most_pairs + 1) if changes > 1 or _had_rivals(lab) else 0


def _is_dropped(lab: Laboratory, recheck: Recheck) -> bool:
    lab.campaign.rechecks.append(recheck)
    lab.say(f"Attempt {recheck.attempt} {'is dropped' if recheck.dropped else 'stays'}. {recheck.reason}")
    return recheck.dropped


def _recheck(lab: Laboratory, number: int, kept: list[int]) -> Recheck:
    def answer(experiment: int | None, dropped: bool, reason: str) -> Recheck:
        return Recheck(attempt=number, among=kept, experiment=experiment, dropped=dropped, reason=reason)

    others, reserved = [each for each in kept if each != number], 2 * (lab.bench.most_pairs + 1)
    try:
        experiment = lab.design(others, kept, f"{lab.campaign.attempt(number).proposal}, among the others")
    except HorusError as error:
        return answer(None, False, f"A later patch needs it. {error}")
    if not experiment:
        return answer(None, True, "A later change has taken its place.")
    entered = lab.enter(experiment)
    try:
        if not _failure_without(lab, entered):
            return answer(entered, *_weighed(lab, experiment, entered, reserved))
    except HorusError:
        if not _failure_without(lab, entered):
            raise
    lab.notebook.update(entered, state="finished")
    return answer(entered, False, f"Without it the server does not run. {_failure_without(lab, entered)}")


def _weighed(lab: Laboratory, experiment: Experiment, number: int, reserved: int) -> tuple[bool, str]:
    entry, ratio = lab.screen(experiment, number, reserved)
    if entry.verdict.result == "open" and ratio and ratio > 1 + entry.design.margin + _CLEARLY * lab.noise:
        lab.close(
            number, reason := f"One start with it was x{ratio:.2f} of one without, far beyond the noise."
        )
        return False, reason
    verdict = lab.confirm(experiment, number, reserved).verdict
    reason = f"Among the others, it has the result: {_in_short(verdict)}"
    return verdict.result in ("refuted", "no effect", "rejected"), reason


def _in_short(verdict: Verdict) -> str:
    return f"{verdict.result}. {verdict.reason.splitlines()[0]}"


def _failure_without(lab: Laboratory, number: int) -> str | None:
    controls = [run for run in lab.notebook.runs(number) if run.arm == "control"]
    failures = [run.failure for run in controls if run.failure and run.status == "failed"]
    return failures[0].splitlines()[0] if failures and not finished(controls) else None


def _had_rivals(lab: Laboratory) -> bool:
    """Each candidate that got its pairs was one more chance of a false win."""
    first = (attempt for attempt in lab.campaign.attempts if attempt.round == 1)
    return any(attempt.outcome in ("refuted", "rejected", "open") for attempt in first)


def _own_experiment(lab: Laboratory, kept: list[int]) -> int | None:
    """The first change to be kept had the baseline for its control."""
    attempts = [*map(lab.campaign.attempt, kept)]
    is_enough = [attempt.round for attempt in attempts] == [1] and not _had_rivals(lab)
    return attempts[0].experiment if is_enough else None


def _together(lab: Laboratory, kept: list[int]) -> Entry | None:
    """None if they undo each other."""
    if number := _own_experiment(lab, kept):
        return _noted(lab, lab.notebook.entry(number))
    changes = counted(len(kept), "kept change")
    if not (experiment := lab.design([], kept, f"the {changes}, against the baseline", final=True)):
        return None
    lab.say(f"Measuring the {changes} against the baseline, on new runs.")
    entry = _noted(lab, lab.confirm(experiment, lab.enter(experiment)))
    tries = sum(lab.notebook.entry(each).key == entry.key for each in lab.campaign.finals)
    is_void = entry.verdict.result == "open" and entry.verdict.valid_pairs < len(entry.verdict.pairs) / 2
    if tries == 1 and (entry.verdict.result == "failed" or is_void):  # one mishap must not cost a change
        return _noted(lab, lab.confirm(experiment, lab.enter(experiment, again=True)))
    return entry


def _noted(lab: Laboratory, entry: Entry) -> Entry:
    if entry.id not in lab.campaign.finals:
        lab.campaign.finals.append(entry.id)
    return entry
