"""Steps and a serving period for a process with no GPU activity in the trace."""

import numpy as np

from horus_rules.graph.intervals import Coverage, reach_before
from horus_rules.graph.table import MISSING, Table, missing
from horus_rules.graph.vocabulary import SpanKind
from horus_rules.ingest.derive.host_view import HostView
from horus_rules.ingest.derive.ranges import StepRanges
from horus_rules.ingest.derive.serving import Period
from horus_rules.ingest.derive.waits import judge_waits
from horus_rules.ingest.trace import Trace
from horus_rules.units import counted


def host_steps(trace: Trace, host: int, ranges: StepRanges, pauses: Table) -> Table:
    marked = ranges.of_engine(host)
    view = HostView(trace.calls, np.empty(0, int), pauses[pauses.host == host], marked)
    steps = marked[marked.phase != MISSING] if len(marked) else ranges.of_pytorch(host)
    steps.host_start, steps.host_duration = steps.start, steps.end - steps.start
    steps.inferred, steps.busy = np.zeros(len(steps), bool), missing(len(steps), np.int64)

    previous_end = np.clip(reach_before(steps.end), steps.start[:1], steps.start)
    wait = steps.start - previous_end
    # Sampling runs between the ranges, and is work.
    operators = trace.spans.only("start", "end")[
        (trace.spans.host == host) & (trace.spans.kind == SpanKind.OPERATOR)
    ]
    working = Coverage.of(operators.start, operators.end).within(previous_end, steps.start)
    idle = judge_waits(wait, steps)[1] & ~view.held(previous_end, steps.start)
    idle |= view.seen_idle(previous_end, steps.start)
    idle[:1] = True
    steps.host_gap = np.where(idle, MISSING, wait - working)
    return steps


def host_period(trace: Trace, host: int, steps: Table) -> Period:
    own = [events.only("start", "end")[events.host == host] for events in (trace.calls, trace.spans)]
    first = min((int(events.start.min()) for events in own if len(events)), default=0)
    last = max((int(events.end.max()) for events in own if len(events)), default=0)
    if not len(steps):
        return Period(first, last, first, last, "all host activity, since no steps were found")
    return Period(
        first, last, int(steps.start[0]), int(steps.end.max()), f"{counted(len(steps), 'step')} on the host"
    )
