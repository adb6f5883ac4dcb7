"""The benchmark's inputs, built once from the corpus, and the peer that each is measured against."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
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
    format: str
    source: str  # relative to the corpus
    file_name: str
    build: Callable[[Path, Path], int]
    peer: Peer
    least_ratio: float = 5  # of the peer's time to ours, from an empty cache
    least_cached_ratio: float = 20

    def prepare(self, corpus: Path, cache: Path) -> Input:
        path = cache / self.file_name
        count = cache / f"{self.file_name}.kernels"  # written last, so a build cut short is done again
        if not (path.exists() and count.exists()):
            print(f"Building {path}", file=sys.stderr)
            count.unlink(missing_ok=True)
            # A child's peak memory starts from its parent's, so this process has to stay small.
            with ProcessPoolExecutor(1) as builder:
                count.write_text(str(builder.submit(self.build, corpus / self.source, path).result()))
        return Input(path, int(count.read_text()))


CASES = (
    Case("Nsight, whole capture", "nsight", NSIGHT_SOURCE, "whole.sqlite", repeat_nsight.whole_capture, NSYS),
    Case("Nsight, all decode", "nsight", NSIGHT_SOURCE, "decode.sqlite", repeat_nsight.steady_decode, NSYS),
    Case("Kineto, one SGLang rank", "kineto", KINETO_SOURCE, "rank-0.json", repeat_kineto.whole_trace, HTA),
    Case(
        "Kineto, as captured", "kineto", KINETO_SOURCE, "ordinary.json", repeat_kineto.as_captured, HTA, 2, 2
    ),
)


def cache_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "horus-benchmarks"
    folder.mkdir(parents=True, exist_ok=True)
    return folder
