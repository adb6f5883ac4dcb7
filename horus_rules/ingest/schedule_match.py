"""Finds which of a scheduler's recorded steps each traced step ran.

A worker runs batches in the order in which they were scheduled, so a stretch of the trace is a stretch of
the recording at some shift. A shift fits if the batches agree, and one clock offset puts the beginning of
every traced step between its scheduling and its result. Where several fit, nothing is matched unless the
timing tells them apart.
"""

import numpy as np

from horus_rules.graph.table import MISSING, Array, Table, missing

MAX_SKEW = 50_000_000  # between the clocks of two machines, in nanoseconds
_NEVER = 2**62
_SHORTEST_PART = 8  # a shorter part of a trace could fit by chance
_CLEARLY_STEADIER = 3


def match_steps(recorded: Table, traced: Table, *, same_clock: bool = False) -> Array:
    """The row in `recorded` of each step of one device or host, or -1.

    `same_clock` says that the worker ran on the scheduler's machine. That settles a stretch of equal batches
    under overlap scheduling, where a step's neighbour fits as well as the step.
    """
    rows = missing(len(traced), np.int64)
    if not len(recorded):
        return rows
    recorded = recorded.only("start", "end", "running", "tokens")
    recorded.end = np.where(recorded.end == MISSING, _NEVER, recorded.end)
    recorded.reach = np.maximum.accumulate(recorded.end)
    first, stop = _in_flight(recorded, traced.host_start)
    covered = np.flatnonzero((first < stop) & (traced.running != 0))
    if len(covered):
        found = _match(recorded, traced.only("host_start", "running", "tokens")[covered], same_clock)
        matched = found[found != MISSING]
        # If most of the trace does not fit, this is another scheduler, and the rest fits by chance.
        if 2 * len(matched) > len(found) and (np.diff(matched) > 0).all():
            rows[covered] = found
    return rows


def _in_flight(recorded: Table, times: Array) -> tuple[Array, Array]:
    """The rows that can have been in flight at each time, as a range."""
    first = np.searchsorted(recorded.reach, times - MAX_SKEW)
    return first, np.searchsorted(recorded.start, times + MAX_SKEW, side="right")


def _match(recorded: Table, traced: Table, same_clock: bool) -> Array:
    """Where the trace lacks a step or has one too many, the shift changes, so its parts are matched apart."""
    rows = missing(len(traced), np.int64)
    first, stop = _in_flight(recorded, traced.host_start[:1])
    fitting = {
        shift: ran
        for shift in range(first[0], stop[0])
        if _fits(ran := recorded[shift : shift + len(traced)], traced[: len(ran)])
    }
    if not fitting:
        cut = len(traced) // 2
    elif (shift := _choose(fitting, traced, same_clock)) is None:
        return rows
    elif not (cut := _break(fitting[shift], traced, recorded.start[shift:])):
        rows[: len(fitting[shift])] = shift + np.arange(len(fitting[shift]))
        return rows
    for part in (slice(cut), slice(cut, None)):
        if len(rows[part]) >= _SHORTEST_PART:
            rows[part] = _match(recorded, traced[part], same_clock)
    return rows


def _fits(ran: Table, traced: Table) -> bool:
    for name in ("running", "tokens"):
        said = traced.columns[name]
        if ((said != MISSING) & (said != ran.columns[name])).any():
            return False
    least_skew, most_skew = (traced.host_start - ran.end).max(), _lag(ran, traced).min()
    return bool(max(least_skew, -MAX_SKEW) <= min(most_skew, MAX_SKEW))


def _lag(ran: Table, traced: Table) -> Array:
    lag: Array = traced.host_start[: len(ran)] - ran.start
    return lag


def _overlaps(ran: Table) -> bool:
    return bool((ran.start[1:] < ran.end[:-1]).any())


def _choose(fitting: dict[int, Table], traced: Table, same_clock: bool) -> int | None:
    if len(fitting) == 1:
        return next(iter(fitting))
    # With overlap a busy worker begins a step just as the next is scheduled, so a steady lag proves nothing.
    overlapped = any(map(_overlaps, fitting.values()))
    if same_clock:
        causal = [
            shift
            for shift, ran in fitting.items()
            if _lag(ran, traced).min() >= 0 and (traced.host_start[: len(ran)] <= ran.end).all()
        ]
        # With at most two steps in flight, a worker begins some step before the next is scheduled.
        if len(causal) == 1 or (causal and _at_most_two_in_flight(fitting[causal[-1]])):
            return causal[-1]
    if overlapped or min(map(len, fitting.values())) < _SHORTEST_PART:
        return None
    spread = {shift: np.abs(np.diff(_lag(ran, traced))).mean() for shift, ran in fitting.items()}
    best, second = sorted(spread, key=spread.__getitem__)[:2]
    return best if _CLEARLY_STEADIER * spread[best] < spread[second] else None


def _at_most_two_in_flight(ran: Table) -> bool:
    return len(ran) >= _SHORTEST_PART and bool((ran.end[:-2] <= ran.start[2:]).all())


def _break(ran: Table, traced: Table, starts: Array) -> int:
    """Overlap leaves room for a shift to fit across a lost step. Returns where that may be, or 0."""
    if len(ran) < 4 or not _overlaps(ran):
        return 0
    intervals, jumps = np.diff(ran.start), np.diff(_lag(ran, traced))
    if (traced.running == MISSING).all():  # inferred steps can also be split, and no batch would show it
        broken = np.abs(jumps) > 0.4 * np.median(intervals)
    else:
        # A worker that is behind feels a long step when the scheduler is already a step or two further.
        ahead = np.append(np.diff(starts[: len(ran) + 2]), [_NEVER, _NEVER])
        longest = np.max([ahead[lead : lead + len(intervals)] for lead in range(3)], axis=0)
        broken = intervals + jumps > 1.5 * longest
    return int(broken.argmax()) + 1 if broken.any() else 0
