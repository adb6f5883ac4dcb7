"""Gives each nanosecond of a device's focus window to exactly one event, and so to one bucket."""

import numpy as np

from horus_rules.graph.intervals import Coverage, reach_before
from horus_rules.graph.model import Graph
from horus_rules.graph.table import Array, reduce_by
from horus_rules.graph.vocabulary import FAMILIES, Cause, words

_COMM = FAMILIES.index("comm")


def attribute(graph: Graph) -> None:
    """Sets `exposed` on kernels, replays and copies, and `busy` on devices."""
    kernels, replays, copies, devices = (graph[t] for t in ("kernels", "replays", "copies", "devices"))
    for table in (kernels, replays, copies):
        table.exposed = np.zeros(len(table), np.int64)
    is_comm = kernels.family == _COMM
    # Where events overlap, the first class wins; within a class, the earlier start.
    classes = [(kernels, ~is_comm), (replays, replays.opaque), (kernels, is_comm), (copies, True)]

    devices.busy = np.zeros(len(devices), np.int64)
    for device in range(len(devices)):
        taken = Coverage(np.empty(0, np.int64), np.empty(0, np.int64))
        for table, in_class in classes:
            first, stop = np.searchsorted(table.device, [device, device + 1])
            rows = first + np.flatnonzero((table.in_focus & in_class)[first:stop])
            if len(rows):
                start, end = table.focus_start[rows], table.focus_end[rows]
                table.exposed[rows] = _unclaimed(start, end, taken)
                taken = Coverage.of(np.append(taken.start, start), np.append(taken.end, end))
        devices.busy[device] = taken.length


def _unclaimed(start: Array, end: Array, taken: Coverage) -> Array:
    own_start = np.clip(reach_before(end), start, end)
    unclaimed: Array = end - own_start - (taken.within(own_start, end) if taken.length else 0)
    return unclaimed


def buckets(graph: Graph, device: int) -> dict[str, int]:
    """The device's ledger, largest bucket first. It adds up to the focus window."""
    kernels, gaps, devices = graph["kernels"], graph["gaps"], graph["devices"]
    mine = kernels.device == device
    by_family = reduce_by(np.add, kernels.family[mine], kernels.exposed[mine], len(FAMILIES))
    ledger = dict(zip(FAMILIES, by_family.tolist(), strict=True))
    for bucket, table in (("replay", graph["replays"]), ("copy", graph["copies"])):
        ledger[bucket] = int(table.exposed[table.device == device].sum())

    mine = gaps.device == device
    by_cause = reduce_by(np.add, gaps.cause[mine], (gaps.focus_end - gaps.focus_start)[mine], len(Cause))
    # A window that the user chose can reach past this device's first or last activity.
    start, end = devices.focus_start[device], devices.focus_end[device]
    recorded = max(0, min(end, devices.last[device]) - max(start, devices.first[device]))
    by_cause[Cause.CUT] += end - start - recorded
    ledger |= {f"idle.{cause}": time for cause, time in zip(words(Cause), by_cause.tolist(), strict=True)}
    return dict(sorted(((b, time) for b, time in ledger.items() if time), key=lambda item: -item[1]))
