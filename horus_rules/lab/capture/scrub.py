"""Copies what a server or a profiler wrote into the capture, without its secrets."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, cast

from isal import igzip

from horus_rules.ingest.files import SQLITE_MAGIC, Content, open_content
from horus_rules.masking import MASK, Masker

_CHUNK = 2**22
_TRACE_EVENTS = b'"traceEvents"'
# Nsight joins a process's variables with NULs, and the machine's with semicolons.
_ENVIRONMENT = re.compile(r"[A-Za-z_]\w*=[^\0]*\0[A-Za-z_]\w*=")
_ARGUMENT = re.compile(r"(.*:ARGUMENT_)(\d+)")


def copy_masked(source: Path, target: Path, masker: Masker) -> None:
    """Raises `InputError` or `sqlite3.Error` on a damaged file, and then leaves nothing at `target`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with open_content(source) as content:
        is_database = content.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC
    try:
        with open_content(source) as content, _create(target, content.compressed) as output:
            output.writelines(
                _scrubbed_database(content, masker) if is_database else _masked(content, masker)
            )
    except BaseException:
        target.unlink(missing_ok=True)
        raise


def _create(path: Path, compressed: bool) -> IO[bytes]:
    return cast("IO[bytes]", igzip.open(path, "wb")) if compressed else path.open("wb")  # type: ignore[no-untyped-call]


def _masked(content: Content, masker: Masker) -> Iterator[bytes]:
    chunks = _whole_lines(content)
    for chunk in chunks:
        text, events, rest = chunk.partition(_TRACE_EVENTS)
        yield masker.text(text.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        if events:
            # A trace's metadata comes before its events, which are too many to search by pattern.
            yield _without_literals(events + rest, masker)
            yield from (_without_literals(chunk, masker) for chunk in chunks)


def _without_literals(data: bytes, masker: Masker) -> bytes:
    for secret in masker.literals:
        if not secret.isdecimal():  # it could be part of a time
            data = data.replace(secret.encode(errors="surrogateescape"), MASK.encode())
    return data


def _whole_lines(content: Content) -> Iterator[bytes]:
    pending = b""
    while data := content.read(_CHUNK):
        lines, newline, pending = (pending + data).rpartition(b"\n")
        yield lines + newline
    yield pending


def _scrubbed_database(content: Content, masker: Masker) -> Iterator[bytes]:
    with TemporaryDirectory(prefix="horus-") as scratch:
        copy = Path(scratch, "trace.sqlite")
        with copy.open("wb") as file:
            file.writelines(iter(lambda: content.read(_CHUNK), b""))
        _scrub_nsight(copy, masker)
        with copy.open("rb") as scrubbed:
            yield from iter(lambda: scrubbed.read(_CHUNK), b"")


def _scrub_nsight(path: Path, masker: Masker) -> None:
    """Drops the environments and the copies of the server's output, and masks the rest of the text."""

    def scrubbed(raw: bytes | None) -> str | None:
        text = None if raw is None else raw.decode(errors="replace")
        return text and ("" if _ENVIRONMENT.match(text) else masker.text(text))

    with closing(sqlite3.connect(path)) as database:
        database.text_factory = lambda raw: raw.decode(errors="replace")
        database.create_function("scrubbed", 1, scrubbed)
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        for table in tables & {"ProcessStreams", "ANALYSIS_FILE"}:
            database.execute(f"UPDATE StringIds SET value = '' WHERE id IN (SELECT contentId FROM {table})")
        if "TARGET_INFO_SYSTEM_ENV" in tables:
            database.execute("DELETE FROM TARGET_INFO_SYSTEM_ENV WHERE name LIKE '%Environment%'")
        if "META_DATA_CAPTURE" in tables:
            database.execute("DELETE FROM META_DATA_CAPTURE WHERE name LIKE '%ENVIRONMENT_VARIABLE%'")
            _mask_arguments(database, masker)
        texts = dict.fromkeys(("StringIds", "TARGET_INFO_SYSTEM_ENV", "META_DATA_CAPTURE"), "value")
        for table, column in (texts | {"DIAGNOSTIC_EVENT": "text", "PROCESSES": "name"}).items():
            if table in tables:
                database.execute(f"UPDATE {table} SET {column} = scrubbed(CAST({column} AS BLOB))")
        database.commit()
        database.execute("VACUUM")  # or the old text stays in free pages


def _mask_arguments(database: sqlite3.Connection, masker: Masker) -> None:
    """Each argument has a row of its own, so only the row before says that one is a key."""
    rows = database.execute("SELECT rowid, name, value FROM META_DATA_CAPTURE").fetchall()
    found = ((_ARGUMENT.fullmatch(name), row, value) for row, name, value in rows)
    arguments = sorted((match[1], int(match[2]), row, str(value)) for match, row, value in found if match)
    masked = masker.command([value for *_, value in arguments])
    updates = [(value, row) for value, (_, _, row, _) in zip(masked, arguments, strict=True)]
    database.executemany("UPDATE META_DATA_CAPTURE SET value = ? WHERE rowid = ?", updates)
