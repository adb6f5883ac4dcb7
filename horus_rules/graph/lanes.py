"""Clips each event to its owner's focus window, and gives it the lane in which intervals are united.

An owner is a device, a host or a server, numbered in that order. Each is a lane, except that a host shares
the lane of its first device.
"""

import numpy as np

from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Table, concat, missing
from horus_rules.workers import on_threads


def lay_out(graph: Graph) -> None:
    devices, hosts, servers = graph["devices"], graph["hosts"], graph["servers"]
    owners = concat([each.only("focus_start", "focus_end", "last") for each in (devices, hosts, servers)])
    owners.lane = np.arange(len(owners), dtype=np.int32)
    driven = np.flatnonzero(devices.host != MISSING)[::-1]
    owners.lane[len(devices) + devices.host[driven]] = driven

    for events in graph.events.values():
        if "device" in events.columns or "host" in events.columns:
            events.owner = events.columns.get("device", missing(len(events)))
            if "host" in events.columns:
                events.owner = np.where(events.owner == MISSING, len(devices) + events.host, events.owner)
        else:
            events.owner = len(devices) + len(hosts) + events.server
    tables = graph.events.values()
    on_threads(lambda events: _clip(events, owners), tables, max(map(len, tables)))
    graph.tables |= {"owners": owners, "owners_met": _owners_met(graph)}


def _clip(events: Table, owners: Table) -> None:
    is_shared = len(events) and events.owner.min() == events.owner.max()
    owner = events.owner[:1] if is_shared else events.owner
    start, end = owners.focus_start.take(owner), owners.focus_end.take(owner)
    events.lane = np.full(len(events), owners.lane.take(owner))
    events.focus_start = np.clip(events.start, start, end)
    events.focus_end = np.clip(events.end, start, end)

    # An instant on the closing edge would fall out of the whole trace, were that edge open too.
    instant_inside = (events.duration == 0) & (start <= events.start)
    instant_inside &= events.start < (owners.focus_end + (owners.focus_end == owners.last)).take(owner)
    events.in_focus = (events.focus_end > events.focus_start) | instant_inside


def _owners_met(graph: Graph) -> Table:
    """An owner's events overlap its own, and those of what it is part of or has as parts."""
    devices, hosts = graph["devices"], graph["hosts"]
    whole_of = {d: len(devices) + host for d, host in enumerate(devices.host.tolist()) if host != MISSING}
    first_server = len(devices) + len(hosts)
    whole_of |= {
        len(devices) + h: first_server + s for h, s in enumerate(hosts.server.tolist()) if s != MISSING
    }
    pairs = set()
    for part in range(first_server + len(graph["servers"])):
        for whole in {part, whole_of.get(part, part), whole_of.get(whole_of.get(part, part), part)}:
            pairs |= {(part, whole), (whole, part)}
    owner, met = np.array(sorted(pairs), np.int32).reshape(-1, 2).T
    return Table(owner=owner.copy(), met=met.copy())
