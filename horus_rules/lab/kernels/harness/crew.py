"""Worker processes, one for each rank, that are asked in lines of JSON and ended when they hang."""

import json
import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from .records import Fault, Unavailable

_START_SECONDS = 600  # importing torch from a cold network disk
_LONGEST_REPLY = 1 << 24


class Crew:
    """Starts on first use, and afresh after a fault: a failed kernel can leave CUDA unusable."""

    def __init__(
        self,
        command: Sequence[str],
        ranks: int,
        patience: float,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._command, self._ranks, self.patience, self._environment = command, ranks, patience, environment
        self._workers: list[_Worker] = []
        self._meeting: tempfile.TemporaryDirectory[str] | None = None

    def ask(self, action: str, **arguments: Any) -> list[Any]:
        """Each rank's answer."""
        if not self._workers:
            self._start()
        try:
            for worker in self._workers:
                worker.send({"action": action, "arguments": arguments})
            return self._answers(self.patience)
        except Fault as fault:
            if fault.reason not in ("unsupported", "fails_to_compile"):
                self.close()
            raise

    def close(self) -> None:
        while self._workers:
            self._workers.pop().end()
        if self._meeting:
            self._meeting.cleanup()

    def _start(self) -> None:
        self._meeting = tempfile.TemporaryDirectory(prefix="horus-ranks-")
        try:
            for rank in range(self._ranks):
                place = [str(rank), str(self._ranks), self._meeting.name]
                self._workers.append(_Worker([*self._command, *place], self._environment))
            self._answers(_START_SECONDS)
        except (OSError, Fault) as error:
            self.close()
            raise Unavailable(getattr(error, "strerror", None) or str(error)) from None

    def _answers(self, seconds: float) -> list[Any]:
        deadline, replies = time.monotonic() + seconds, dict[_Worker, dict[str, Any]]()
        while waiting := [worker for worker in self._workers if worker not in replies]:
            ready = select.select(waiting, [], [], max(deadline - time.monotonic(), 0))[0]
            if not ready:
                raise Fault("hangs", f"it gave no answer in {seconds:g} s")
            replies |= {worker: reply for worker in ready if (reply := worker.receive())}
            # The other ranks may be waiting for this one for ever. A refusal is the same on all of them.
            if any(reply.get("fault", "unsupported") != "unsupported" for reply in replies.values()):
                break
        for reply in replies.values():
            if "fault" in reply:
                raise Fault(str(reply["fault"]), str(reply.get("detail")))
        return [replies[worker]["answer"] for worker in self._workers]


class _Worker:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str] | None) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._unread = b""
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command,
            bufsize=0,
            stdin=pipe,
            stdout=pipe,
            stderr=self._log,
            env=environment,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout

    def fileno(self) -> int:
        return self._replies.fileno()

    def send(self, request: dict[str, Any]) -> None:
        with suppress(BrokenPipeError):  # `receive` finds out why
            self._requests.write(json.dumps(request).encode() + b"\n")

    def receive(self) -> dict[str, Any] | None:
        """None until a whole line has come."""
        chunk = self._replies.read(1 << 16)
        if not chunk:
            raise Fault("crashes", self._last_words())
        line, ended, rest = (self._unread + chunk).partition(b"\n")
        self._unread = rest if ended else line
        if not ended and len(line) < _LONGEST_REPLY:
            return None
        with suppress(ValueError):
            if isinstance(reply := json.loads(line), dict) and reply.keys() & {"answer", "fault"}:
                return reply
        raise Fault("crashes", f"its process answered {line[:80]!r}")

    def end(self) -> None:
        self._kill()
        for file in (self._requests, self._replies, self._log):
            file.close()

    def _kill(self) -> int:
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)  # with any compiler that it started
        return self._process.wait()

    def _last_words(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        status = self._kill()
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 2000, 0))
        said = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        how = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"status {status}"
        return ": ".join([f"its process ended with {how}", *said])
