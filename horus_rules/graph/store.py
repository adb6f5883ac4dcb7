"""The graph as SQL tables. DuckDB scans large ones where they lie, through Arrow."""

import functools
import shutil
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from tempfile import mkdtemp
from typing import Any, TypeVar

import duckdb
import pyarrow as pa

from horus_rules.cancelling import raise_if_cancelled
from horus_rules.graph import spill
from horus_rules.graph.contents import Contents
from horus_rules.graph.model import Graph
from horus_rules.units import SECOND
from horus_rules.workers import cores

T = TypeVar("T")

BASELINE_PREFIX = "baseline_"

# No extension is fetched, no file is opened but to spill, and no Python variable is taken for a table.
_SEALED: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "enable_external_access": False,
}
_FEW_ROWS = 50_000
_WORK_PER_BYTE = 2  # of the graph; more than the built-in rules take
_LEAST_MEMORY = 64 * 2**20  # in which two threads can sort
_SPILLED_BYTES_A_ROW = 1024  # at most, so that a runaway rule does not fill the disk
_POLL_SECONDS = 0.05

_spill_folders: set[str] = set()


class Store:
    """Rules make hundreds of small statements, so what each costs to start matters as much as the rows."""

    def __init__(self, graph: Graph, baseline: Graph | None = None, memory: int | None = None) -> None:
        self.contents, self._baseline = Contents(graph), baseline and Contents(baseline)
        self.has_baseline = baseline is not None
        rows = max(len(table) for each in (graph, baseline or graph) for table in each.tables.values())
        self._ceiling, self._may_grow = memory, False
        size = graph.size + (baseline.size if baseline else 0)
        if rows >= _FEW_ROWS and _WORK_PER_BYTE * size > spill.budget():
            self._connection = self._spilling(rows)
        else:
            self._connection = _connect(rows < _FEW_ROWS, memory)
        self._connection.execute("SET enable_progress_bar = false; BEGIN")  # a commit each would cost a tenth
        self._prepared: set[str] = set()
        self._values: dict[str, Any] = {}
        self._busy = self._failed = False
        self._overrun: int | None = None  # the limit that has been passed
        self._worker = ThreadPoolExecutor(1)

    @property
    def holds_results(self) -> bool:
        return bool(self._prepared)

    def grow(self) -> bool:
        """Gives up spilling early, since some work, such as a median, cannot. False if that is done."""
        if may_grow := self._may_grow:
            self.rows(f"SET memory_limit = '{self._ceiling}B'" if self._ceiling else "RESET memory_limit")
        self._may_grow = False
        return may_grow

    def prepare(self, tables: Iterable[str], relations: Mapping[str, str]) -> None:
        """Keeps each query's result as a table. Equal names stand for equal queries, which run once."""
        for name in set(tables) - self._prepared:
            run = self._baseline if self._baseline and name.startswith(BASELINE_PREFIX) else self.contents
            columns = run.table(name.removeprefix(BASELINE_PREFIX))
            is_small = len(columns) < _FEW_ROWS  # a table of DuckDB's own is quicker to plan with
            with self._statement():
                self._connection.register("arriving" if is_small else name, columns)
            if is_small:
                self.rows(f"CREATE TEMP TABLE {name} AS FROM arriving")
            self._prepared.add(name)
        for name, select in relations.items():
            if name not in self._prepared:
                self.rows(f"CREATE TEMP TABLE {name} AS {select}")
                self._prepared.add(name)

    def rows(self, select: str) -> list[tuple[Any, ...]]:
        with self._statement():
            return self._connection.execute(select).fetchall()

    def value(self, select: str) -> Any:
        """Of a statement that gives one, which runs once."""
        if select not in self._values:
            self._values[select] = self.rows(select)[0][0]
        return self._values[select]

    def table(self, select: str) -> pa.Table:
        with self._statement():
            return self._connection.sql(select).to_arrow_table()

    def in_time(self, work: Callable[[], T], nanoseconds: int) -> T:
        """Works on another thread, since DuckDB stops for no clock, cancellation or Ctrl-C.

        Once the time has passed, each statement raises `TimeoutError`.
        """
        if self._busy:  # called from work that is already under its limit
            return work()
        self._busy = True
        running, deadline = self._worker.submit(work), time.monotonic_ns() + nanoseconds
        try:
            while (left := deadline - time.monotonic_ns()) > 0 and not running.done():
                raise_if_cancelled()
                wait([running], min(left / SECOND, _POLL_SECONDS))
        finally:
            while not running.done():
                self._overrun = nanoseconds
                self._connection.interrupt()
                wait([running], _POLL_SECONDS)
            self._busy, self._overrun = False, None
        return running.result()

    def _spilling(self, rows: int) -> duckdb.DuckDBPyConnection:
        try:
            scratch = mkdtemp(prefix="horus-rules-")
        except OSError as error:
            raise spill.no_room(error.strerror) from None
        _spill_folders.add(scratch)
        weakref.finalize(self, _remove, scratch)
        self._may_grow = not self._ceiling or self._ceiling > _spill_above()
        limits = {
            "temp_directory": scratch,
            "max_temp_directory_size": f"{rows * _SPILLED_BYTES_A_ROW}B",
            "memory_limit": f"{_spill_above() if self._may_grow else self._ceiling}B",
        }
        return duckdb.connect(config=_SEALED | limits)

    @contextmanager
    def _statement(self) -> Iterator[None]:
        if self._overrun:
            raise TimeoutError(self._overrun)
        try:
            if self._failed:
                with suppress(duckdb.TransactionException):
                    self._connection.rollback()
                self._connection.begin()
                self._failed = False
            yield
        except (duckdb.Error, OSError) as error:  # Arrow reports an interrupt as an OSError
            self._failed = True  # and all that was kept goes with the transaction
            self._prepared.clear()
            if self._overrun:
                raise TimeoutError(self._overrun) from None
            if isinstance(error, duckdb.IOException):  # it opens no file but to spill
                raise spill.no_room(str(error).rpartition(": ")[2]) from None
            raise


def remove_spill_folders() -> None:
    """For a process that is about to end without Python's own tidying."""
    for folder in _spill_folders.copy():
        _remove(folder)


def _remove(folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    _spill_folders.discard(folder)


def _spill_above() -> int:
    return max(spill.budget(), _LEAST_MEMORY, cores() * _LEAST_MEMORY // 2)


def _connect(is_small: bool, memory: int | None) -> duckdb.DuckDBPyConnection:
    if is_small and not memory:
        return _shared_database().cursor()  # which sees only its own temporary tables
    limits = {"memory_limit": f"{memory}B"} if memory else {}
    return duckdb.connect(config=_SEALED | limits | ({"threads": 1} if is_small else {}))


@functools.cache
def _shared_database() -> duckdb.DuckDBPyConnection:
    """Starting one takes longer than a rule's test."""
    return duckdb.connect(config=_SEALED | {"threads": 1})
