"""Joins GPU work to its launch, by correlation id within one process, and finds the replays."""

import numpy as np

from horus_rules.graph.intervals import EARLIEST, LATEST
from horus_rules.graph.table import MISSING, Array, Table, follow, missing, reduce_by
from horus_rules.graph.vocabulary import CallKind
from horus_rules.ingest.trace import Trace, Work

_LAUNCHING = (CallKind.LAUNCH, CallKind.GRAPH_LAUNCH, CallKind.COPY)
_CORRELATION_BITS = 44


def link_launches(trace: Trace) -> None:
    """Sets `launch`, and `launched`: when the host issued the work, estimated if the call is absent."""
    activities, calls = trace.activities, trace.calls
    launchers = np.flatnonzero(np.isin(calls.kind, _LAUNCHING) & (calls.correlation > 0))
    if not len(launchers):
        activities.launch, activities.launched = missing(len(activities)), activities.start
        return
    launchers = launchers[np.lexsort((calls.start[launchers], _key(calls)[launchers]))]
    keys, wanted = _key(calls)[launchers], _key(activities)
    first, stop = np.searchsorted(keys, wanted), np.searchsorted(keys, wanted, side="right")
    found = stop > first
    nearest = _latest_before(calls.start[launchers], first, stop, activities.start)
    activities.launch = np.where(found, follow(launchers, nearest), MISSING).astype(np.int32)

    # Ids rise with time, so work with no call was issued after the call with the next lower id.
    same_host = follow(calls.host[launchers], nearest) == activities.host
    issued = np.where(same_host, follow(calls.start[launchers], nearest), EARLIEST)
    activities.launched = np.where(activities.correlation > 0, issued, activities.start)

    trace.warn_count((~found).sum(), "GPU event", "with no launch call in the file.")
    early = found & (activities.start < activities.launched)
    trace.warn_count(early.sum(), "GPU event", "timed before the launch call: the two clocks disagree.")


def _key(events: Table) -> Array:
    key: Array = (
        events.host.astype(np.int64) << _CORRELATION_BITS | events.correlation & (1 << _CORRELATION_BITS) - 1
    )
    return key


def _latest_before(call_start: Array, first: Array, stop: Array, time: Array) -> Array:
    """Where an id was used more than once, a binary search for the last of its calls to start by `time`."""
    low: Array = np.minimum(first, stop - 1)
    high = stop - 1
    pending = np.flatnonzero(low < high)
    while len(pending):
        middle = (low[pending] + high[pending] + 1) // 2
        in_time = call_start[middle] <= time[pending]
        low[pending[in_time]], high[pending[~in_time]] = middle[in_time], middle[~in_time] - 1
        pending = pending[low[pending] < high[pending]]
    return low


def find_replays(trace: Trace) -> Table:
    """Sets `replay` and `in_graph`. Returns the replays in order, each with the row of its first activity."""
    activities = trace.activities
    opaque = activities.work == Work.REPLAY
    in_graph = activities.in_graph | (follow(trace.calls.kind, activities.launch) == CallKind.GRAPH_LAUNCH)
    # Kernels that share an id are one replay, also when it was launched before the trace began.
    key = _key(activities)
    unlaunched = np.flatnonzero((activities.launch == MISSING) & (activities.correlation > 0))
    _, group, size = np.unique(key[unlaunched], return_inverse=True, return_counts=True)
    in_graph[unlaunched[size[group] > 1]] = True
    activities.in_graph = in_graph | opaque

    members = np.flatnonzero(activities.in_graph)
    launch = activities.launch[members].astype(np.int64) * len(trace.devices) + activities.device[members]
    identity = np.where(activities.launch[members] == MISSING, -2 - np.abs(key[members]), launch)
    identity = np.where(opaque[members], LATEST + members, identity)
    _, first, group = np.unique(identity, return_index=True, return_inverse=True)
    activities.replay = missing(len(activities))
    activities.replay[members] = np.argsort(np.argsort(first))[group]

    first = members[np.sort(first)]
    replays = activities.only("start", "device", "stream", "launch")[first]
    replays.end = reduce_by(
        np.maximum, activities.replay[members], activities.end[members], len(first), EARLIEST
    )
    replays.name = np.full(len(first), trace.texts.add("Graph replay"), np.int32)
    replays.opaque, replays.first_activity = opaque[first], first
    return replays
