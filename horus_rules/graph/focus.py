"""Applies a window to the graph: what lies in focus, and how much of it."""

import numpy as np

from horus_rules.errors import HorusError
from horus_rules.graph import ledger
from horus_rules.graph.intervals import EARLIEST, LATEST
from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Table, follow, missing, reduce_by
from horus_rules.graph.vocabulary import ENGINES
from horus_rules.graph.window import Window
from horus_rules.units import format_duration


def with_window(whole: Graph, window: Window) -> Graph:
    """A view of the graph with the columns that depend on the window, the ledger's among them."""
    graph = Graph({name: table[:] for name, table in whole.tables.items()}, [*whole.texts], whole.notes)
    devices, hosts = graph["devices"], graph["hosts"]
    _choose(graph, devices, window)
    _choose(graph, hosts, window)
    _follow_devices(hosts, devices)
    for owners in (devices, hosts):
        owners.window = owners.focus_end - owners.focus_start

    # `covered` unites intervals within a lane. A host shares the lane of its first device.
    host_lane = len(devices) + np.arange(len(hosts), dtype=np.int32)
    driven = np.flatnonzero(devices.host != MISSING)[::-1]
    host_lane[devices.host[driven]] = driven
    for events in graph.events.values():
        _clip(events, devices, hosts, host_lane)
    ledger.attribute(graph)

    notes = graph.notes
    graph.tables["run"] = Table(
        engine=np.array([ENGINES.index(notes.engine) if notes.engine else MISSING]),
        window=np.array([(devices if len(devices) else _serving(graph)).window.sum()]),
        python_stacks=np.array([notes.python_stacks]),
        graph_capture_only=np.array([notes.graph_capture_only]),
    )
    return graph


def _serving(graph: Graph) -> Table:
    hosts, with_steps = graph["hosts"], np.unique(graph["steps"].host)
    return hosts[with_steps] if len(with_steps) else hosts


def _choose(graph: Graph, owners: Table, window: Window) -> None:
    if window.mode == "auto" or not len(owners):
        owners.focus_start, owners.focus_end = owners.serving_start.copy(), owners.serving_end.copy()
        owners.focus_reason = owners.serving_reason
        return
    if window.mode == "all":
        owners.focus_start, owners.focus_end = owners.first.copy(), owners.last.copy()
        reason = "the whole trace, as asked"
    else:
        last = int((graph["devices"] if len(graph["devices"]) else owners).last.max())
        if window.start >= last:
            raise HorusError(
                f"The window starts at {format_duration(window.start)}, but the trace ends at "
                f"{format_duration(last)}. Its ends count from the first GPU activity."
            )
        end = last if window.end is None else min(window.end, last)
        owners.focus_start = np.full(len(owners), window.start)
        owners.focus_end = np.full(len(owners), end)
        reason = "as asked" if window.end in (end, None) else "as asked, up to the end of the trace"
    graph.texts.append(reason)
    owners.focus_reason = np.full(len(owners), len(graph.texts) - 1)


def _follow_devices(hosts: Table, devices: Table) -> None:
    start = reduce_by(np.minimum, devices.host, devices.focus_start, len(hosts), LATEST)
    end = reduce_by(np.maximum, devices.host, devices.focus_end, len(hosts), EARLIEST)
    drives = hosts.has_gpu = start != LATEST
    hosts.focus_start[drives], hosts.focus_end[drives] = start[drives], end[drives]


def _clip(events: Table, devices: Table, hosts: Table, host_lane: np.ndarray) -> None:
    device = events.columns.get("device", missing(len(events)))
    owner, events.lane = device, device
    if "host" in events.columns:
        owner = np.where(device == MISSING, len(devices) + events.host, device)
        events.lane = np.where(device == MISSING, follow(host_lane, events.host), device)
    start = np.append(devices.focus_start, hosts.focus_start)[owner]
    end = np.append(devices.focus_end, hosts.focus_end)[owner]
    events.focus_start, events.focus_end = np.clip(events.start, start, end), np.clip(events.end, start, end)

    # An instant on the closing edge would fall out of the whole trace, were that edge open too.
    last = np.append(devices.last, hosts.last)[owner]
    instant_inside = (events.duration == 0) & (start <= events.start) & (events.start < end + (end == last))
    events.in_focus = (events.focus_end > events.focus_start) | instant_inside
