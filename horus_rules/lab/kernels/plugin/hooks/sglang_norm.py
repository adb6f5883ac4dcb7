"""Joins SGLang's RMSNorm to the quantising that the next layer does.

SGLang calls the two apart, and other layers read the norm's result too. So the kernel writes that as well,
and the quantised rows wait beside it until they are asked for. A norm is taken over only once an uncaptured
call has shown that its result reaches the quantise function unchanged. SGLang makes one before each capture.
"""

import inspect
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

import torch

from ..table import TABLE, TYPES, capturing, find, passed_on

_QUANTISERS = "sglang.kernels.ops.quantization.fp8_kernel"
_LAYOUT = ("group_size", "column_major_scales", "scale_tma_aligned")
_LOOKS = 4  # at a norm, before it is taken to feed no quantising
_SIZES = {(entry["shape"]["rows"], entry["shape"]["width"]) for entry in TABLE["entries"]}

_results: WeakValueDictionary[int, torch.Tensor] = WeakValueDictionary()  # not yet quantised, by address


@dataclass
class _Known:
    """Of one norm, by its number of rows."""

    layouts: dict[int, dict[str, Any]] = field(default_factory=dict)
    looks: Counter[int] = field(default_factory=Counter)


def attach() -> None:
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    HookRegistry.register("sglang.srt.layers.layernorm.RMSNorm.forward", _norm, HookType.AROUND)
    HookRegistry.register(f"{_QUANTISERS}.sglang_per_token_group_quant_fp8", _quantise, HookType.AROUND)


def _norm(theirs: Any, norm: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    if torch.compiler.is_compiling():
        return theirs(norm, x, *args, **kwargs)
    _results.pop(x.data_ptr(), None)  # SGLang's norm writes over its input
    residual, *others = args or [kwargs.get("residual")]
    others += [value for name, value in kwargs.items() if name != "residual"]
    if x.shape not in _SIZES or not _is_plain(norm, x) or any(each is not None for each in others):
        passed_on()
        return theirs(norm, x, *args, **kwargs)

    known = vars(norm).setdefault("_quantised_as", _Known())
    if len(x) in known.layouts and (fused := _fused(norm, x, residual, known.layouts[len(x)])) is not None:
        return fused if residual is None else (fused, residual)
    passed_on()
    result = theirs(norm, x, *args, **kwargs)
    rows = result if residual is None else result[0]
    if isinstance(rows, torch.Tensor) and known.looks[len(x)] < _LOOKS and not capturing():
        known.looks[len(x)] += 1
        rows.watched = known, rows.clone()
        _results[rows.data_ptr()] = rows
    return result


def _is_plain(norm: Any, x: Any) -> bool:
    from sglang.srt.layers.layernorm import RMSNorm

    options = ("variance_size_override", "cast_x_before_out_mul", "fp32_residual", "override_orig_dtype")
    if type(norm) is not RMSNorm or any(getattr(norm, option) for option in options):
        return False
    return bool((norm.weight.dtype, norm.weight.device) == (x.dtype, x.device))


def _fused(norm: Any, x: Any, residual: Any, layout: dict[str, Any]) -> Any:
    from sglang.kernels.ops.quantization.fp8_kernel import create_per_token_group_quant_fp8_output_scale

    formats = {"dtype": TYPES.get(x.dtype), "group": layout["group_size"], "eps": norm.variance_epsilon}
    launch = find(
        x.device, rows=len(x), width=x.shape[1], residual=residual is not None, keep=True, **formats
    )
    if not launch:
        return None
    rows, out = x.new_empty(x.shape), x.new_empty(x.shape, dtype=torch.float8_e4m3fn)
    scales = create_per_token_group_quant_fp8_output_scale(x.shape, x.device, scale_ue8m0=False, **layout)
    updated = {} if residual is None else {"residual": residual}
    launch(x=x, weight=norm.weight.data, normalised=rows, out=out, scales=scales, **updated)
    # They live as long as the rows, which the engine keeps until every stream has read them.
    rows.quantised = layout, out, scales
    _results[rows.data_ptr()] = rows
    return rows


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
