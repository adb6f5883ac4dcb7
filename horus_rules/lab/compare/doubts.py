"""What an interval does not show: the reasons to withhold an outcome, and the warnings beside one."""

import math
from collections.abc import Iterable, Iterator, Sequence

from horus_rules.lab.compare.matching import Group
from horus_rules.lab.compare.ratios import unequal_work
from horus_rules.lab.compare.report import Matched
from horus_rules.lab.compare.runs import Run
from horus_rules.lab.intervals import Outcome, within
from horus_rules.units import SECOND, counted, format_share

_MORE_FAILURES = 0.01  # of the requests
_UNEQUAL_WORK = 0.005
_KEPT_UP = 0.9  # of the offered rate
_LONGER_TAIL = 1.1
_WIDE_SPREAD = 1.25  # from the slowest repeat to the fastest


def reasons_to_withhold(
    outcome: Outcome, loads: Sequence[Group], workloads: Sequence[Matched], margin: float
) -> Iterator[str]:
    control, candidate = _sides(load for load in loads if load.is_matched)
    if 2 * len(_shared(control, candidate)) >= min(len(control), len(candidate)):
        yield "The same runs are on both sides, and a run cannot be tested against itself."
    for load in (load for load in loads if load.is_matched):
        ours, theirs = map(_failed_share, load.sides)
        # Failures can explain a side's speed, but they do not excuse its slowness.
        excused = "worse" if theirs > ours else "better"
        if abs(theirs - ours) > _MORE_FAILURES and outcome != excused:
            yield (
                f"{format_share(theirs)} of the candidate's requests failed and {format_share(ours)} of the "
                f"control's ({load.load.describe()}), so they did not do the same work."
            )
    against = [each for each in _against(outcome, workloads, margin) if each.outcome != "undecided"]
    if against:
        yield f"The workloads disagree, so choose by your own: {_ratios(against)}."


def warnings(groups: Sequence[Group], per_gpu: bool) -> Iterator[str]:
    control, candidate = _sides(groups)
    if 0 < 2 * len(shared := _shared(control, candidate)) < min(len(control), len(candidate)):
        yield f"Both sides hold {counted(len(shared), 'run')} of the same figures: {shared[0].path}."
    if models := _differing([{run.result.model for run in side} for side in (control, candidate)]):
        yield f"The models' names differ: {models}."
    if tools := _differing([{run.result.tool for run in side} for side in (control, candidate)]):
        yield f"The load generators differ, which alone can move throughput: {tools}."
    if not per_gpu and (gpus := _differing([{run.gpus for run in side} for side in (control, candidate)])):
        yield f"The numbers of GPUs differ: {gpus}. Give --control-gpus and --candidate-gpus."
    failed = [sum(run.result.failed or 0 for run in side) for side in (control, candidate)]
    if any(failed):
        yield (
            f"{counted(failed[0], 'request')} failed in the control and {failed[1]:,} in the candidate. "
            "They are in no throughput or latency."
        )
    if (most := max(map(unequal_work, groups))) > _UNEQUAL_WORK:
        yield (
            f"The sides' tokens for each request differ by up to {format_share(math.expm1(most))}, so the "
            "interval is widened. Use the same seed on both, and --ignore-eos."
        )
    repeats = [[run.rate for run in side] for group in groups for side in group.sides]
    if (spread := max(max(rates) / min(rates) for rates in repeats)) > _WIDE_SPREAD:
        yield (
            f"Runs taken as repeats differ by up to x{spread:.2f}. Check that each side holds one "
            "configuration, and no cold or cached run."
        )
    if idle := sum(all(map(_kept_up, group.runs)) for group in groups):
        yield (
            f"In {counted(idle, 'workload')} both sides kept up with the request rate, so throughput only "
            "echoes it. Compare the latencies, or raise the rate."
        )


def exceptions(outcome: Outcome, workloads: Sequence[Matched], margin: float) -> Iterator[str]:
    """What an outcome that stands might hide."""
    if against := _against(outcome, workloads, margin):
        yield f"Not every workload agrees, though it may be noise: {_ratios(against)}."
    for field, label in (("p99_ttft", "TTFT"), ("p99_tpot", "TPOT")):
        tails = [(getattr(each.control, field), getattr(each.candidate, field)) for each in workloads]
        longer = [b / a for a, b in tails if a and b and b / a > _LONGER_TAIL]
        if longer and outcome in ("better", "equivalent"):
            yield (
                f"The candidate's p99 {label} is longer in {counted(len(longer), 'workload')}, by up to "
                f"{format_share(max(longer) - 1)}."
            )


def _against(outcome: Outcome, workloads: Sequence[Matched], margin: float) -> list[Matched]:
    """Those that moved by more than the margin, in a way that the outcome denies."""
    moved = [each for each in workloads if not within((each.ratio, each.ratio), margin)]
    gains, losses = [each for each in moved if each.ratio > 1], [each for each in moved if each.ratio < 1]
    shown = {each.outcome for each in moved}
    mixed = moved if shown >= {"better", "worse"} else []
    return {"better": losses, "worse": gains, "equivalent": moved, "undecided": mixed}[outcome]


def _ratios(workloads: Sequence[Matched]) -> str:
    named = [f"x{each.ratio:.3f} with {each.name}" for each in workloads]
    return "; ".join(named[:3]) + f"; and {len(named) - 3} more" * (len(named) > 3)


def _sides(groups: Iterable[Group]) -> tuple[list[Run], list[Run]]:
    listed = list(groups)
    return [run for g in listed for run in g.control], [run for g in listed for run in g.candidate]


def _shared(control: Sequence[Run], candidate: Sequence[Run]) -> list[Run]:
    results = {run.result for run in control}
    return [run for run in candidate if run.result in results]


def _differing(sides: Sequence[Iterable[object]]) -> str:
    control, candidate = (", ".join(sorted(str(value) for value in side if value)) for side in sides)
    return f"{control} against {candidate}" if control and candidate and control != candidate else ""


def _failed_share(runs: Sequence[Run]) -> float:
    failed = sum(run.result.failed or 0 for run in runs)
    return failed / max(failed + sum(run.result.completed or 0 for run in runs), 1)


def _kept_up(run: Run) -> bool:
    rate, done, duration = run.result.request_rate, run.result.completed, run.result.duration
    return bool(rate and done and duration and done * SECOND / duration > _KEPT_UP * rate)
