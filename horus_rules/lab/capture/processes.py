"""Starts processes, follows all that they start in turn, and ends those and no others."""

import asyncio
import json
import os
import secrets
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from horus_rules.errors import HorusError
from horus_rules.lab.capture.causes import how_it_ended

_MARK = "HORUS_CAPTURE_ID"
_LOOK_EVERY_S = 0.5


class Family:
    """A process is ours by its parent, its session, or a mark in its environment.

    No one of them is enough: a daemon leaves its parent and its session, and both engines overwrite the
    environment that the system shows when they retitle a process.
    """

    def __init__(self, record: Path | None = None) -> None:
        """A `record` is kept up to date, for `end_those_left_in` should we be killed."""
        self._mark, self._record = secrets.token_hex(8), record
        self._children: list[subprocess.Popen[bytes]] = []
        self._members: set[psutil.Process] = set()  # equal by pid and start time, so a reused pid is not one
        self._seen = self._older = set(psutil.pids())
        self._lock, self._ended = threading.RLock(), threading.Event()
        self._write_record()
        threading.Thread(target=self._follow, daemon=True).start()

    @classmethod
    def end_those_left_in(cls, record: Path) -> int:
        """Returns how many were still running."""
        family = cls()
        with family._lock, suppress(OSError, ValueError):
            family._mark, members = json.loads(record.read_text())
            for pid, created in members:
                with suppress(psutil.Error):
                    # The system's idea of when it booted, which start times count from, wanders a little.
                    if abs((process := psutil.Process(pid)).create_time() - created) < 2:
                        family._members.add(process)
            family._seen = set()
        left = len(family.members())
        family.end()
        return left

    def start(
        self, command: Sequence[str], environment: Mapping[str, str], log: Path, directory: Path | None = None
    ) -> subprocess.Popen[bytes]:
        try:
            with self._lock, log.open("ab") as output:
                child = subprocess.Popen(
                    command,
                    cwd=directory,
                    env={**environment, _MARK: self._mark},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
                self._children.append(child)
                self._members.add(psutil.Process(child.pid))
                self._write_record()
        except OSError as error:
            raise HorusError(
                f"`{command[0]}` would not start ({error.strerror}). Check its name, and the PATH."
            ) from None
        return child

    async def run(
        self, command: Sequence[str], environment: Mapping[str, str], log: Path, timeout: float
    ) -> str:
        """Runs a command to its end. Returns what went wrong, or nothing."""
        log.unlink(missing_ok=True)
        child, deadline = self.start(command, environment, log), time.monotonic() + timeout
        while child.poll() is None and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        if child.returncode == 0:
            return ""
        problem = how_it_ended(child.returncode) if child.returncode else f"took more than {timeout:g} s"
        child.kill()
        said = log.read_text(errors="replace").strip().splitlines()
        return f"{problem} ({said[-1].strip()})" if said else problem

    def members(self) -> list[psutil.Process]:
        """Those that are alive, oldest first."""
        with self._lock:
            self._adopt()
            return sorted(filter(_is_alive, self._members), key=lambda p: (p.create_time(), p.pid))

    def end(self, hurried: Callable[[], bool] = lambda: False, patience: float = 15) -> None:
        """Asks first, which lets an engine free its shared memory."""
        self._ended.set()
        with self._lock:
            self._seen = self._older  # look again: one that was seen amid an `exec` showed no environment
        for process in self.members():
            with suppress(psutil.Error):
                process.terminate()
        deadline = time.monotonic() + patience
        while (left := self.members()) and time.monotonic() < deadline + 10:
            for process in left if hurried() or time.monotonic() > deadline else ():
                with suppress(psutil.Error):
                    process.kill()
            time.sleep(0.02)
        for child in self._children:
            child.poll()

    def _follow(self) -> None:
        while not self._ended.wait(_LOOK_EVERY_S):
            self.members()

    def _adopt(self) -> None:
        pids, new = set(psutil.pids()), []
        for pid in pids - self._seen:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                new.append((process.create_time(), pid, process))
        self._seen = pids
        for *_, process in sorted(new):  # parents first
            with suppress(psutil.Error, OSError):
                if self._is_ours(process):
                    self._members.add(process)
                    self._write_record()

    def _write_record(self) -> None:
        if self._record:
            members = [(process.pid, process.create_time()) for process in self._members]
            partial = self._record.with_suffix(".partial")
            partial.write_text(json.dumps([self._mark, members]))
            partial.replace(self._record)

    def _is_ours(self, process: psutil.Process) -> bool:
        living = {member.pid for member in self._members if member.is_running()}
        session = os.getsid(process.pid)
        # The system gives no new process the number of a session that still has a member.
        orphaned = not psutil.pid_exists(session) and any(child.pid == session for child in self._children)
        related = orphaned or session in living or process.ppid() in living
        return related or process.environ().get(_MARK) == self._mark


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def listening(processes: Sequence[psutil.Process]) -> dict[tuple[str, int], str]:
    """The name of the process at each host and port."""
    found: dict[tuple[str, int], str] = {}
    for process in processes:
        with suppress(psutil.Error):
            sockets = process.net_connections("tcp")
            found |= {
                (s.laddr.ip, s.laddr.port): process.name() for s in sockets if s.status == psutil.CONN_LISTEN
            }
    return found


def serving(port: int) -> list[psutil.Process]:
    """The user's own process that listens on a port of this machine, and its descendants."""
    with suppress(psutil.Error):
        for s in psutil.net_connections("tcp"):
            if s.status == psutil.CONN_LISTEN and s.pid and s.laddr and s.laddr.port == port:
                process = psutil.Process(s.pid)
                if process.uids().real == os.getuid():
                    return [process, *process.children(recursive=True)]
    return []
