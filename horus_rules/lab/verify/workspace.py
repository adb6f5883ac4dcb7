"""The private folder beside a notebook: its lock, the progress, and the files of running servers."""

import fcntl
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from pydantic import Field

from horus_rules.errors import InputError
from horus_rules.lab.stored import Record
from horus_rules.lab.verify.notebook import Notebook
from horus_rules.lab.verify.scratch import Scratch, scratch_name
from horus_rules.masking import Masker


class InUseError(InputError):
    """Another process holds the notebook."""


class Live(Record):
    """What a running `verify` is doing."""

    experiment: int
    name: str
    stage: str
    stage_done: float = 0  # from 0 to 1
    run: int = 0  # none yet
    waiting: list[int] = Field(default_factory=list)  # the same command's later experiments
    runs_made: int = 0  # this and the next two count those too
    runs_left: int = 0  # at most
    seconds_left: float | None = None  # at most; an estimate from the runs so far
    host: str = Field(default_factory=socket.gethostname)
    pid: int = Field(default_factory=os.getpid)
    beside: list["Live"] = Field(default_factory=list)  # the experiments that other nodes run meanwhile

    @property
    def each(self) -> list["Live"]:
        return [self, *self.beside]

    def of(self, experiment: int) -> "Live | None":
        return next((each for each in self.each if each.experiment == experiment), None)


class Workspace:
    def __init__(self, notebook: Path) -> None:
        self._notebook = notebook
        real = notebook.resolve()
        self._folder = real.with_name(f".{real.name}.work")
        self.scratch = Scratch(self._folder)
        self._running: dict[int, Live] = {}
        self._publishing = threading.Lock()

    @contextmanager
    def held(self, wait: bool = False) -> Iterator[None]:
        """The system drops the lock when we end, however that is."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        with (self._folder / "lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                who = f" (process {live.pid} on {live.host})" if (live := self.live()) else ""
                step = "Wait for it, add --detach to queue behind it, or name another notebook."
                raise InUseError(
                    self._notebook, f"another `verify` is using this notebook{who}", step
                ) from None
            try:
                yield
            finally:
                (self._folder / "live.json").unlink(missing_ok=True)

    @property
    def worker_log(self) -> Path:
        """For a detached process, which has no terminal."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        return self._folder / "worker.log"

    def publish(self, live: Live) -> Live:
        """Returns it together with the others that are running."""
        with self._publishing:
            self._running[live.experiment] = live
            first, *others = self._running.values()
            whole = first.model_copy(update={"beside": others})
            with suppress(OSError):  # a full disk is told when a run is saved
                (self._folder / "live.partial").write_text(whole.model_dump_json())
                (self._folder / "live.partial").replace(self._folder / "live.json")
        return whole

    def withdraw(self, experiment: int) -> None:
        with self._publishing:
            self._running.pop(experiment, None)

    def live(self) -> Live | None:
        """None if no `verify` is at work, or its process is gone."""
        path = self._folder / "live.json"
        with suppress(OSError, ValueError, psutil.Error):
            live, written = Live.model_validate_json(path.read_text()), path.stat().st_mtime
            if live.host != socket.gethostname():
                return live
            process = psutil.Process(live.pid)
            if process.status() != psutil.STATUS_ZOMBIE and process.create_time() < written + 2:
                return live
        return None

    def clear_up(self, notebook: Notebook, masker: Masker) -> int:
        """After a `verify` that was killed. Returns the number of its processes that had to be ended."""
        ended = self.scratch.end_those_left()
        for entry in notebook.entries():
            for run in notebook.runs(entry.id) if entry.state != "finished" else ():
                if run.status == "running":
                    log = {
                        "server.log": self.scratch.log(scratch_name(entry.id, run.number), masker).encode()
                    }
                    notebook.save(entry.id, run.model_copy(update={"status": "interrupted"}), log)
        for name in self.scratch.names():
            self.scratch.remove(name)
        return ended
