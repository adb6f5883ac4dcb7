"""Runs a server under Nsight Systems, and collects for only a part of its life."""

import os
import secrets
import shutil
from pathlib import Path

from horus_rules.errors import HorusError
from horus_rules.lab.capture.processes import Family

# Without node tracing a graph replay is one opaque interval.
_TRACING = ("--trace=cuda,nvtx,python-gil", "--cuda-graph-trace=node", "--trace-fork-before-exec=true")
_NO_SAMPLING = ("--sample=none", "--cpuctxsw=none")


def remote_launcher(folder: str) -> list[str]:
    """Where we cannot run `nsys start`, the engine's own profiling routes open and close the range."""
    capture_range = ("--capture-range=cudaProfilerApi", "--capture-range-end=stop")
    output = ("--export=sqlite", f"--output={folder}/nsight-%h-%p")
    return ["nsys", "profile", *_TRACING, *_NO_SAMPLING, *capture_range, *output]


class Session:
    """Each step returns what went wrong, or nothing."""

    def __init__(self, family: Family, scratch: Path) -> None:
        if not (program := shutil.which("nsys")):
            raise HorusError("`nsys` is not on the PATH. Install Nsight Systems, or use --profiler torch.")
        self._program, self._family, self._scratch = program, family, scratch
        self._report = scratch / "report.nsys-rep"
        self._name = ""

    def launcher(self) -> list[str]:
        self._name = f"horus{secrets.token_hex(6)}"
        return [self._program, "launch", f"--session-new={self._name}", *_TRACING]

    async def start(self, timeout: float) -> str:
        return await self._run(timeout, "start", self._session, *_NO_SAMPLING, f"--output={self._report}")

    async def stop(self, timeout: float) -> str:
        return await self._run(timeout, "stop", self._session)

    async def export(self, target: Path, timeout: float) -> str:
        return await self._run(timeout, "export", "--type=sqlite", f"--output={target}", str(self._report))

    async def shut_down(self) -> None:
        await self._run(15, "shutdown", self._session)

    @property
    def _session(self) -> str:
        return f"--session={self._name}"

    async def _run(self, timeout: float, *words: str) -> str:
        log = self._scratch / "nsys.log"
        problem = await self._family.run([self._program, *words], os.environ, log, timeout)
        return problem and f"`nsys {words[0]}` {problem}"
