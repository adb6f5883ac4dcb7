"""Samples which threads hold the GIL, with py-spy, which does not pause the server for it."""

import asyncio
import os
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from horus_rules.ingest.records.capture_files import Gil, GilHolder, Period
from horus_rules.lab.capture.deployment import Deployment
from horus_rules.lab.capture.locate import interpreters
from horus_rules.lab.capture.server import Server

RATE = 100
_WHAT = "GIL samples"
# A stack names each process from the first down to the sampled one, then its thread and any frames.
# A process comes with its command, in which an argument may have several lines.
_STACK = re.compile(
    r'process (\d+):"(?s:(?!;process \d+:").)*?";thread \((\w+)\)(?:: ([^;\n]*))?(?:;.*)? (\d+)$',
    re.MULTILINE,
)


class GilSampler:
    def __init__(self, deployment: Deployment, server: Server) -> None:
        self._deployment, self._server = deployment, server
        self._stacks, self._log = (
            deployment.scratch / f"{server.name}.py-spy.{end}" for end in ("txt", "log")
        )
        self._child: subprocess.Popen[bytes] | None = None
        self._processes = deployment.processes(server)
        beside = [str(python.parent) for python, _ in interpreters(self._processes)]
        self._program = shutil.which("py-spy", path=os.pathsep.join([os.environ.get("PATH", ""), *beside]))
        self._began = 0

    async def start(self) -> None:
        if not self._processes or not self._program:
            why = "py-spy is not installed" if self._processes else "the server is no process of this machine"
            self._deployment.lacks(_WHAT, f"{why}; --profiler nsys also gives them", self._server)
            return
        command = [self._program, "record", "--gil", "--threads", "--subprocesses", "--nonblocking"]
        command += [f"--rate={RATE}", "--format=raw", f"--output={self._stacks}"]
        command += [f"--pid={self._processes[0].pid}"]
        self._child = self._deployment.family.start(command, os.environ, self._log)
        for _ in range(1000):  # it first reads each interpreter's symbols
            if self._child.poll() is not None or "Sampling" in self._log.read_text(errors="replace"):
                break
            await asyncio.sleep(0.01)
        self._began = time.time_ns()

    async def stop(self) -> None:
        if not (child := self._child):
            return
        self._child, period = None, Period(self._began, time.time_ns())
        child.send_signal(signal.SIGINT)
        for _ in range(500):
            if child.poll() is not None:
                break
            await asyncio.sleep(0.02)
        if not self._began or not self._stacks.exists():
            said = self._log.read_text(errors="replace").strip().partition("\n")[0] or "no message"
            self._deployment.lacks(_WHAT, f"py-spy failed ({said})", self._server)
            return
        gil = Gil(period=period, rate=RATE, holders=holders(self._stacks, self._names()))
        (self._server.staging / "gil.json").write_bytes(msgspec.json.encode(gil))

    def _names(self) -> dict[int, str]:
        names = {}
        for process in self._processes:
            with suppress(psutil.Error):
                names[process.pid] = process.name()
        return names


def holders(stacks: Path, names: Mapping[int, str]) -> list[GilHolder]:
    counts: Counter[tuple[int, str, bool]] = Counter()
    for pid, thread, name, samples in _STACK.findall(stacks.read_text(errors="replace")):
        counts[int(pid), name or thread, name == "MainThread" or thread == pid] += int(samples)
    return [
        GilHolder(pid, names.get(pid, "python"), thread, is_main, samples)
        for (pid, thread, is_main), samples in sorted(counts.items())
    ]
