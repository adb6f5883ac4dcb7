"""Joins SGLang's RMSNorm to the quantising that the next layer does."""

from typing import Any

import torch

from ..quantising import forget, fused, join, watch
from ..table import TABLE, passed_on

_SIZES = {(entry["shape"]["rows"], entry["shape"]["width"]) for entry in TABLE["entries"]}


def attach() -> None:
    join("sglang.srt.layers.layernorm.RMSNorm.forward", _norm)


def _norm(theirs: Any, norm: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    if torch.compiler.is_compiling():
        return theirs(norm, x, *args, **kwargs)
    forget(x)  # SGLang's norm writes over its input
    residual, *others = args or [kwargs.get("residual")]
    others += [value for name, value in kwargs.items() if name != "residual"]
    if x.shape not in _SIZES or not _is_plain(norm, x) or any(each is not None for each in others):
        passed_on()
        return theirs(norm, x, *args, **kwargs)

    inputs = {"x": x, "weight": norm.weight.data} | ({} if residual is None else {"residual": residual})
    fields = {"residual": residual is not None, "eps": norm.variance_epsilon}
    if (rows := fused(norm, "normalised", inputs, rows=len(x), width=x.shape[1], **fields)) is not None:
        return rows if residual is None else (rows, residual)
    passed_on()
    result = theirs(norm, x, *args, **kwargs)
    watch(norm, result if residual is None else result[0])
    return result


def _is_plain(norm: Any, x: Any) -> bool:
    from sglang.srt.layers.layernorm import RMSNorm

    options = ("variance_size_override", "cast_x_before_out_mul", "fp32_residual", "override_orig_dtype")
    if type(norm) is not RMSNorm or any(getattr(norm, option) for option in options):
        return False
    return bool((norm.weight.dtype, norm.weight.device) == (x.dtype, x.device))
