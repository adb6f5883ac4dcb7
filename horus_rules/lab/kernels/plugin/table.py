"""Finds the kernel for a call's shape in `table.json`, and counts the calls."""

import json
import os
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from . import say

TABLE = json.loads(Path(__file__).with_name("table.json").read_text())
# For trying a hook with no GPU: the plain PyTorch reference stands in for the kernel, on the CPU.
REFERENCE = os.environ.get("HORUS_KERNELS_REFERENCE") == "1"
TYPES = {torch.bfloat16: "bf16", torch.float16: "fp16", torch.float32: "fp32"}
TYPES |= {torch.float8_e4m3fn: "fp8", torch.int8: "int8"}
_ANY = dict.fromkeys(("eps", "context", "ragged"))  # a configuration serves every value of these

template = import_module(f"{__package__}.{TABLE['template']}")
calls = Counter[str]()  # Python does not run when a graph is replayed, so a captured call counts once
inside = threading.local()  # `reference` is set while that runs, since it may call the hooked operator


@lru_cache(4096)
def find(device: torch.device, **fields: Any) -> Callable[..., None] | None:
    """What to call with the tensors, if the table has this shape for this GPU."""
    try:
        shape = template.Shape.parse(fields)
    except ValueError:
        return None
    for entry in TABLE["entries"]:
        if entry["shape"] | _ANY == asdict(shape) | _ANY and _suits(device, shape):
            return partial(
                _run, partial(_reference, shape) if REFERENCE else launcher(shape, entry["config"])
            )
    return None


def launcher(shape: Any, config: dict[str, int]) -> Callable[..., None]:
    """A candidate is imported only here, since an engine built for CPUs has no Triton."""
    kernel = import_module(f"{__package__}.candidate") if TABLE["candidate"] else template
    return partial(kernel.launch, shape, getattr(kernel, "Config", template.Config)(**config))


def passed_on() -> None:
    """Counts a call that went to the engine's operator."""
    _count("engine")


def capturing() -> bool:
    return not REFERENCE and bool(torch.cuda.is_current_stream_capturing())


def _suits(device: torch.device, shape: Any) -> bool:
    if REFERENCE or device.type != "cuda" or torch.version.hip:
        return REFERENCE
    name, (major, minor) = torch.cuda.get_device_name(device), torch.cuda.get_device_capability(device)
    try:
        shape.require_arch(major * 10 + minor)
        shape.require(TABLE["gpu"] in (None, name), f"it was tuned on {TABLE['gpu']}, and this is {name}")
    except ValueError as refusal:
        _say_once(f"not used: {refusal}")
        return False
    return True


_say_once = cache(say)


def _run(launch: Callable[..., None], /, **tensors: torch.Tensor) -> None:
    launch(**tensors)
    calls["captured"] += capturing()
    _count("ours")


def _reference(shape: Any, **tensors: torch.Tensor) -> None:
    outputs, inside.reference = template.make_outputs(shape, "meta"), True
    try:
        results = template.reference(
            shape, **{name: tensors[name] for name in tensors if name not in outputs}
        )
    finally:
        inside.reference = False
    for name, result in results.items():
        tensors[name].copy_(result)


def _count(whose: str) -> None:
    """Logs at each doubling, since a server is often killed and cannot at its end."""
    calls[whose] += 1
    if calls[whose].bit_count() == 1:
        say(
            f"calls to the {'reference' if REFERENCE else 'kernel'}: {calls['ours']} "
            f"({calls['captured']} captured in graphs); to the engine's operator: {calls['engine']}"
        )
