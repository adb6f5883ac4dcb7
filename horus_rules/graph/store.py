"""The graph as SQL tables. DuckDB scans the columns where they lie, through Arrow."""

import threading
import time
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

import duckdb
import numpy as np
import pyarrow as pa

from horus_rules.graph.members import TEXT_UNITS
from horus_rules.graph.model import Graph
from horus_rules.graph.schema import NODES, id_columns
from horus_rules.graph.table import MISSING
from horus_rules.units import SECOND

T = TypeVar("T")

BASELINE_PREFIX = "baseline_"

# No extension is fetched, no file is opened, and no Python variable is taken for a table.
_SEALED: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "enable_external_access": False,
}
_FOCUS_COLUMNS = ("in_focus", "focus_start", "focus_end", "lane", "owner")


class Store:
    def __init__(self, graph: Graph, baseline: Graph | None = None, memory: int | None = None) -> None:
        self._connection = duckdb.connect(config=_SEALED | ({"memory_limit": f"{memory}B"} if memory else {}))
        self._connection.execute("SET enable_progress_bar = false")
        self._graph, self._baseline = graph, baseline
        self.has_baseline = baseline is not None
        self._registered: set[str] = set()
        self._materialised: set[str] = set()
        self._limit: tuple[int, float] | None = None  # its length, and when it ends
        self._worker = ThreadPoolExecutor(1)

    def prepare(self, tables: Iterable[str], relations: Mapping[str, str]) -> None:
        """Keeps each query's result as a table. Equal names stand for equal queries, which run once."""
        for name in set(tables) - self._registered:
            graph = self._baseline if self._baseline and name.startswith(BASELINE_PREFIX) else self._graph
            self._connection.register(name, _to_arrow(graph, name.removeprefix(BASELINE_PREFIX)))
            self._registered.add(name)
        for name, select in relations.items():
            if name not in self._materialised:
                self.rows(f"CREATE OR REPLACE TEMP TABLE {name} AS {select}")
                self._materialised.add(name)

    def forget(self, keeping: Container[str]) -> bool:
        """Frees the kept results, and says whether there were any."""
        dropped = {name for name in self._materialised if name not in keeping}
        for name in dropped:
            self._connection.execute(f"DROP TABLE {name}")
        self._materialised -= dropped
        return bool(dropped)

    def rows(self, select: str) -> list[tuple[Any, ...]]:
        return self._run(lambda: self._connection.execute(select).fetchall())

    def table(self, select: str) -> pa.Table:
        return self._run(lambda: self._connection.sql(select).to_arrow_table())

    @contextmanager
    def time_limit(self, nanoseconds: int) -> Iterator[None]:
        """Once it has passed, every statement raises `TimeoutError`."""
        self._limit = nanoseconds, time.monotonic() + nanoseconds / SECOND
        try:
            yield
        finally:
            self._limit = None

    def _run(self, statement: Callable[[], T]) -> T:
        """On another thread, since DuckDB stops for neither Ctrl-C nor a clock."""
        running = self._worker.submit(statement)
        try:
            left = min(self._limit[1] - time.monotonic(), threading.TIMEOUT_MAX) if self._limit else None
            if self._limit and not wait([running], left).done:
                raise TimeoutError(self._limit[0])
            return running.result()
        finally:
            while not running.done():
                self._connection.interrupt()
                wait([running], 0.05)


def _to_arrow(graph: Graph, name: str) -> pa.Table:
    if name == "texts":
        return pa.table(
            {"id": np.arange(len(graph.texts)), "value": pa.array(graph.texts, pa.large_string())}
        )
    table = graph[name]
    columns = {"id": pa.array(np.arange(len(table), dtype=np.int32))}
    if name not in NODES:
        return pa.table(columns | table.columns)
    node = NODES[name]
    nullable = {f.name for f in node.fields if f.optional or f.unit in (*TEXT_UNITS, "choice")}
    nullable.update(id_columns(name))
    for column in [*(f.name for f in node.fields), *id_columns(name), *(_FOCUS_COLUMNS * node.is_event)]:
        values = table.columns[column]
        if values.dtype == float:
            columns[column] = pa.array(values, mask=np.isnan(values))
        else:
            columns[column] = pa.array(values, mask=values == MISSING if column in nullable else None)
    return pa.table(columns)
