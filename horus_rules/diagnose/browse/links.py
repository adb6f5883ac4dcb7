"""Where one can go from a row: the schema's edges, and what went on at the same time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from horus_rules.diagnose.browse.rows import Events, Row, Rows
from horus_rules.graph.members import Many, One
from horus_rules.graph.model import Graph
from horus_rules.graph.schema import NODES
from horus_rules.graph.table import MISSING, Array, follow

RUN = Row("run", 0)
_SAMPLED = ("samples", "gpu_samples")


@dataclass(frozen=True)
class Link:
    name: str
    doc: str
    target: Row | Rows


def links(graph: Graph, row: Row) -> list[Link]:
    """Only those that lead somewhere. From the run they are the top-level collections."""
    found = _collections(graph) if row == RUN else (*_edges(graph, row), *_beyond_the_schema(graph, row))
    return [link for link in found if isinstance(link.target, Row) or len(link.target.ids)]


def events_of(graph: Graph, place: Row | Rows, title: str) -> Events | None:
    if not NODES[place.table].is_event:
        return None
    table, ids = graph[place.table], np.array([place.id]) if isinstance(place, Row) else place.ids
    ids = ids[np.argsort(table.start[ids], kind="stable")]
    rows = Rows(title, place.table, ids)
    return Events(title, table.start[ids], table.end[ids], device_of(graph, table.owner[ids]), rows)


def device_of(graph: Graph, owners: Array) -> Array:
    return np.where(owners < len(graph["devices"]), owners, MISSING)


def steps_during(graph: Graph, events: Events) -> Rows:
    """The traced steps that overlap them: on their device, or for a server's events through its batches."""
    steps, table = graph["steps"], events.rows and events.rows.table
    if events.rows and table in _SAMPLED:
        ids = np.flatnonzero(np.isin(steps.batch, _batches_during(graph, events).ids))
    elif table in ("batches", "kv_allocations") and events.rows:
        batches = events.rows.ids if table == "batches" else graph[table].batch[events.rows.ids]
        ids = np.flatnonzero(np.isin(steps.batch, batches) & (steps.batch != MISSING))
    elif table == "requests" and events.rows:
        turns = graph["turns"]
        ids = np.flatnonzero(np.isin(steps.batch, turns.batch[np.isin(turns.request, events.rows.ids)]))
    elif events.rows and "step" in graph[events.rows.table].columns:
        ids = np.setdiff1d(graph[events.rows.table].step[events.rows.ids], [MISSING])
    elif not events.rows and len(events.end) and np.isin(events.end, graph["samples"].end).all():
        ids = np.arange(0)  # a rule made them of samples, whose clock may be a log's
    else:
        on_device = np.isin(steps.device, events.device) if (events.device != MISSING).all() else True
        ids = np.flatnonzero(_overlap(steps.start, steps.end, events) & on_device)
    return Rows("steps", "steps", ids)


def flags_named(graph: Graph, names: Sequence[str]) -> list[Row]:
    """On each server that has them."""
    known = [graph.text(name) for name in graph["flags"].name.tolist()]
    return [Row("flags", row) for name in names for row, each in enumerate(known) if each == name]


def source_of(graph: Graph, row: Row) -> Row | None:
    """The site that a row is, is declared at, or is launched from."""
    if row.table == "sites":
        return row
    for link in _edges(graph, row) if row.table in ("flags", "kernels") else ():
        if link.name in ("declares", "source"):
            sites = [link.target.id] if isinstance(link.target, Row) else link.target.ids.tolist()
            return Row("sites", sites[0]) if sites else None
    return None


def _collections(graph: Graph) -> Iterator[Link]:
    for name, node in NODES.items():
        if name != RUN.table:
            ids = np.flatnonzero(graph[name].in_focus) if node.is_event else np.arange(len(graph[name]))
            yield Link(name, node.doc, _rows(graph, name, name, ids))


def _edges(graph: Graph, row: Row) -> Iterator[Link]:
    own = graph[row.table].columns
    for edge in NODES[row.table].members.values():
        if isinstance(edge, One) and (target := int(own[edge.name][row.id])) != MISSING:
            yield Link(edge.name, edge.doc, Row(edge.target, target))
        elif isinstance(edge, Many) and (key := row.id if edge.key == "id" else own[edge.key][row.id]) >= 0:
            table, rows = edge.target, graph[edge.target]
            ids = np.flatnonzero(rows.columns[edge.via] == key)
            ids = ids[rows.in_focus[ids]] if edge.in_focus else ids
            ids = ids[ids != row.id] if edge.others else ids
            if edge.then:
                onward = NODES[table].members[edge.then]
                assert isinstance(onward, One)
                table, ids = onward.target, rows.columns[edge.then][ids]
            yield Link(edge.name, edge.doc, _rows(graph, edge.name, table, ids[ids != MISSING]))


def _beyond_the_schema(graph: Graph, row: Row) -> Iterator[Link]:
    if row.table in (*_SAMPLED, "requests") and (events := events_of(graph, row, "")):
        yield Link("steps", "The traced steps during it.", steps_during(graph, events))
        if row.table in _SAMPLED:
            yield Link("batches", "The scheduler's decisions during it.", _batches_during(graph, events))
    if row.table == "sites":
        for flag in flags_named(graph, [graph.text(graph["sites"].name[row.id]) or ""])[:1]:
            yield Link("flag", "The flag that it is about.", flag)


def _rows(graph: Graph, title: str, table: str, ids: Array) -> Rows:
    if table == "flags":  # among a thousand, those that the user gave come first
        flags = graph[table]
        ids = ids[np.lexsort((flags.effective[ids] == MISSING, flags.requested[ids] == MISSING))]
    return Rows(title, table, ids)


def _batches_during(graph: Graph, sampled: Events) -> Rows:
    assert sampled.rows
    samples, batches = graph[sampled.rows.table], graph["batches"]
    # A log's times count from its own first sample, and say nothing of what else went on then.
    servers = [
        server
        for server in np.unique(samples.server[sampled.rows.ids])
        if samples.start[samples.server == server].min() != 0
    ]
    during = _overlap(batches.start, batches.end, sampled) & np.isin(batches.server, servers)
    return Rows("batches", "batches", np.flatnonzero(during))


def _overlap(start: Array, end: Array, events: Events) -> Array:
    last_begun = np.searchsorted(events.start, end) - 1
    overlaps: Array = follow(np.maximum.accumulate(events.end), last_begun, -(2**62)) > start
    return overlaps
