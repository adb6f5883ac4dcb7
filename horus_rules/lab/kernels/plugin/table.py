"""Finds the kernel for a call's shape in `table.json`, and counts the calls."""

import json
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

TABLE = json.loads(Path(__file__).with_name("table.json").read_text())
# For trying a hook with no GPU: the plain PyTorch reference stands in for the kernel, on the CPU.
REFERENCE = os.environ.get("HORUS_KERNELS_REFERENCE") == "1"
TYPES = {torch.bfloat16: "bf16", torch.float16: "fp16", torch.float32: "fp32"}
TYPES |= {torch.float8_e4m3fn: "fp8", torch.int8: "int8"}

kernel = import_module(f"{__package__}.kernel")
calls = Counter[str]()  # Python does not run when a graph is replayed, so a captured call counts once
inside = threading.local()  # `reference` is set while that runs, since it may call the hooked operator


@lru_cache(4096)
def find(device: torch.device, **fields: Any) -> Callable[..., None] | None:
    """What to call with the tensors, if the table has this shape for this GPU. Any `eps` will do."""
    try:
        shape = kernel.Shape.parse(fields)
    except ValueError:
        return None
    for entry in TABLE["entries"]:
        if entry["shape"] | {"eps": None} == asdict(shape) | {"eps": None} and _suits(device, shape):
            return partial(_run, shape, kernel.Config(**entry["config"]))
    return None


def passed_on() -> None:
    """Counts a call that went to the engine's operator."""
    _count("engine")


def capturing() -> bool:
    return not REFERENCE and bool(torch.cuda.is_current_stream_capturing())


def say(message: str) -> None:
    print(f"{__package__}: {message}", file=sys.stderr, flush=True)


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


def _run(shape: Any, config: Any, **tensors: torch.Tensor) -> None:
    if REFERENCE:
        outputs, inside.reference = kernel.make_outputs(shape, "meta"), True
        try:
            results = kernel.reference(
                shape, **{name: tensors[name] for name in tensors if name not in outputs}
            )
        finally:
            inside.reference = False
        for name, result in results.items():
            tensors[name].copy_(result)
    else:
        kernel.launch(shape, config, **tensors)
    calls["captured"] += capturing()
    _count("ours")


def _count(whose: str) -> None:
    calls[whose] += 1
    if (
        calls[whose].bit_count() == 1
    ):  # at each doubling, since a server is often killed and cannot at its end
        say(
            f"calls to the {'reference' if REFERENCE else 'kernel'}: {calls['ours']} "
            f"({calls['captured']} captured in graphs); to the engine's operator: {calls['engine']}"
        )
