"""Joins one of SGLang's layers to the quantising that the next layer does.

SGLang calls the two apart, and others may read the first one's result too. So the kernel writes that as well,
and the quantised rows wait beside it until they are asked for. A layer is taken over only once an uncaptured
call has shown that its result reaches the quantise function unchanged. SGLang makes one before each capture.
"""

import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

import torch

from .table import TYPES, capturing, find

_QUANTISE = "sglang.kernels.ops.quantization.fp8_kernel.sglang_per_token_group_quant_fp8"
_LAYOUT = ("group_size", "column_major_scales", "scale_tma_aligned")
_LOOKS = 4  # at a layer, before it is taken to feed no quantising

_results: WeakValueDictionary[int, torch.Tensor] = WeakValueDictionary()  # not yet quantised, by address


@dataclass
class _Known:
    """Of one layer, by its number of rows."""

    layouts: dict[int, dict[str, Any]] = field(default_factory=dict)
    looks: Counter[int] = field(default_factory=Counter)


def join(forward: str, hook: Callable[..., Any]) -> None:
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    HookRegistry.register(forward, hook, HookType.AROUND)
    HookRegistry.register(_QUANTISE, _quantise, HookType.AROUND)


def fused(layer: Any, kept: str, inputs: dict[str, Any], **fields: Any) -> Any:
    """The layer's result, which the kernel calls `kept`. None if the call is the engine's to make."""
    from sglang.kernels.ops.quantization.fp8_kernel import create_per_token_group_quant_fp8_output_scale

    x, size = inputs["x"], (fields["rows"], fields["width"])
    if not (layout := _known(layer).layouts.get(len(x))):
        return None
    if not (
        launch := find(x.device, dtype=TYPES.get(x.dtype), group=layout["group_size"], keep=True, **fields)
    ):
        return None
    rows, out = x.new_empty(size), x.new_empty(size, dtype=torch.float8_e4m3fn)
    scales = create_per_token_group_quant_fp8_output_scale(rows.shape, x.device, scale_ue8m0=False, **layout)
    launch(**inputs, **{kept: rows}, out=out, scales=scales)
    # They live as long as the rows, which the engine keeps until every stream has read them.
    rows.quantised = layout, out, scales
    _results[rows.data_ptr()] = rows
    return rows


def watch(layer: Any, rows: Any) -> None:
    """Takes a result of the engine's own, to see what becomes of it."""
    known = _known(layer)
    if isinstance(rows, torch.Tensor) and known.looks[len(rows)] < _LOOKS and not capturing():
        known.looks[len(rows)] += 1
        rows.watched = known, rows.clone()
        _results[rows.data_ptr()] = rows


def forget(rows: Any) -> None:
    _results.pop(rows.data_ptr(), None)


def _known(layer: Any) -> _Known:
    known: _Known = vars(layer).setdefault("_quantised_as", _Known())
    return known


def _quantise(theirs: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    rows = None if torch.compiler.is_compiling() else _results.pop(x.data_ptr(), None)
    if rows is not None and (x.shape, x.stride(), x.dtype) == (rows.shape, rows.stride(), rows.dtype):
        layout = _layout_asked(theirs, x, *args, **kwargs)
        if watched := vars(rows).pop("watched", None):
            known, before = watched
            if layout and not capturing() and before.any() and torch.equal(x, before):
                known.layouts[len(x)] = layout
        elif rows.quantised[0] == layout:
            return rows.quantised[1:]
    return theirs(x, *args, **kwargs)


def _layout_asked(theirs: Any, *args: Any, **kwargs: Any) -> dict[str, Any] | None:
    """None if anything else is asked for, such as scales that are powers of two."""
    signature = _signature(theirs)
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    _, *others = (name for name in bound.arguments if name not in _LAYOUT)
    for name in others:
        value = bound.arguments[name]
        if isinstance(value, torch.Tensor) or value != signature.parameters[name].default:
            return None
    return {name: bound.arguments[name] for name in _LAYOUT}


_signature = cache(inspect.signature)
