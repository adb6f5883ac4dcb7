"""Gives a late host's gaps to the call or pause that made it late.

A stall of length D during which the queue runs dry can cost at most D: the idle time inside it, and then
the idle time that the host's lost lead would have hidden. The work is done on an idle clock, which runs only
while the device waits for the host; there each stall claims one interval.
"""

import numpy as np

from horus_rules.graph.intervals import EARLIEST, LATEST, Coverage, reach_before
from horus_rules.graph.table import MISSING, Array, Table, concat, drained, follow, missing, reduce_by
from horus_rules.graph.vocabulary import CallKind, Cause, Direction, PauseKind
from horus_rules.ingest.derive.host_view import HostView
from horus_rules.units import US

_HOST_LATE = (Cause.LAUNCH, Cause.SCHEDULE, Cause.HOST)
_REAL_WAIT = 20 * US  # a blocking call returns sooner than this when there is nothing to wait for
_STILL_DRAINING = 50 * US
_STAGED_BYTES = 64 * 1024  # a smaller pageable copy goes straight into the command buffer
_PAUSE_CAUSES = {
    PauseKind.GC: Cause.GC,
    PauseKind.GIL: Cause.GIL,
    PauseKind.COMPILE: Cause.COMPILE,
    PauseKind.PROFILER: Cause.PROFILER,
}


def split_by_stalls(gaps: Table, work: Table, step_count: int, host: HostView) -> Table:
    gaps.blocker = missing(len(gaps))
    late = np.flatnonzero(np.isin(gaps.cause, _HOST_LATE))
    idle = Coverage(gaps.start[late], gaps.end[late])
    stalls = _stalls(work, host)
    stalls = stalls[idle.within(stalls.start, stalls.end + _STILL_DRAINING) > 0]
    if not len(stalls):
        return gaps

    # A sync's lost lead is charged within its step only: waiting for a step's result is how its successor
    # starts. Any other stall also delays the step that the host was about to launch.
    step_end = reduce_by(np.maximum, work.step, work.end, step_count, EARLIEST)
    is_sync = stalls.cause == Cause.SYNC
    upcoming = np.searchsorted(work.start, stalls.end)
    delayed = follow(work.step, np.where(is_sync, upcoming - 1, np.minimum(upcoming, len(work) - 1)))
    limit = idle.until(follow(step_end, delayed, work.end.max()))
    limit = np.where(is_sync, limit, np.maximum(limit, idle.until(stalls.end)))
    opens = idle.until(stalls.start)
    closes = np.minimum(opens + stalls.end - stalls.start, limit)
    # A stall that the next of its kind cuts short, as an allocation does a free, hands on the rest.
    hands_on = (stalls.cause[1:] == stalls.cause[:-1]) & ~is_sync[1:]
    closes[1:] += hands_on * np.maximum(closes[:-1] - opens[1:], 0)
    closes = np.minimum(np.minimum(closes, limit), np.append(opens[1:], LATEST))

    drained = follow(late, np.searchsorted(idle.end, stalls.end[is_sync], side="right"))
    gaps.blocker[drained[drained != MISSING]] = stalls.call[is_sync][drained != MISSING]
    claims = Table(opens=opens, closes=closes, cause=stalls.cause, call=stalls.call)[closes > opens]
    return _split(gaps, late, idle, claims)


def _stalls(work: Table, host: HostView) -> Table:
    """Disjoint intervals in order, each with its `cause` and, where it is one, its `call`."""
    calls = host.calls
    cause = np.full(len(calls), MISSING, np.int8)
    own = host.own_calls
    cause[own[calls.kind[own] == CallKind.SYNC]] = Cause.SYNC
    cause[own[calls.kind[own] == CallKind.ALLOC]] = Cause.ALLOC

    copies = work.only("launch", "end", "pageable", "bytes", "direction")[work.direction != MISSING]
    copies = copies[follow(calls.kind, copies.launch) == CallKind.COPY]
    cause[copies.launch[calls.end[copies.launch] >= copies.end]] = Cause.SYNC  # it returned only when done
    staged = copies.pageable & (copies.bytes > _STAGED_BYTES) & (copies.direction == Direction.TO_DEVICE)
    cause[copies.launch[staged]] = Cause.STAGING

    ids = np.flatnonzero(cause != MISSING)
    blocking = Table(start=calls.start[ids], end=calls.end[ids], cause=cause[ids], call=ids.astype(np.int32))
    waited = Coverage.of(work.start, work.end).within(blocking.start, blocking.end)
    parts = [blocking[(blocking.cause != Cause.SYNC) | (waited > _REAL_WAIT)]]
    for kind, pause_cause in _PAUSE_CAUSES.items():
        paused = host.paused(kind)
        causes = np.full(len(paused), pause_cause, np.int8)
        parts.append(Table(start=paused.start, end=paused.end, cause=causes, call=missing(len(paused))))
    stalls = concat(parts)
    stalls = stalls.sorted_by(stalls.start, -stalls.end)
    stalls.start = np.maximum(stalls.start, reach_before(stalls.end))
    return stalls[stalls.end > stalls.start]


def _split(gaps: Table, late: Array, idle: Coverage, claims: Table) -> Table:
    gap_opens = idle.until(idle.start)
    cuts = np.sort(np.concatenate([gap_opens, claims.opens, claims.closes, [idle.length]]), kind="stable")
    cuts = cuts[np.append(True, np.diff(cuts) > 0)]
    opens, length = cuts[:-1], np.diff(cuts)
    gap = np.searchsorted(gap_opens, opens, side="right") - 1
    claim = np.searchsorted(claims.opens, opens, side="right") - 1
    claimed = opens < follow(claims.closes, claim, EARLIEST)

    pieces = gaps[late[gap]]
    pieces.start = pieces.start + opens - gap_opens[gap]
    pieces.end = pieces.start + length
    pieces.cause[claimed], pieces.blocker[claimed] = claims.cause[claim[claimed]], claims.call[claim[claimed]]
    untouched = np.ones(len(gaps), bool)
    untouched[late] = False
    split = drained([gaps[untouched], pieces])
    return split.sorted_by(split.start)
