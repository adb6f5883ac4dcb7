"""Chooses the part of a trace that is judged by default, and says why."""

from dataclasses import dataclass

import numpy as np

from horus_rules.graph.table import Table, reduce_by
from horus_rules.graph.vocabulary import FAMILIES
from horus_rules.ingest.derive.steps import Division
from horus_rules.units import MS, counted, format_duration

_NEGLIGIBLE = 5 * MS


@dataclass(frozen=True)
class Period:
    first: int
    last: int
    serving_start: int
    serving_end: int
    reason: str


def first_step_disturbed(work: Table, steps: Table) -> bool:
    """Ranks start profiling at different times, which shows as idle time and waiting in the first step."""
    peers = np.flatnonzero(steps.phase == steps.phase[0])[1:]
    if len(peers) < 2:
        return False
    computing = (work.end - work.start) * (work.family != FAMILIES.index("comm"))
    duration = steps.end - steps.start
    waiting = duration - reduce_by(np.add, work.step, computing, len(steps))
    return bool(
        waiting[0] > 2 * np.median(waiting[peers])
        and waiting[0] - np.median(waiting[peers]) > np.median(duration[peers]) / 4
    )


def serving_period(work: Table, division: Division, disturbed: bool) -> Period:
    steps, first, last = division.steps, int(work.start[0]), int(work.end.max())
    if not division.is_serving:
        return Period(first, last, first, last, "all GPU activity, since no serving steps were found")

    start, end = int(steps.start[int(disturbed)]), int(steps.end.max())
    negligible = min(_NEGLIGIBLE, (end - start) // 50)
    start = first if start - first <= negligible and not disturbed else start
    end = last if last - end <= negligible else end

    if disturbed:
        reason = (
            f"serving steps 2 to {len(steps):,}, {division.source}; the profiler's start stretched the first"
        )
    else:
        reason = f"{counted(len(steps), 'serving step')}, {division.source}"
        if start > first:
            before = "loading and warm-up" if division.follows_set_up else "the trace"
            reason += f", after {format_duration(start - first)} of {before}"
    return Period(first, last, start, end, reason)
