"""Times a kernel and its baseline in turn, each as one CUDA graph of several calls, with a cold L2 cache.

A graph has no launch cost to hide, and holds all the work that a call forks to other streams. Work that it
does not hold is not replayed, so `replay` shows it to the judge as missing.
"""

import math
import secrets
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ..records import Fault
from . import baselines, engine_baselines
from .arena import Arena

_KINDS = {"vllm": engine_baselines.vllm, "sglang": engine_baselines.sglang, "own": baselines.own}
_KINDS |= {"library": baselines.library, "compile": baselines.compiled, "unfused": baselines.unfused}
_MOST_CALLS = 32  # in one graph, over which the few microseconds of starting it are spread
_MEMORY = 1 << 30  # for all those calls' tensors
_FLUSH = 1 << 29  # several times any L2, and long enough to read that the host queues the graph meanwhile


class Race:
    def __init__(self, template: Any, layout: dict[str, Any], kinds: list[str], device: str) -> None:
        self.layout, self.kinds = layout, kinds
        self._template, self._device = template, device
        self._shape = template.Shape.parse(layout["shape"])
        # Each call has tensors of its own, so that none finds another's in the cache.
        calls = min(max(_MEMORY // layout["bytes"], 1), _MOST_CALLS)
        self._arenas = [Arena(layout, device) for _ in range(calls)]
        self._twins = [
            {name: each.clone() for name, each in arena.tensors().items()} for arena in self._arenas
        ]
        self._flush = torch.zeros(_FLUSH // 4, device=device)
        self._refill()
        self._name, self._baseline, self._held = self._best_baseline()

    def run(self, launch: Callable[..., object], pairs: int) -> dict[str, Any]:
        self._kernel = _captured([partial(launch, **arena.tensors()) for arena in self._arenas])
        arms = {"kernel": self._kernel, "baseline": self._baseline}
        samples: dict[str, list[float]] = {name: [] for name in arms}
        for pair in range(pairs + 2):
            self._refill()
            for name in sorted(arms, reverse=pair % 2 == 1):
                samples[name].append(_sample(arms[name], self._flush) / len(self._arenas))
        # The first replays also upload the graphs and raise the clocks.
        kept = {name: times[2:] for name, times in samples.items()}
        return {"name": self._name, "calls": len(self._arenas)} | kept

    def replay(self, file: Path, which: int) -> None:
        """Runs the graph that was timed, with the judge's values as those of one call in it."""
        arena = self._arenas[which % len(self._arenas)]
        arena.load(file)
        self._kernel.replay()
        arena.save(file)

    def _refill(self) -> None:
        """New values for every call, the same for both arms, so that remembering results gains nothing."""
        seed = torch.tensor(secrets.randbits(30), device=self._device)
        if torch.distributed.is_initialized():
            torch.distributed.broadcast(seed, 0)
        for number, (arena, twin) in enumerate(zip(self._arenas, self._twins, strict=True), int(seed)):
            values = self._template.make_inputs(self._shape, number, self._device)
            arena.fill(values)
            for name, value in values.items():
                twin[name].copy_(value)

    def _best_baseline(self) -> tuple[str, torch.cuda.CUDAGraph, list[baselines.Call]]:
        """The fastest of the first kind of which any runs, with the calls that hold its graph's memory."""
        torch.compiler.reset()  # it compiles a function for only so many shapes
        failures = ""
        for kind in self.kinds:
            ran: list[tuple[float, str, Any, list[baselines.Call]]] = []
            for name, prepare in _KINDS[kind](self._template, self._shape):
                try:
                    calls = [prepare(**twin) for twin in self._twins]
                    graph = _captured(calls)
                except Exception as error:
                    failure = f" ({name} did not run: {type(error).__name__}: {str(error)[:100]})"
                    ran.append((math.inf, failure, None, []))
                else:
                    ran.append((min(_sample(graph, self._flush) for _ in range(5)), name, graph, calls))
            _, name, graph, calls = min(ran, key=lambda each: each[0], default=(0, "", None, []))
            if graph:
                return name + failures, graph, calls
            failures += name
        raise Fault("no_baseline", f"there is nothing here to time {self._shape.template} against{failures}")


def _captured(calls: list[Any]) -> torch.cuda.CUDAGraph:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for call in calls:  # compiling, tuning and cuBLAS's workspace cannot be captured
            call()
        torch.cuda.set_sync_debug_mode("error")  # nor can waiting, and a capture that fails leaves a mess
        try:
            calls[0]()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):  # NCCL's thread polls
        _ = [call() for call in calls]  # held, so that no call writes where the last one warmed the cache
    return graph


def _sample(graph: torch.cuda.CUDAGraph, flush: torch.Tensor) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    total = flush.sum()  # by reading: lines left dirty would be written back on the kernel's time
    if torch.distributed.is_initialized():
        torch.distributed.all_reduce(total)  # the ranks start together
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end) * 1e6)
