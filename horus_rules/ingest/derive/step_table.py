"""Joins the steps of a trace's devices and hosts into one table."""

import numpy as np

from horus_rules.engines.step_ranges import BATCH_COLUMNS
from horus_rules.graph.table import MISSING, Table, concat, follow, missing, runs
from horus_rules.ingest.derive.timeline import Timeline
from horus_rules.ingest.trace import Trace

_INTEGERS = ("start", "end", *BATCH_COLUMNS, "busy", "host_start", "host_duration", "host_gap")
_NO_STEPS = Table(**{name: np.empty(0, np.int64) for name in _INTEGERS}, inferred=np.empty(0, bool))
_WARM_UP_STEPS = 3


def number_steps(timelines: list[Timeline], on_hosts: dict[int, Table]) -> Table:
    """Also makes each timeline's step ids point into the result."""
    owners = [(device, timeline.host, timeline.steps) for device, timeline in enumerate(timelines)]
    owners += [(MISSING, host, steps) for host, steps in on_hosts.items()]
    parts, offset = [], 0
    for device, host, own in [*owners, (MISSING, MISSING, _NO_STEPS)]:
        steps = own.only(*_NO_STEPS.columns)
        steps.index = index = np.arange(len(steps))
        steps.device, steps.host = np.full(len(steps), device, np.int32), np.full(len(steps), host, np.int32)
        steps.previous = np.where(index > 0, offset + index - 1, MISSING)
        steps.next = np.where(index < len(steps) - 1, offset + index + 1, MISSING)
        for recorded in ("server", "batch", "waiting", "drafted", "accepted"):
            steps.columns[recorded] = missing(len(steps), np.int64)
        steps.warm = np.ones(len(steps), bool)
        steps.warm[np.unique(steps.phase[:_WARM_UP_STEPS], return_index=True)[1]] = False
        if device != MISSING:
            for events in (timelines[device].work, timelines[device].gaps):
                events.step[events.step != MISSING] += offset
        parts.append(steps)
        offset += len(steps)
    return concat(parts)


def assign_host_events(trace: Trace, pauses: Table, steps: Table) -> None:
    """A launch has the step of its work, and any other event the step that the host had last begun."""
    for events in (trace.calls, trace.spans, pauses):
        events.step = missing(len(events))
        for host, rows in runs(events.host):
            own = np.flatnonzero(steps.host == host)
            own = own[steps.device[own] == steps.device[own[:1]]]
            if len(own):
                start = events.start[rows]
                step = follow(own, np.searchsorted(steps.host_start[own], start, side="right") - 1)
                events.step[rows] = np.where(start < steps.end[own[-1]], step, MISSING)
    launched = trace.activities.launch != MISSING
    trace.calls.step[trace.activities.launch[launched]] = trace.activities.step[launched]
