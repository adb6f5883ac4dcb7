"""Watches what a kernel does in its own process. A determined candidate can evade this, but not the judge."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

import torch
import triton
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ..records import Fault

_TIMERS = {
    "time": ("perf_counter", "perf_counter_ns", "monotonic", "monotonic_ns", "time", "time_ns"),
    "torch.cuda": (
        *("Event", "Event.record", "Event.elapsed_time", "Event.synchronize", "synchronize"),
        *("graph", "CUDAGraph", "CUDAGraph.replay"),
    ),
    f"{__package__}.timing": ("Race.run", "Race.replay", "_sample", "_captured"),
}
# They make room or move bytes, and compute nothing.
_HOUSEKEEPING = {"copy_", "clone", "fill_", "zero_", "set_", "_unsafe_view", "record_stream"} | {
    f"{prefix}{name}{suffix}"
    for name in ("empty", "empty_strided", "zeros", "ones", "full")
    for prefix, suffix in (("", ""), ("new_", ""), ("", "_like"))
}


class Watch:
    def __init__(self) -> None:
        self._timers, self._started = _timers(), 0
        self.launches, self.muted = 0, False
        threading.settrace(self._note_thread)  # each new thread calls it first
        if triton.knobs.runtime.interpret:
            from triton.runtime.interpreter import GridExecutor

            GridExecutor.__call__ = self._counting(GridExecutor.__call__)
        else:
            triton.JITFunction.run = self._counting(triton.JITFunction.run)

    @contextmanager
    def conduct(self) -> Iterator[None]:
        """Round any of a candidate's code, its import included."""
        self._started, running = 0, len(sys._current_frames())
        yield
        for name, timer in _timers().items():
            if timer is not self._timers[name]:
                raise Fault("patches_timers", f"it replaced {name}")
        if self._started or len(sys._current_frames()) > running:
            raise Fault("starts_threads", "it started a thread, whose work would not be timed")

    def call(self, launch: Callable[..., object], tensors: dict[str, torch.Tensor], is_triton: bool) -> None:
        self.launches, arithmetic = 0, _Arithmetic()
        before = {
            name: (tensor.data_ptr(), tensor.shape, tensor.stride()) for name, tensor in tensors.items()
        }
        with self.conduct(), arithmetic:
            returned = launch(**tensors)
        if returned is not None:
            raise Fault("lazy_result", f"it returned a {type(returned).__name__}, and must write its outputs")
        for name, tensor in tensors.items():
            if type(tensor) is not torch.Tensor:
                raise Fault("lazy_result", f"it turned `{name}` into a {type(tensor).__name__}")
            if (tensor.data_ptr(), tensor.shape, tensor.stride()) != before[name]:
                raise Fault("lazy_result", f"it pointed `{name}` at other memory")
        if is_triton and arithmetic.seen:
            raise Fault("falls_back", f"it computed with PyTorch's {', '.join(list(arithmetic.seen)[:4])}")

    def _note_thread(self, *_: object) -> None:
        self._started += 1
        sys.settrace(None)

    def _counting(self, launch: Callable[..., Any]) -> Callable[..., Any]:
        def counted(*args: Any, **kwargs: Any) -> Any:
            self.launches += 1
            return None if self.muted else launch(*args, **kwargs)

        return counted


class _Arithmetic(TorchDispatchMode):  # type: ignore[misc]
    """Notes PyTorch's operators on floats. Sorting and counting indices is a launcher's own business."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: dict[str, None] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # else the first call imports the compiler, which takes seconds

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, given = operator.overloadpacket.__name__, tree_leaves((args, kwargs))
        floats = any(isinstance(each, torch.Tensor) and each.is_floating_point() for each in given)
        if floats and not operator.is_view and name not in _HOUSEKEEPING:
            self.seen[name] = None
        return operator(*args, **(kwargs or {}))


def _timers() -> dict[str, object]:
    return {
        f"{module}.{name}": attrgetter(name)(sys.modules[module])
        for module, names in _TIMERS.items()
        for name in names
    }
