"""Read-only access to an Nsight Systems export, whose tables and columns vary with its version."""

import shutil
import sqlite3
import subprocess
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import adbc_driver_manager
import adbc_driver_sqlite
import numpy as np
import pyarrow as pa

from horus_rules.errors import ForeignFileError, InputError
from horus_rules.graph.table import MISSING, Array, Table
from horus_rules.ingest.files import COPY_AGAIN, Advance, Kind, open_content
from horus_rules.workers import cores

_SLICE_ROWS = 65_536
_MOST_THREADS = 8
_WRITE_AHEAD = b"\2"  # in that mode, even a reader makes files beside the database
_DAMAGE = (sqlite3.Error, adbc_driver_manager.Error, pa.ArrowException, OSError, UnicodeDecodeError)
_EXPORT_AGAIN = "Copy it again, or export it again with `nsys export --type sqlite`."


class Database:
    def __init__(self, file: Path, connection: sqlite3.Connection) -> None:
        self._uri, self._connection = _read_only(file), connection
        connection.text_factory = lambda raw: raw.decode(errors="replace")
        self._tracked: set[tuple[str, int]] = set()
        self._advance: Callable[[], None] = lambda: None
        self._columns: dict[str, set[str]] = {}
        for table, column in connection.execute(
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
        ):
            self._columns.setdefault(table, set()).add(column)

    def has(self, table: str, *columns: str) -> bool:
        return table in self._columns and self._columns[table].issuperset(columns)

    def rows(self, table: str, *columns: str) -> list[Any]:
        """A small table's rows; none if it lacks any of the columns."""
        if not self.has(table, *columns):
            return []
        return self._connection.execute(f"SELECT {', '.join(columns)} FROM {table}").fetchall()

    def column(self, table: str, *choices: str) -> str:
        """The first of these columns that this version has, or NULL."""
        return next((column for column in choices if self.has(table, column)), "NULL")

    def track(self, tables: Sequence[str], advance: Advance) -> None:
        """Tells `advance` what share of these tables has been read, as they are."""
        self._tracked = {
            (table, first) for table in tables if self.has(table) for first in self._slices(table)
        }
        total = max(len(self._tracked), 1)
        self._advance = lambda: advance(1 - len(self._tracked) / total)

    def integers(self, table: str, where: str = "1", **expressions: str) -> Iterator[Table]:
        """Integer columns, with -1 for NULL, a slice at a time. The first slice has no rows."""
        yield Table(**{name: np.empty(0, np.int64) for name in expressions})
        for part in self.select(table, list(expressions.values()), where):
            columns = (column.cast(pa.int64()).fill_null(MISSING).to_numpy() for column in part.columns)
            yield Table(**dict(zip(expressions, columns, strict=True)))

    def select(self, table: str, expressions: list[str], where: str) -> Iterator[pa.Table]:
        """Reads a few slices ahead, side by side, since the driver runs without the GIL."""
        if not self.has(table):
            return
        slices, threads = self._slices(table), min(cores(), _MOST_THREADS)
        select = f"SELECT {', '.join(expressions)} FROM {table} WHERE {where} AND rowid BETWEEN"
        statements = (f"{select} {first} AND {min(first + slices.step, slices.stop) - 1}" for first in slices)
        with ThreadPoolExecutor(threads) as pool:
            started = (pool.submit(self._arrow, statement) for statement in statements)
            ahead = deque(islice(started, 2 * threads))
            for first in slices:
                ahead.extend(islice(started, 1))
                if len(part := ahead.popleft().result()):
                    yield part
                self._tracked.discard((table, first))
                self._advance()

    def _slices(self, table: str) -> range:
        ends = (f"(SELECT coalesce({end}(rowid), 0) FROM {table})" for end in ("min", "max"))
        first, last = self._connection.execute(f"SELECT {', '.join(ends)}").fetchone()
        return range(first, last + 1, max(_SLICE_ROWS, (last - first) // 1000))

    def _arrow(self, select: str) -> pa.Table:
        with (
            adbc_driver_sqlite.connect(self._uri) as database,
            adbc_driver_manager.AdbcConnection(database) as connection,
            adbc_driver_manager.AdbcStatement(connection) as statement,
        ):
            # The driver takes its types from the first batch, so a slice is one batch.
            statement.set_options(**{adbc_driver_sqlite.StatementOptions.BATCH_ROWS.value: str(_SLICE_ROWS)})
            statement.set_sql_query(select)
            stream, _ = statement.execute_query()
            return pa.RecordBatchReader.from_stream(stream).read_all()


def factorise(values: Array) -> tuple[list[int], Array]:
    """The distinct values, and each one's place among them. Hashing beats `np.unique`'s sort here."""
    if len(values) and values[0] == values[-1] and (values == values[0]).all():
        return [int(values[0])], np.zeros(len(values), np.int32)
    encoded = pa.array(values).dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy(zero_copy_only=False, writable=True)


@contextmanager
def open_database(path: Path, kind: Kind, advance: Advance) -> Iterator[Database]:
    with ExitStack() as stack:
        file = _unpacked(path, kind, advance, stack)
        if kind == "nsys-rep":
            file = _exported(path, file, _scratch(path, stack) / "export.sqlite")
        before = _state(file)
        _check_whole(path, file)
        try:
            with closing(sqlite3.connect(_read_only(file), uri=True)) as connection:
                database = Database(file, connection)
                if not database.has("StringIds", "id", "value"):
                    raise ForeignFileError(path, "this SQLite database is not an Nsight Systems export")
                yield database
        except _DAMAGE as error:
            if _state(file) == before:
                said = str(error).partition("\n")[0]
                raise InputError(path, f"the database is damaged ({said})", _EXPORT_AGAIN) from None
        if _state(file) != before:
            raise _unfinished(path, "it changed while it was read")


def _state(file: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        return (stat := file.stat()).st_size, stat.st_mtime_ns
    return None


def _unfinished(path: Path, sign: str) -> InputError:
    """An export fills one table after another, so a part of one is no part of the run."""
    next_step = "Wait for the export to finish, or export it again."
    return InputError(path, f"the database is still being written ({sign})", next_step)


def _read_only(file: Path) -> str:
    # `immutable` stops SQLite from making lock and journal files beside the input.
    return f"{file.resolve().as_uri()}?mode=ro&immutable=1"


def _scratch(path: Path, stack: ExitStack) -> Path:
    try:
        return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="horus-rules-")))
    except OSError as error:
        next_step = "Set TMPDIR to a folder that you can write to."
        raise InputError(path, f"cannot be unpacked ({error.strerror})", next_step) from None


def _unpacked(path: Path, kind: Kind, advance: Advance, stack: ExitStack) -> Path:
    with open_content(path, advance) as content:
        if not content.compressed:
            return path
        scratch = _scratch(path, stack) / f"trace.{kind}"
        with scratch.open("wb") as unpacked:
            while block := content.read(2**22):
                unpacked.write(block)
    return scratch


def _exported(path: Path, report: Path, output: Path) -> Path:
    nsys = shutil.which("nsys")
    if not nsys:
        raise InputError(
            path,
            "reading a .nsys-rep needs `nsys`, which is not on the PATH",
            "Add it, or run `nsys export --type sqlite` where it is installed and check the .sqlite.",
        )
    # Under a name of ours, since `nsys` goes by the suffix and would read a leading dash as an option.
    link = output.with_name("report.nsys-rep")
    link.symlink_to(report.resolve())
    command = [nsys, "export", "--type", "sqlite", "--output", str(output), str(link)]
    try:
        export = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    except OSError as error:
        raise InputError(
            path, f"`nsys` would not start ({error.strerror})", "Reinstall Nsight Systems."
        ) from None
    if export.returncode or not output.exists():
        said = (export.stderr.strip() or export.stdout.strip() or "no message").splitlines()[-1]
        next_step = "Use an `nsys` at least as new as the one that recorded it, or copy the report again."
        raise InputError(
            path, f"`nsys export` failed ({said.replace(str(link), path.name).rstrip('.')})", next_step
        )
    return output


def _check_whole(path: Path, file: Path) -> None:
    for suffix in ("-wal", "-journal"):
        beside = file.with_name(file.name + suffix)
        if beside.is_file() and beside.stat().st_size:
            raise _unfinished(path, f"{beside.name} is beside it")
    with file.open("rb") as database:
        header = database.read(100)
    if header[18:19] != _WRITE_AHEAD and _is_locked(file):
        raise _unfinished(path, "another program has locked it")
    page_size = int.from_bytes(header[16:18])
    expected = (65536 if page_size == 1 else page_size) * int.from_bytes(header[28:32])
    size = file.stat().st_size
    if size < max(expected, 512):
        raise InputError(path, f"the database is cut short at {size:,} bytes", COPY_AGAIN)


def _is_locked(file: Path) -> bool:
    try:
        with closing(
            sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", timeout=0, uri=True)
        ) as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False
