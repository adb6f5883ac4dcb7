"""Keeps two experiments, or an experiment and other work, from sharing a GPU by accident."""

import csv
import fcntl
import os
import platform
import re
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from horus_rules.errors import HorusError, InputError
from horus_rules.lab.verify.records import Machine


@dataclass(frozen=True)
class Gpu:
    id: str  # its UUID, or as the user named it where the driver cannot be asked
    name: str = "unknown"
    driver: str | None = None


def gpus_named(visible: str | None) -> list[Gpu]:
    """`visible` is written as CUDA_VISIBLE_DEVICES is, and None is all."""
    rows = _ask_the_driver("--query-gpu=index,uuid,name,driver_version")
    known = {index: Gpu(*rest) for index, *rest in rows}
    if visible is None:
        return list(known.values())
    return [
        known.get(word) or next((gpu for gpu in known.values() if gpu.id.startswith(word)), Gpu(word))
        for word in visible.split(",")
        if word and not word.startswith("-")
    ]


def machine_with(gpus: Sequence[Gpu], node: str | None = None) -> Machine:
    return Machine(
        host=socket.gethostname(),
        gpus=[gpu.name for gpu in gpus],
        devices=[gpu.id for gpu in gpus],
        driver=gpus[0].driver if gpus else None,
        horus_rules=version("horus-rules"),
        node=node,
        cpu=_cpu(),
    )


@cache
def _cpu() -> str:
    described = ""
    with suppress(OSError):
        described = Path("/proc/cpuinfo").read_text(errors="replace")
    model = re.search(r"^model name\s*: (.+)", described, re.MULTILINE)
    return f"{os.cpu_count()} x {model[1] if model else platform.machine()}"


@contextmanager
def reserved(gpus: Sequence[Gpu]) -> Iterator[None]:
    """The system drops these locks when we end, however that is. They are shared by all users."""
    folder = Path(os.environ.get("HORUS_LOCKS") or "/tmp")
    with ExitStack() as stack:
        for gpu in gpus:
            path = folder / f"horus-rules-gpu-{gpu.id.replace('/', '-')}.lock"
            try:
                with suppress(FileExistsError):
                    path.touch(exist_ok=False)
                    path.chmod(0o444)
                fcntl.flock(stack.enter_context(path.open()), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise HorusError(
                    f"Another `verify` holds GPU {gpu.id}. Wait for it, or name other GPUs in server.gpus."
                ) from None
            except OSError as error:
                step = "Set HORUS_LOCKS to a folder that all who share these GPUs can write to."
                raise InputError(path, f"the GPU cannot be locked ({error.strerror})", step) from None
        yield


def occupants(gpus: Sequence[Gpu]) -> list[str]:
    """The processes that compute on them now."""
    ids = {gpu.id for gpu in gpus}
    rows = _ask_the_driver("--query-compute-apps=gpu_uuid,pid,process_name") if ids else []
    return [f"{name} (process {pid}) on {gpu}" for gpu, pid, name in rows if gpu in ids]


def _ask_the_driver(query: str) -> list[list[str]]:
    """Through `nvidia-smi`, which is wherever the driver is."""
    try:
        command = ["nvidia-smi", query, "--format=csv,noheader"]
        answer = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=60, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return []
    columns = query.count(",") + 1
    rows = csv.reader(answer.stdout.splitlines(), skipinitialspace=True)
    return [row[:columns] for row in rows if len(row) >= columns]
