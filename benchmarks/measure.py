"""Wall time and peak memory of a command and its children, on Linux."""

import mmap
import os
import platform
import re
import shlex
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

_SAMPLE_SECONDS = 0.05


@dataclass(frozen=True)
class Measurement:
    seconds: float
    cpu_seconds: float  # of the process, and the children that it waited for
    peak_bytes: int  # resident in the process and its children together
    output: str


def measure(command: Sequence[str | Path], **environment: str) -> Measurement:
    """Stops the benchmark if the command fails: the time of a failure means nothing."""
    with TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=os.environ | environment)
        with ThreadPoolExecutor(1) as watcher:
            together = watcher.submit(_peak_together, process.pid)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            line = shlex.join(map(str, command))
            raise SystemExit(f"{line} exited with {process.returncode}:\n{errors.read()[-2000:]}")
        peak = max(usage.ru_maxrss * 1024, together.result())
        return Measurement(seconds, usage.ru_utime + usage.ru_stime, peak, output.read())


def _peak_together(pid: int) -> int:
    """Sampled until the process ends, since the system keeps only each one's own peak."""
    peak = 0
    while resident := _resident(pid):
        peak = max(peak, resident)
        time.sleep(_SAMPLE_SECONDS)
    return peak


def _resident(pid: int | str) -> int:
    """With its descendants. psutil would read every process on the machine to find them."""
    total, folder = 0, Path(f"/proc/{pid}")
    with suppress(OSError):
        total += int((folder / "statm").read_text().split()[1]) * mmap.PAGESIZE
        for children in folder.glob("task/*/children"):
            total += sum(map(_resident, children.read_text().split()))
    return total


def describe_cpu() -> str:
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores"
