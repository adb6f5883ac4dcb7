"""Wall time and peak memory of a whole process, on Linux."""

import os
import platform
import re
import shlex
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_bytes: int  # the largest resident set of the process or of any one child
    output: str


def measure(command: Sequence[str | Path], **environment: str) -> Measurement:
    """Stops the benchmark if the command fails: the time of a failure means nothing."""
    with TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=os.environ | environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            line = shlex.join(map(str, command))
            raise SystemExit(f"{line} exited with {process.returncode}:\n{errors.read()[-2000:]}")
        return Measurement(seconds, usage.ru_maxrss * 1024, output.read())


def describe_cpu() -> str:
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores"
