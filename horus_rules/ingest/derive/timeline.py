"""One device's steps, gaps and serving period."""

from dataclasses import dataclass

import numpy as np

from horus_rules.graph.intervals import EARLIEST, LATEST, Coverage, reach_before
from horus_rules.graph.table import MISSING, Table, follow, missing, reduce_by
from horus_rules.graph.vocabulary import FAMILIES, CallKind, Cause, PauseKind
from horus_rules.ingest.derive.gaps import find_gaps
from horus_rules.ingest.derive.host_view import HostView
from horus_rules.ingest.derive.ranges import StepRanges
from horus_rules.ingest.derive.serving import Period, first_step_disturbed, serving_period
from horus_rules.ingest.derive.stalls import split_by_stalls
from horus_rules.ingest.derive.steps import divide
from horus_rules.ingest.trace import Trace

_NO_LOSS = (Cause.NO_REQUESTS, Cause.CUT)


@dataclass
class Timeline:
    host: int
    work: Table  # with `step` and `disturbed`; step ids count from this device's first
    steps: Table
    gaps: Table
    period: Period


def device_timeline(
    trace: Trace, work: Table, ranges: StepRanges, pauses: Table, engine_known: bool
) -> Timeline:
    host = int(np.bincount(work.host + 1).argmax()) - 1
    view = _host_view(trace.calls, work, host, pauses, ranges.of_engine(host))
    work.idle_before = np.maximum(work.start - reach_before(work.end), 0)
    work.idle_before[0] = 0

    captures = trace.calls.end[(trace.calls.kind == CallKind.CAPTURE) & (trace.calls.host == host)]
    division = divide(work, view.ranges, ranges.of_pytorch(host), captures, engine_known)
    trace.warn_count(division.unrecorded, "step range", "with no GPU work in the trace, not counted.")
    steps = division.steps
    gaps = find_gaps(work, steps, view)
    _time_steps(steps, work, gaps)

    disturbed = division.is_serving and not division.follows_set_up and first_step_disturbed(work, steps)
    period = serving_period(work, division, disturbed)
    if division.follows_set_up or disturbed:
        before = gaps.end <= period.serving_start
        gaps.cause[before & (gaps.cause != Cause.CUT)] = Cause.PROFILER if disturbed else Cause.SETUP
    gaps = split_by_stalls(gaps, work, len(steps), view)
    # A wait that no step's interval holds is no step's gap.
    gaps.step[gaps.start < follow(steps.start, gaps.step, EARLIEST)] = MISSING

    collective = work.family == FAMILIES.index("comm")
    work.disturbed = collective & (work.step == 0) & disturbed
    if not division.follows_set_up:
        work.disturbed[np.flatnonzero(collective)[:1]] = True
    return Timeline(host, work, steps, gaps, period)


def _host_view(calls: Table, work: Table, host: int, pauses: Table, ranges: Table) -> HostView:
    feeds = np.zeros(len(calls) + 1, bool)
    feeds[work.launch] = True
    feeding = calls.thread[feeds[:-1]]
    threads = np.unique(np.append(feeding[:1], feeding[1:][feeding[1:] != feeding[:-1]]))
    own_calls = np.flatnonzero((calls.host == host) & np.isin(calls.thread, threads))
    # A collection holds the GIL, whichever thread it is on; and Kineto may number one thread in two ways.
    elsewhere = np.isin(pauses.kind, (PauseKind.GIL, PauseKind.PROFILER)) & ~np.isin(
        pauses.thread, [*threads, MISSING]
    )
    return HostView(calls, own_calls, pauses[(pauses.host == host) & ~elsewhere], ranges)


def _time_steps(steps: Table, work: Table, gaps: Table) -> None:
    steps.end = np.maximum.accumulate(reduce_by(np.maximum, work.step, work.end, len(steps), EARLIEST))
    first_work = reduce_by(np.minimum, work.step, work.start, len(steps), LATEST)
    start = np.append(first_work[:1], steps.end[:-1])
    waits = gaps[np.isin(gaps.cause, _NO_LOSS) & (gaps.preparing | (gaps.step == MISSING))]
    waited_for = np.searchsorted(steps.end, waits.end, side="right")
    waited_for[waited_for == len(steps)] = MISSING
    steps.start = np.maximum(start, reduce_by(np.maximum, waited_for, waits.end, len(steps), EARLIEST))
    steps.busy = Coverage.of(work.start, work.end).within(steps.start, steps.end)
    steps.host_gap = missing(len(steps), np.int64)
