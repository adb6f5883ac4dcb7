"""The graph as SQL tables. DuckDB scans the columns where they lie, through Arrow."""

from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from horus_rules.graph.members import TEXT_UNITS
from horus_rules.graph.model import Graph
from horus_rules.graph.schema import NODES, id_columns
from horus_rules.graph.table import MISSING

# No extension is fetched, no file is opened, and no Python variable is taken for a table.
_SEALED: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "enable_external_access": False,
}
_FOCUS_COLUMNS = ("in_focus", "focus_start", "focus_end", "lane")


class Store:
    def __init__(self, graph: Graph) -> None:
        self._connection = duckdb.connect(config=_SEALED)
        self._connection.execute("SET enable_progress_bar = false")
        self._materialised: set[str] = set()
        texts = pa.array(graph.texts, pa.large_string())
        self._connection.register("texts", pa.table({"id": np.arange(len(texts)), "value": texts}))
        for table in NODES:
            self._connection.register(table, _to_arrow(graph, table))

    def materialise(self, name: str, select: str) -> None:
        """Keeps a query's result as a table. Equal names stand for equal queries, which run once."""
        if name not in self._materialised:
            self._connection.execute(f"CREATE TEMP TABLE {name} AS {select}")
            self._materialised.add(name)

    def rows(self, select: str) -> list[tuple[Any, ...]]:
        return self._connection.execute(select).fetchall()


def _to_arrow(graph: Graph, name: str) -> pa.Table:
    node, table = NODES[name], graph[name]
    nullable = {f.name for f in node.fields if f.optional or f.unit in (*TEXT_UNITS, "choice")} | {
        *id_columns(name)
    }
    columns = {"id": pa.array(np.arange(len(table), dtype=np.int32))}
    for column in [*(f.name for f in node.fields), *id_columns(name), *(_FOCUS_COLUMNS * node.is_event)]:
        values = table.columns[column]
        if values.dtype == float:
            columns[column] = pa.array(values, mask=np.isnan(values))
        else:
            columns[column] = pa.array(values, mask=values == MISSING if column in nullable else None)
    return pa.table(columns)
