"""Applies a window to the graph: what lies in focus, and how much of it."""

import re

import numpy as np

from horus_rules.errors import HorusError
from horus_rules.graph import ledger
from horus_rules.graph.intervals import EARLIEST, LATEST
from horus_rules.graph.lanes import lay_out
from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Array, Table, reduce_by
from horus_rules.graph.vocabulary import ENGINES
from horus_rules.graph.window import Window
from horus_rules.units import format_duration


def with_window(whole: Graph, window: Window, has_baseline: bool = False) -> Graph:
    """A view of the graph with the columns that depend on the window, the ledger's among them."""
    graph = Graph({name: table[:] for name, table in whole.tables.items()}, [*whole.texts], whole.notes)
    devices, hosts, servers = graph["devices"], graph["hosts"], graph["servers"]
    traced = bool(len(devices) or len(graph["steps"]))
    _choose(graph, devices, window)
    _choose(graph, hosts, window if traced or not len(servers) else Window("auto"))
    # A range is meant for the trace, which is a moment of a server's life, and may have another clock.
    _choose(graph, servers, Window("auto") if traced and window.mode == "range" else window)
    if window.mode == "range":  # one server's log may end before another's
        servers.focus_start = np.clip(servers.focus_start, servers.first, servers.last)
        servers.focus_end = np.clip(servers.focus_end, servers.first, servers.last)
    _follow_devices(hosts, devices)
    for owners in (devices, hosts, servers):
        owners.window = owners.focus_end - owners.focus_start

    lay_out(graph)
    ledger.attribute(graph)

    notes = graph.notes
    graph.tables["run"] = Table(
        engine=np.array([ENGINES.index(notes.engine) if notes.engine else MISSING]),
        version=_only(graph, [_release(graph.text(each)) for each in servers.version]),
        gpu=_only(
            graph,
            [*filter(None, map(graph.text, devices.name))] or [*map(graph.text, graph["hardware"].name)],
        ),
        has_baseline=np.array([has_baseline]),
        window=np.array([_judged(graph).window.sum()]),
        records_gc=np.array([notes.records_gc]),
        gpus=np.array([notes.gpus or len(devices) or MISSING]),
        python_stacks=np.array([notes.python_stacks]),
        graph_capture_only=np.array([notes.graph_capture_only]),
    )
    return graph


def _release(version: str | None) -> str | None:
    """A build from source with no tags calls itself 0.1.dev or 0.0.0, which is older than nothing."""
    return None if re.match(r"v?0\.(1\.dev|0\.0)", version or "") else version


def _only(graph: Graph, texts: list[str | None]) -> Array:
    return np.array([graph.texts.index(texts[0]) if len(set(texts)) == 1 and texts[0] else MISSING])


def _judged(graph: Graph) -> Table:
    with_steps = graph["hosts"][np.unique(graph["steps"].host[graph["steps"].device == MISSING])]
    return next(filter(len, (graph["devices"], with_steps, graph["servers"])), graph["hosts"])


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
                f"The window starts at {format_duration(window.start)}, but the input ends at "
                f"{format_duration(last)}. It counts from the first GPU activity, or else the first event."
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
