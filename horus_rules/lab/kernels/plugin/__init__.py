"""A kernel from `horus-rules kernels export`. It needs torch and triton, and nothing of horus-rules."""

import sys
from functools import cache
from importlib import import_module


@cache  # an engine may load its plugins more than once
def attach() -> None:
    """The engine calls this in each process, before it builds, compiles or captures the model."""
    try:
        from .table import TABLE

        import_module(f"{__name__}.hook").attach()
    except Exception as error:
        say(f"not attached, so the engine runs as it would without it ({type(error).__name__}: {error})")
    else:
        say(f"attached, tuned on {TABLE['gpu']}" if TABLE["gpu"] else "attached, UNTIMED")


def say(message: str) -> None:
    print(f"{__name__}: {message}", file=sys.stderr, flush=True)
