"""A graph's tables in Arrow, and what a glance at one column can tell."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from horus_rules.graph.members import TEXT_UNITS
from horus_rules.graph.model import Graph
from horus_rules.graph.schema import NODES, id_columns
from horus_rules.graph.table import MISSING, Array

F = TypeVar("F", bound=Callable[..., Any])

_FOCUS_COLUMNS = ("in_focus", "focus_start", "focus_end", "lane", "owner")
# Arrow's patterns are RE2, as DuckDB's are.
_TESTS = {"==": pc.equal, "contains": pc.match_substring, "matches": pc.match_substring_regex}


def _once(method: F) -> F:
    """Unlike `functools.cache`, this lets a graph's memory go with its last user."""

    @wraps(method)
    def remembering(self: "Contents", *arguments: object) -> Any:
        if (key := (method, *arguments)) not in self._known:
            self._known[key] = method(self, *arguments)
        return self._known[key]

    return cast(F, remembering)


class Contents:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._known: dict[tuple[object, ...], Any] = {}

    @_once
    def codes(self, table: str, column: str, choices: tuple[str, ...], test: str, word: str) -> list[int]:
        """Those in a text or choice column whose words pass the test."""
        codes, words = self._words(table, column, choices)
        return sorted(codes.filter(_TESTS[test](words, word)).to_pylist())

    @_once
    def shared_value(self, table: str, column: str) -> tuple[Any] | None:
        """The value that all the rows have, if they do."""
        values = self.table(table)[column]
        low, high = pc.min_max(values).as_py().values()
        return (low,) if low == high and values.null_count in (0, len(values)) else None

    @_once
    def _words(self, table: str, column: str, choices: tuple[str, ...]) -> tuple[pa.Array, pa.Array]:
        codes = self.table(table)[column].unique().drop_null()
        return codes, (pa.array(choices) if choices else self.table("texts")["value"].chunk(0)).take(codes)

    @_once
    def table(self, name: str) -> pa.Table:
        if name == "texts":
            texts = self.graph.texts
            return pa.table({"id": np.arange(len(texts)), "value": pa.array(texts, pa.large_string())})
        table = self.graph[name]
        columns = {"id": pa.array(np.arange(len(table), dtype=np.int32))}
        if name not in NODES:
            return pa.table(columns | table.columns)
        node = NODES[name]
        nullable = {f.name for f in node.fields if f.optional or f.unit in (*TEXT_UNITS, "choice")}
        nullable.update(id_columns(name))
        for column in [*(f.name for f in node.fields), *id_columns(name), *(_FOCUS_COLUMNS * node.is_event)]:
            columns[column] = _in_arrow(table.columns[column], column in nullable)
        return pa.table(columns)


def _in_arrow(values: Array, nullable: bool) -> pa.Array:
    """In the same memory. `pa.array` takes ten times as long over a mask."""
    values = np.ascontiguousarray(values)
    known = ~np.isnan(values) if values.dtype == float else values != MISSING if nullable else None
    content = _bits(values) if values.dtype == bool else pa.py_buffer(values)
    buffers = [None if known is None or known.all() else _bits(known), content]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def _bits(truths: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(truths, bitorder="little"))
