"""Finds a device's idle stretches, and why each was idle. `stalls.py` then splits out what held the host."""

import numpy as np

from horus_rules.graph.intervals import EARLIEST, Coverage
from horus_rules.graph.table import MISSING, Array, Table, follow, reduce_by
from horus_rules.graph.vocabulary import SERVING_PHASES, CallKind, Cause
from horus_rules.ingest.derive.host_view import HostView
from horus_rules.ingest.derive.stream import SILENCE, opens_replay
from horus_rules.ingest.derive.waits import judge_waits
from horus_rules.units import MS, US

_DISPATCH = 10 * US  # the most that a GPU takes to start work that it already has
_LAUNCH = 1 * MS  # the most that a host takes from one launch to the next, unless something holds it


def find_gaps(work: Table, steps: Table, host: HostView) -> Table:
    after = np.flatnonzero(work.idle_before > 0)
    gaps = work.only("step", "launch", "preparing")[after]
    gaps.end, length = work.start[after], work.idle_before[after]
    gaps.start = gaps.end - length

    inside_replay = ((work.replay != MISSING) & ~opens_replay(work))[after]

    # A graph launch or a blocking copy returns late, though the GPU had the work all along.
    call_start, call_end = (
        follow(times, gaps.launch, EARLIEST) for times in (host.calls.start, host.calls.end)
    )
    had_the_work = (call_start < gaps.start) & (length < _DISPATCH) & ((call_end > gaps.end) | inside_replay)
    had_the_work |= gaps.end - call_end > np.maximum(length // 2, _LAUNCH)  # for most of a long gap
    late = (call_end > gaps.start) & ~had_the_work
    unknown = (gaps.launch == MISSING) & (work.launched[after] != EARLIEST) & ~inside_replay
    gaps.cause = np.select(
        [unknown, ~late, length > _LAUNCH], [Cause.UNKNOWN, Cause.QUEUED, Cause.HOST], Cause.LAUNCH
    ).astype(np.int8)

    _mark_between_steps(gaps, late, work, steps, host, after)
    gaps.cause[_unrecorded(gaps, late, work, host)] = Cause.CUT
    return gaps


def _mark_between_steps(
    gaps: Table, late: Array, work: Table, steps: Table, host: HostView, after: Array
) -> None:
    """A late host before a forward pass was scheduling, had stalled, or had no requests."""
    assigned = np.flatnonzero(work.step != MISSING)
    if not len(assigned):
        return
    unassigned = (gaps.step == MISSING) & (after > assigned[0])
    rows = np.flatnonzero((gaps.preparing | unassigned) & (late | (gaps.cause == Cause.UNKNOWN)))
    upcoming = follow(work.step[assigned], np.searchsorted(assigned, after[rows]))
    serving = np.isin(follow(steps.phase, upcoming), SERVING_PHASES)
    rows, upcoming = rows[serving], upcoming[serving]
    start, end = gaps.start[rows], gaps.end[rows]

    # Judge a step's longest wait against the other steps' longest, and not against the small ones around it.
    longest = reduce_by(np.maximum, upcoming, end - start, len(steps))
    unusual, looks_idle = judge_waits(longest, steps)
    long = (end - start >= SILENCE) | (end - start == longest[upcoming])
    idle = long & looks_idle[upcoming] & ~host.held(start, end)
    idle |= host.seen_idle(work.launched[after[rows] - 1], work.launched[after[rows]])
    gaps.cause[rows] = np.select(
        [idle, ~late[rows], long & unusual[upcoming]],
        [Cause.NO_REQUESTS, Cause.UNKNOWN, Cause.HOST],
        Cause.SCHEDULE,
    )


def _unrecorded(gaps: Table, late: Array, work: Table, host: HostView) -> Array:
    """The gaps in which the GPU had work, or the host waited for it, yet the trace shows none."""
    rows = np.flatnonzero(gaps.end - gaps.start >= _LAUNCH)
    start, end = gaps.start[rows], gaps.end[rows]
    syncs = host.own_calls[host.calls.kind[host.own_calls] == CallKind.SYNC]
    waited = Coverage.of(host.calls.start[syncs], host.calls.end[syncs]).within(start, end)
    # What was launched before the profiler started is not recorded, so at the head a shorter wait tells.
    at_head = start - work.start[0] < SILENCE
    queued = (gaps.cause[rows] == Cause.QUEUED) & (at_head | (end - start >= SILENCE))
    unrecorded: Array = rows[queued | (late[rows] & (waited > 0.8 * (end - start)))]
    return unrecorded
