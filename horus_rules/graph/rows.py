"""Turns rows of Python values into a node's table and back, for the nodes that are few."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from horus_rules.graph.members import TEXT_UNITS, Field
from horus_rules.graph.model import Graph, Numbering
from horus_rules.graph.schema import NODES, id_columns
from horus_rules.graph.table import MISSING, Array, Table

Row = Mapping[str, Any]


def table_of(name: str, rows: Iterable[Row], texts: Numbering[str]) -> Table:
    """A value that a row lacks, or gives as None, is missing."""
    listed = list(rows)
    table = Table(
        **{f.name: _column(f, [row.get(f.name) for row in listed], texts) for f in NODES[name].fields}
    )
    for column in id_columns(name):
        table.columns[column] = _integers([row.get(column) for row in listed])
    if NODES[name].is_event:
        table.duration = table.end - table.start
    return table


def rows(graph: Graph, name: str, ids: Any = None) -> list[dict[str, Any]]:
    """A small table's fields as Python values."""
    table = graph[name] if ids is None else graph[name][ids]

    def value(member: Any, stored: Any) -> Any:
        if member.unit in (*TEXT_UNITS, "choice"):
            return graph.word(member, stored)
        return None if member.optional and (stored == MISSING or math.isnan(stored)) else stored

    columns = {
        f.name: [value(f, each) for each in table.columns[f.name].tolist()] for f in NODES[name].fields
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _column(field: Field, values: list[Any], texts: Numbering[str]) -> Array:
    match field.unit:
        case "text" | "setting" | "version":
            return texts.add_all(values)
        case "choice":
            return _integers([field.choices.index(v) if v in field.choices else None for v in values])
        case "share" | "number" | "bandwidth" | "rate":
            return np.array(values, float)
        case "bool":
            return np.array(values, bool)
    return _integers(values)


def _integers(values: list[Any]) -> Array:
    return np.array([MISSING if v is None or abs(v) >= 2**63 else v for v in values], np.int64)
