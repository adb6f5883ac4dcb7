"""Read-only access to an Nsight Systems export, whose tables and columns vary with its version."""

import shutil
import sqlite3
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import adbc_driver_manager
import adbc_driver_sqlite
import numpy as np
import pyarrow as pa

from horus_rules.errors import ForeignFileError, InputError
from horus_rules.graph.table import MISSING, Table
from horus_rules.ingest.files import COPY_AGAIN, Advance, Kind, open_content

_EXPORT_AGAIN = "Copy it again, or export it again with `nsys export --type sqlite`."


class Database:
    def __init__(self, file: Path, connection: sqlite3.Connection) -> None:
        self._uri, self._connection = _read_only(file), connection
        connection.text_factory = lambda raw: raw.decode(errors="replace")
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

    def arrow(self, select: str) -> pa.Table:
        """Runs on a connection of its own and without the GIL, so that tables load side by side."""
        with (
            adbc_driver_sqlite.connect(self._uri) as database,
            adbc_driver_manager.AdbcConnection(database) as connection,
            adbc_driver_manager.AdbcStatement(connection) as statement,
        ):
            statement.set_options(**{adbc_driver_sqlite.StatementOptions.BATCH_ROWS.value: "65536"})
            statement.set_sql_query(select)
            stream, _ = statement.execute_query()
            return pa.RecordBatchReader.from_stream(stream).read_all()

    def integers(self, table: str, where: str = "1", **expressions: str) -> Table:
        """Integer columns, with -1 for NULL."""
        if not self.has(table):
            return Table(**{name: np.empty(0, np.int64) for name in expressions})
        found = self.arrow(f"SELECT {', '.join(expressions.values())} FROM {table} WHERE {where}")
        columns = (column.cast(pa.int64()).fill_null(MISSING).to_numpy() for column in found.columns)
        return Table(**dict(zip(expressions, columns, strict=True)))

    def column(self, table: str, *choices: str) -> str:
        """The first of these columns that this version has, or NULL."""
        return next((column for column in choices if self.has(table, column)), "NULL")


@contextmanager
def open_database(path: Path, kind: Kind, advance: Advance) -> Iterator[Database]:
    with tempfile.TemporaryDirectory(prefix="horus-rules-") as folder:
        file = _unpacked(path, Path(folder) / f"trace.{kind}", advance)
        if kind == "nsys-rep":
            file = _exported(path, file, Path(folder) / "export.sqlite")
        _check_whole(path, file)
        try:
            with closing(sqlite3.connect(_read_only(file), uri=True)) as connection:
                database = Database(file, connection)
                if not database.has("StringIds", "id", "value"):
                    raise ForeignFileError(path, "this SQLite database is not an Nsight Systems export")
                yield database
        except (sqlite3.Error, adbc_driver_manager.Error, pa.ArrowException, OSError) as error:
            raise InputError(
                path, f"the database is damaged ({str(error).splitlines()[0]})", _EXPORT_AGAIN
            ) from None


def _read_only(file: Path) -> str:
    # `immutable` stops SQLite from making lock and journal files beside the input.
    return f"{file.resolve().as_uri()}?mode=ro&immutable=1"


def _unpacked(path: Path, scratch: Path, advance: Advance) -> Path:
    with open_content(path, advance) as content:
        if not content.compressed:
            return path
        with scratch.open("wb") as unpacked:
            shutil.copyfileobj(content, unpacked, 2**22)
    return scratch


def _exported(path: Path, report: Path, output: Path) -> Path:
    nsys = shutil.which("nsys")
    if not nsys:
        raise InputError(
            path,
            "reading a .nsys-rep needs `nsys`, which is not on the PATH",
            "Add it, or run `nsys export --type sqlite` on the report where it is installed and check the .sqlite.",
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
            next_step = "Wait for the export to finish, or export it again."
            raise InputError(
                path, f"the database is still being written ({beside.name} is beside it)", next_step
            )
    with file.open("rb") as database:
        header = database.read(100)
    page_size = int.from_bytes(header[16:18])
    expected = (65536 if page_size == 1 else page_size) * int.from_bytes(header[28:32])
    size = file.stat().st_size
    if size < max(expected, 512):
        raise InputError(path, f"the database is cut short at {size:,} bytes", COPY_AGAIN)
