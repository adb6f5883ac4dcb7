"""Counts odd events, drops those that cannot be placed, and puts the rest in order."""

import numpy as np

from horus_rules.graph.table import Table
from horus_rules.ingest.trace import Trace
from horus_rules.units import SECOND

_MONTH = 30 * 24 * 3600 * SECOND


def screen(trace: Trace) -> None:
    """Afterwards activities are in order of device and start, and host events of thread and start."""
    activities = _plausible(trace, trace.activities, "GPU event")
    calls = _plausible(trace, trace.calls, "runtime call")
    spans = _plausible(trace, trace.spans, "span")
    trace.warn_count((activities.start == activities.end).sum(), "GPU event", "of zero length, kept.")

    ran, activities.device = _renumbered(activities.device, len(trace.devices))
    trace.devices = [trace.devices[device] for device in ran]
    trace.activities = activities.sorted_by(activities.device, activities.start)
    trace.calls = calls.sorted_by(calls.host, calls.thread, calls.start)
    trace.spans = spans.sorted_by(spans.host, spans.thread, spans.start, -spans.end)
    unnamed = trace.texts.add("(unnamed)")
    for table in (trace.activities, trace.calls, trace.spans):
        table.name[table.name < 0] = unnamed


def _plausible(trace: Trace, events: Table, noun: str) -> Table:
    if not len(events):
        return events
    backwards = events.end < events.start
    middle = int(np.median(events.start[:: len(events) // 1000 + 1]))
    astray = ~backwards & ((events.start < middle - _MONTH) | (events.end > middle + _MONTH))
    trace.warn_count(backwards.sum(), noun, "of negative length skipped.")
    trace.warn_count(astray.sum(), noun, "with a time far outside the trace skipped.")
    return events[~(backwards | astray)]


def _renumbered(ids: np.ndarray, size: int) -> tuple[list[int], np.ndarray]:
    used = np.bincount(ids, minlength=size) > 0
    return np.flatnonzero(used).tolist(), (np.cumsum(used, dtype=np.int32) - 1)[ids]
