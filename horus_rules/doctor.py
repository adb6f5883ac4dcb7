"""What is installed, and what each missing part would add. It imports none of them, and starts no engine."""

import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata

from horus_rules import cache
from horus_rules.graph.vocabulary import ENGINE_NAMES
from horus_rules.lab.verify.gpus import gpus_named

_OUR_EXTRA = "pip install 'horus-rules[{}]'"
_BESIDE_IT = (
    "Run horus-rules where the engine is. The pilot file's command may also name another environment's"
)


@dataclass(frozen=True)
class Part:
    name: str
    found: str | None  # its version or its place
    adds: str
    how: str  # to get it


def parts() -> Iterator[Part]:
    yield Part(
        "GPUs", _gpus(), "GPU traces, timing kernels, and locks", "Use a machine on which `nvidia-smi` works"
    )
    for engine, name in ENGINE_NAMES.items():
        found = _installed(engine) or shutil.which(engine)
        yield Part(name, found, f"`capture`, `verify` and `optimize` of {name}", _BESIDE_IT)
    yield Part(
        "Nsight Systems",
        shutil.which("nsys"),
        "Reading .nsys-rep files, and `capture --profiler nsys`",
        "Put `nsys` on the PATH. An exported .sqlite needs none",
    )
    yield Part(
        "NVML",
        _installed("nvidia-ml-py"),
        "Memory, clocks, power and topology in a capture",
        _OUR_EXTRA.format("nvml"),
    )
    yield Part("py-spy", shutil.which("py-spy"), "Who holds the GIL, in a capture", "pip install py-spy")
    yield Part(
        "Triton",
        _installed("torch", "triton"),
        "`kernels check` and `tune`, and kernel remedies in `optimize`",
        f"{_OUR_EXTRA.format('kernels')}, or give --python the engine's",
    )
    yield Part(
        "pydantic-ai",
        _installed("pydantic-ai-slim", "openai"),
        "A language model for the specialists of `optimize`",
        _OUR_EXTRA.format("agents"),
    )
    yield Part(
        "Ray",
        _installed("ray"),
        "`--ray`: reading traces where they lie, and experiments on several machines",
        _OUR_EXTRA.format("ray"),
    )
    yield Part(
        "lm-eval", shutil.which("lm_eval"), "Its tasks in the quality gate", "pip install 'lm-eval[api]'"
    )
    yield Part(
        "Cache",
        _writable_cache(),
        "Quick second runs",
        "Set XDG_CACHE_HOME to a folder that you can write to",
    )


def identity() -> str:
    python = f"Python {platform.python_version()} at {sys.executable}"
    return f"horus-rules {metadata.version('horus-rules')}, on {python}"


def _installed(*distributions: str) -> str | None:
    try:
        return ", ".join(f"{name} {metadata.version(name)}" for name in distributions)
    except metadata.PackageNotFoundError:
        return None


def _gpus() -> str | None:
    known = [gpu for gpu in gpus_named(os.environ.get("CUDA_VISIBLE_DEVICES")) if gpu.driver]
    names = [gpu.name for gpu in known]
    counts = ", ".join(f"{names.count(name)} x {name}" for name in dict.fromkeys(names))
    return f"{counts}, driver {known[0].driver}" if known else None


def _writable_cache() -> str | None:
    try:
        nearest = next(folder for folder in (cache.folder(), *cache.folder().parents) if folder.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except (OSError, RuntimeError):  # the second is for no home folder
        return None
    return str(cache.folder())
