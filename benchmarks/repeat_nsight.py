"""Makes a large Nsight SQLite file by repeating a real capture along the time axis."""

import gzip
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from math import ceil
from pathlib import Path

KERNELS = 1_070_000
STEADY_STEPS = 14  # the capture's 15 decode steps, less the slower first one
KERNEL = "CUPTI_ACTIVITY_KIND_KERNEL"
RUNTIME = "CUPTI_ACTIVITY_KIND_RUNTIME"
HOST_SAMPLING = ("COMPOSITE_EVENTS", "OSRT_", "SAMPLING_", "SCHED_EVENTS")
ACTIVITY = ("CUPTI_ACTIVITY_KIND_", "NVTX_EVENTS")
DEVICE_TO_HOST = 2
VARIANTS = 100  # of each kernel, as when its tile size follows the batch


def whole_capture(source: Path, target: Path, kernels: int = KERNELS) -> int:
    """Repeats everything, model loading included. Returns the number of kernels."""
    return _build(source, target, kernels, _capture_length)


def steady_decode(source: Path, target: Path, kernels: int = KERNELS) -> int:
    """Repeats only steady decode steps, so that all of the file is serving. Returns the number of kernels."""
    return _build(source, target, kernels, _trim_to_steady_decode)


def varied_decode(source: Path, target: Path, kernels: int = KERNELS) -> int:
    """As `steady_decode`, with made-up names: each repeat runs the next variant of every kernel."""
    return _build(source, target, kernels, _trim_to_steady_decode, VARIANTS)


def _build(
    source: Path,
    target: Path,
    kernels: int,
    choose_period: Callable[[sqlite3.Connection], int],
    variants: int = 1,
) -> int:
    with gzip.open(source) as packed, target.open("wb") as plain:
        shutil.copyfileobj(packed, plain)
    with closing(sqlite3.connect(target, isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        for table in _tables(database, HOST_SAMPLING):
            database.execute(f"DELETE FROM {table}")
        period = choose_period(database)
        database.execute("VACUUM")
        originals = _number(database, f"SELECT count(*) FROM {KERNEL}")
        _repeat(database, period, ceil(kernels / originals))
        if variants > 1:
            _vary_names(database, originals, variants)
        return _number(database, f"SELECT count(*) FROM {KERNEL}")


def _capture_length(database: sqlite3.Connection) -> int:
    return _number(database, "SELECT duration FROM ANALYSIS_DETAILS")


def _trim_to_steady_decode(database: sqlite3.Connection) -> int:
    """Cuts where the GPU is drained: after the wait that follows a step's last copy to the host."""
    samplers = database.execute(
        f"SELECT correlationId FROM {KERNEL} JOIN StringIds ON id = demangledName"
        " WHERE value LIKE '%ArgMaxOps%' ORDER BY start"
    ).fetchall()
    last_copy = f"SELECT max(correlationId) FROM CUPTI_ACTIVITY_KIND_MEMCPY WHERE copyKind = {DEVICE_TO_HOST}"
    next_call_end = f"SELECT min(end) FROM {RUNTIME} WHERE correlationId > "
    start = _number(
        database, f"{next_call_end} ({last_copy} AND correlationId < {samplers[-STEADY_STEPS][0]})"
    )
    end = _number(database, f"{next_call_end} ({last_copy})")
    calls = f"SELECT correlationId FROM {RUNTIME} WHERE start >= {start} AND start < {end}"
    for table in _tables(database, (*ACTIVITY, "PROFILER_OVERHEAD")):
        timed = "start" in _columns(database, table)
        keep = f"start >= {start} AND start < {end}" if timed else f"correlationId IN ({calls})"
        database.execute(f"DELETE FROM {table} WHERE NOT ({keep})")
    return end - start


def _repeat(database: sqlite3.Connection, period: int, copies: int) -> None:
    ids = _number(database, f"SELECT max(correlationId) + 1 FROM {RUNTIME}")
    shifts = {"start": period, "end": period, "correlationId": ids}
    for table in _tables(database, ACTIVITY):
        columns = _columns(database, table)
        shifted = ", ".join(
            f"{name} + :copy * {shifts[name]}" if name in shifts else name for name in columns
        )
        originals = _number(database, f"SELECT coalesce(max(rowid), 0) FROM {table}")
        database.executemany(
            f"INSERT INTO {table} SELECT {shifted} FROM {table} WHERE rowid <= {originals}",
            ({"copy": copy} for copy in range(1, copies)),
        )
    added = (copies - 1) * period
    database.execute(
        f"UPDATE ANALYSIS_DETAILS SET duration = duration + {added}, stopTime = stopTime + {added}"
    )


def _vary_names(database: sqlite3.Connection, originals: int, variants: int) -> None:
    strings = _number(database, "SELECT max(id) + 1 FROM StringIds")
    names = f"SELECT demangledName FROM {KERNEL} UNION SELECT shortName FROM {KERNEL}"
    database.executemany(
        "INSERT INTO StringIds VALUES (?, ?)",
        (
            (number + variant * strings, f"{name}_v{variant}")
            for number, name in database.execute(f"SELECT * FROM StringIds WHERE id IN ({names})").fetchall()
            for variant in range(1, variants)
        ),
    )
    shift = f"(rowid - 1) / {originals} % {variants} * {strings}"
    database.execute(
        f"UPDATE {KERNEL} SET demangledName = demangledName + {shift}, shortName = shortName + {shift}"
    )


def _tables(database: sqlite3.Connection, prefixes: tuple[str, ...]) -> list[str]:
    names = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    return [name for (name,) in names if name.startswith(prefixes)]


def _columns(database: sqlite3.Connection, table: str) -> list[str]:
    return [name for (name,) in database.execute("SELECT name FROM pragma_table_info(?)", (table,))]


def _number(database: sqlite3.Connection, query: str) -> int:
    return int(database.execute(query).fetchone()[0])
