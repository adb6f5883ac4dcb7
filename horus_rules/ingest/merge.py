"""Joins the graphs of several files into one, on one clock that starts with the first GPU activity."""

from collections.abc import Sequence

import numpy as np

from horus_rules.graph.model import Graph, Notes, Numbering
from horus_rules.graph.schema import NODES, id_columns
from horus_rules.graph.table import MISSING, concat, follow

TIMES = ("start", "end", "first", "last", "serving_start", "serving_end", "host_start")


def merge(graphs: Sequence[Graph]) -> Graph:
    texts: Numbering[str] = Numbering()
    offsets = dict.fromkeys(graphs[0].tables, 0)
    origin = _origin(graphs)
    for graph in graphs:
        text_ids = texts.add_all(graph.texts)
        for name, table in graph.tables.items():
            text_columns = {field.name for field in NODES[name].fields if field.unit == "text"} | {
                "serving_reason"
            }
            targets = id_columns(name)
            for column, values in table.columns.items():
                if column in TIMES:
                    table.columns[column] = values - origin
                elif graph is graphs[0]:
                    continue
                elif column in text_columns:
                    table.columns[column] = follow(text_ids, values)
                elif targets.get(column) in offsets:
                    table.columns[column] = np.where(
                        values == MISSING, values, values + offsets[targets[column]]
                    )
        offsets = {name: offset + len(graph[name]) for name, offset in offsets.items()}

    notes = [graph.notes for graph in graphs]
    engines = {note.engine for note in notes} - {None}
    return Graph(
        {name: concat([graph.tables.pop(name) for graph in graphs]) for name in offsets},
        texts.all(),
        Notes(
            engine=engines.pop() if len(engines) == 1 else None,
            origin=origin,
            synthetic=any(note.synthetic for note in notes),
            python_stacks=any(note.python_stacks for note in notes),
            graph_capture_only=all(note.graph_capture_only for note in notes),
        ),
    )


def shift(graph: Graph, by: int) -> None:
    for table in graph.tables.values():
        table.columns.update({name: table.columns[name] + by for name in TIMES if name in table.columns})


def _origin(graphs: Sequence[Graph]) -> int:
    for owners in ("devices", "hosts"):
        with_events = [graph[owners][graph[owners].last != 0] for graph in graphs]
        if starts := [int(table.first.min()) for table in with_events if len(table)]:
            return min(starts)
    return 0
