"""Puts a function in front of an operator in PyTorch's dispatcher.

That lies beneath torch.compile and its caches: compiled code calls the operator by name, and so comes here
with the real shapes, once for each graph that is captured.
"""

import warnings
from collections.abc import Callable
from typing import Any

import torch

from .table import REFERENCE, inside, passed_on

_libraries: list[torch.library.Library] = []  # a registration lasts as long as its library


def override(operator: str, attempt: Callable[..., Any]) -> None:
    """`attempt` takes the operator's arguments, and returns NotImplemented to leave a call to it."""
    key, (namespace, name) = "CPU" if REFERENCE else "CUDA", operator.split("::")
    theirs = torch.library.get_kernel(operator, key)

    def either(keys: Any, *args: Any, **kwargs: Any) -> Any:
        if not getattr(inside, "reference", False):
            if (result := attempt(*args, **kwargs)) is not NotImplemented:
                return result
            passed_on()
        return theirs.call_boxed(keys, *args, **kwargs)

    _libraries.append(torch.library.Library(namespace, "IMPL"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that an operator is being overridden
        _libraries[-1].impl(name, either, key, with_keyset=True, allow_override=True)


def scales_lie_as_said(scales: torch.Tensor, rows: int, groups: int, transposed: bool) -> bool:
    """vLLM's operators go by that flag, and a template by the strides."""
    as_said = scales.stride(0) == 1 if transposed else scales.is_contiguous()
    return bool(as_said and scales.shape == (rows, groups))
