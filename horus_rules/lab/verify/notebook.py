"""The notebook: one SQLite file with every experiment, run, log and raw timing. See docs/notebook.md."""

import gzip
import json
import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError
from sqlite_utils import Database, Migrations

from horus_rules.errors import InputError
from horus_rules.lab.stored import Record
from horus_rules.lab.verify.records import Design, Run
from horus_rules.lab.verify.verdict import Verdict

APPLICATION_ID, VERSION = 0x486F7275, 1
# `started` is running, if a process still has it, and else was interrupted.
State = Literal["queued", "started", "cancelled", "finished"]

migrations = Migrations("horus-notebook")


@migrations()
def version_1(db: Database) -> None:
    text = dict.fromkeys(("key", "pilot", "state", "stopped", "request", "design", "verdict"), str)
    db.table("experiments").create({"id": int, "created": float, "queued": float, **text}, pk="id")
    db.table("runs").create(
        {"experiment": int, "number": int, "run": str},
        pk=("experiment", "number"),
        foreign_keys=[("experiment", "experiments", "id")],
    )
    db.table("files").create(
        {"experiment": int, "run": int, "name": str, "gzip": bytes}, pk=("experiment", "run", "name")
    )
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute("PRAGMA user_version = 1")


class Entry(Record):
    """One experiment."""

    id: int
    key: str
    created: float
    queued: float | None
    pilot: str
    state: State
    stopped: str | None  # why it ended short of a result, where that was not the candidate's doing
    request: dict[str, Any]  # the candidate, as a pilot file would give it
    design: Design
    verdict: Verdict


class Notebook:
    """Each call is one transaction on a connection of its own, so any thread or process may make it."""

    def __init__(self, path: Path, create: bool = False) -> None:
        self.path = path
        if not (create or path.is_file()):
            raise InputError(path, "there is no such notebook", "`horus-rules verify` writes one.")
        with self._open() as db:
            found, version = (
                db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
            )
            if found != APPLICATION_ID and (db.table_names() or not create):
                raise InputError(path, "this database is not a notebook of ours", "Name another file.")
            if version > VERSION:
                cause = f"this notebook has version {version}, and this release reads up to {VERSION}"
                raise InputError(path, cause, "Upgrade horus-rules.")
        if version < VERSION:
            with self._open(to_write=True) as db:
                migrations.apply(db)

    def entries(self) -> list[Entry]:
        """Oldest first."""
        return self._entries("1")

    def entry(self, number: int) -> Entry:
        if found := self._entries("id = ?", number):
            return found[0]
        raise InputError(
            self.path, f"it has no experiment {number}", "`horus-rules notebook list` names them."
        )

    def state(self, experiment: int) -> State:
        with self._open() as db:
            state: State = db.table("experiments").get(experiment)["state"]
            return state

    def latest(self, key: str) -> Entry | None:
        return next(reversed(self._entries("key = ?", key)), None)

    def take_from_queue(self, among: Collection[int] = ()) -> Entry | None:
        """Marks as started the one that has waited longest, unless it was cancelled just now."""
        queued = [entry for entry in self._entries("state = 'queued'") if not among or entry.id in among]
        for entry in sorted(queued, key=lambda each: each.queued or 0):
            with self._open(to_write=True) as db:
                taking = "UPDATE experiments SET state = 'started' WHERE id = ? AND state = 'queued'"
                if db.execute(taking, [entry.id]).rowcount:
                    return entry
        return None

    def runs(self, experiment: int) -> list[Run]:
        with self._open() as db:
            rows = db.table("runs").rows_where("experiment = ?", [experiment], order_by="number")
            return [Run.model_validate_json(row["run"]) for row in rows]

    def files(self, experiment: int, run: int) -> dict[str, bytes]:
        """A run's `server.log`, and a `client-N.jsonl` for each level of load."""
        with self._open() as db:
            rows = db.table("files").rows_where(
                "experiment = ? and run = ?", [experiment, run], order_by="name"
            )
            return {row["name"]: gzip.decompress(row["gzip"]) for row in rows}

    def add(self, **fields: Any) -> int:
        with self._open(to_write=True) as db:
            return db.table("experiments").insert(_cells({"created": time.time(), **fields})).last_rowid or 0

    def update(self, experiment: int, **fields: Any) -> None:
        with self._open(to_write=True) as db:
            db.table("experiments").update(experiment, _cells(fields))

    def save(self, experiment: int, run: Run, files: Mapping[str, bytes] = {}) -> None:
        """All of it or none."""
        with self._open(to_write=True) as db:
            row = {"experiment": experiment, "number": run.number, "run": run.model_dump_json()}
            db.table("runs").insert(row, replace=True)
            for name, content in files.items():
                file = {
                    "experiment": experiment,
                    "run": run.number,
                    "name": name,
                    "gzip": gzip.compress(content),
                }
                db.table("files").insert(file, replace=True)

    def _entries(self, where: str, *values: object) -> list[Entry]:
        with self._open() as db:
            return [
                Entry.model_validate(
                    row | {name: json.loads(row[name]) for name in ("request", "design", "verdict")}
                )
                for row in db.table("experiments").rows_where(where, values, order_by="id")
            ]

    @contextmanager
    def _open(self, to_write: bool = False) -> Iterator[Database]:
        try:
            with closing(sqlite3.connect(self.path, timeout=30)) as connection:
                db = Database(connection, execute_plugins=False)
                with connection:
                    # SQLite waits for another writer only if the lock is asked for before anything is read.
                    connection.execute("BEGIN IMMEDIATE" if to_write else "BEGIN")
                    yield db
        except sqlite3.OperationalError as error:
            step = "Check that its folder can be written to and has room. What it held is whole."
            raise InputError(self.path, f"the notebook cannot be used ({error})", step) from None
        except (sqlite3.DatabaseError, ValidationError, json.JSONDecodeError, gzip.BadGzipFile) as error:
            cause = f"this is not a notebook, or it is damaged ({str(error).splitlines()[0]})"
            raise InputError(self.path, cause, "Restore it from a copy, or name another file.") from None


def _cells(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value.model_dump_json() if isinstance(value, Record) else value
        for name, value in fields.items()
    }
