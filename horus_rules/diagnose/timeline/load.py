"""A server's lanes: its batches, and gauges of the running batch, the queue and the KV cache."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from horus_rules.diagnose.timeline.chart import Gauge, Lane
from horus_rules.diagnose.timeline.kinds import kinds_of
from horus_rules.diagnose.timeline.level import Level
from horus_rules.diagnose.timeline.track import pieces, pieces_of
from horus_rules.graph.model import Graph
from horus_rules.graph.table import Array, follow, groups

_GAUGES = {"running": ("running", "count"), "waiting": ("queue", "count"), "kv_usage": ("KV use", "share")}
_SOURCES = {
    "batches": "by the recorder",
    "samples": "by the server's samples",
    "steps": "by the trace's steps",
}


def on_own_clock(graph: Graph) -> list[int]:
    """The servers whose samples cannot be laid under the rest: a log's count from its own first sample."""
    samples = graph["samples"]
    if not any(len(graph[table]) for table in ("devices", "hosts", "batches")):
        return []
    return [server for server, rows in groups(samples.server) if samples.start[rows].min() == 0]


def batch_lanes(graph: Graph) -> Iterator[Lane]:
    batches = graph["batches"]
    for server, rows in groups(batches.server):
        for replica, own in groups(batches.replica[rows]):
            yield Lane(
                _numbered(graph, "batches", server) + f".{replica}" * bool(batches.replica.any()),
                graph,
                partial(pieces_of, graph, "batches", rows[own]),
                f"batches of {_name(graph, server)}",
                holds=partial(_is_among, "batches", rows[own]),
            )


def load_lanes(graph: Graph) -> list[Lane]:
    """Each gauge comes from the finest source on the trace's clock."""
    apart, lanes = on_own_clock(graph), list[Lane]()
    for server in range(len(graph["servers"])):
        sources = ("batches",) if server in apart else ("batches", "samples")
        rows = {name: np.flatnonzero(graph[name].server == server) for name in sources}
        lanes += _gauges(graph, rows, server)
    if lanes or not len(steps := graph["steps"]):
        return lanes
    first = np.argmin(follow(graph["devices"].rank, steps.device, len(graph["devices"])))
    own = (steps.device == steps.device[first]) & (steps.host == steps.host[first])
    return list(_gauges(graph, {"steps": np.flatnonzero(own)}, None))


def log_lanes(graph: Graph) -> Iterator[Lane]:
    for server in on_own_clock(graph):
        yield from _gauges(graph, {"samples": np.flatnonzero(graph["samples"].server == server)}, server)


def _gauges(graph: Graph, sources: dict[str, Array], server: int | None) -> Iterator[Lane]:
    for column, (title, unit) in _GAUGES.items():
        for name, every in sources.items():
            values = _values(graph, name, column)[every]
            if len(rows := every[values >= 0]):
                values, start, end = (
                    values[values >= 0],
                    graph[name].start[rows],
                    _held_until(graph, name, rows),
                )
                several = server is not None and len(np.unique(graph[name].replica[rows])) > 1
                yield Lane(
                    _numbered(graph, title, server),
                    graph,
                    partial(pieces, start, end, kinds_of(name, graph[name], rows), rows),
                    f"{title}{' for one scheduler' * several}, {_SOURCES[name]}",
                    holds=partial(_is_among, name, rows),
                    gauge=Gauge(Level(start, end, values), unit, 1 if unit == "share" else values.max()),
                )
                break


def _values(graph: Graph, name: str, column: str) -> Array:
    """Negative or NaN where unknown."""
    table = graph[name]
    if (name, column) == ("batches", "kv_usage"):
        size = graph["servers"].kv_tokens[table.server]
        return np.where(size > 0, table.kv_used / np.maximum(size, 1), np.nan)
    return table.columns.get(column, np.full(len(table), np.nan)).astype(float)


def _held_until(graph: Graph, name: str, rows: Array) -> Array:
    """A batch holds until the next, unless a long silence follows. One with no length gets a moment."""
    table = graph[name]
    start, end = table.start[rows], table.end[rows]
    if name != "samples":
        following = follow(table.start, table.next[rows], 2**62)
        end = np.where(following - end < end - start, following, end)
    held: Array = np.maximum(end, start + 1)
    return held


def _is_among(name: str, rows: Array, table: str, row: int) -> bool:
    return table == name and row in rows


def _numbered(graph: Graph, title: str, server: int | None) -> str:
    return f"{title} {server}" if server is not None and len(graph["servers"]) > 1 else title


def _name(graph: Graph, server: int) -> str:
    return graph.text(graph["servers"].name[server]) or f"server {server}"
