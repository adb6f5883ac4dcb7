"""The benchmark's inputs, built once from the corpus, and what each is measured against."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from . import repeat_kineto, repeat_nsight
from .peers import HTA, NSYS, Peer

NSIGHT_SOURCE = "nsys/vllm-rtx3090-eager.sqlite.gz"
KINETO_SOURCE = "kineto/sglang-qwen3-30b-gb300-tp4/bs16-TP-0.trace.json.gz"


@dataclass(frozen=True)
class Input:
    path: Path
    kernels: int


@dataclass(frozen=True)
class Case:
    title: str
    source: str  # relative to the corpus
    file_name: str
    build: Callable[[Path, Path], int]
    against: "Peer | Case"  # another tool, or `check` itself on a tenth the size
    least_ratio: float = 5  # of the peer's time to ours, from an empty cache
    least_cached_ratio: float = 20

    def prepare(self, corpus: Path, cache: Path) -> Input:
        path = cache / self.file_name
        count = cache / f"{self.file_name}.kernels"  # written last, so a build cut short is done again
        if not (path.exists() and count.exists()):
            print(f"Building {path}", file=sys.stderr)
            count.unlink(missing_ok=True)
            cache.mkdir(parents=True, exist_ok=True)
            # A child's peak memory starts from its parent's, so this process has to stay small.
            with ProcessPoolExecutor(1) as builder:
                count.write_text(str(builder.submit(self.build, corpus / self.source, path).result()))
        return Input(path, int(count.read_text()))


_DECODE = Case("Nsight, all decode", NSIGHT_SOURCE, "decode.sqlite", repeat_nsight.steady_decode, NSYS)
_RANK = Case("Kineto, one SGLang rank", KINETO_SOURCE, "rank-0.json", repeat_kineto.whole_trace, HTA)
CASES = {
    "nsight": Case("Nsight, whole capture", NSIGHT_SOURCE, "whole.sqlite", repeat_nsight.whole_capture, NSYS),
    "decode": _DECODE,
    "varied": Case("Nsight, varied names", NSIGHT_SOURCE, "varied.sqlite", repeat_nsight.varied_decode, NSYS),
    "kineto": _RANK,
    "ordinary": Case(
        "Kineto, as captured", KINETO_SOURCE, "ordinary.json", repeat_kineto.as_captured, HTA, 2, 2
    ),
    "decode-x10": replace(
        _DECODE,
        file_name="decode-x10.sqlite",
        build=partial(repeat_nsight.steady_decode, kernels=10 * repeat_nsight.KERNELS),
        against=_DECODE,
    ),
    "kineto-x10": replace(
        _RANK, file_name="rank-x10.json", build=partial(repeat_kineto.whole_trace, copies=100), against=_RANK
    ),
}


def cache_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "horus-benchmarks"
    folder.mkdir(parents=True, exist_ok=True)
    return folder
