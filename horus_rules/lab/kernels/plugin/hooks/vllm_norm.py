"""Takes over the operators that vLLM's `fuse_norm_quant` pass puts in place of a norm and its quantising."""

from importlib import import_module
from typing import Any

from ..operators import override, scales_lie_as_said
from ..table import TYPES, find


def attach() -> None:
    import_module("vllm._custom_ops")
    override("_C::rms_norm_dynamic_per_token_quant", _norm)
    override("_C::rms_norm_per_block_quant", _norm)


def _norm(
    out: Any,
    x: Any,
    weight: Any,
    scales: Any,
    eps: float,
    largest_scale: Any = None,
    residual: Any = None,
    group: int = 0,
    transposed: bool = False,
) -> Any:
    if x.dim() != 2 or largest_scale is not None:
        return NotImplemented
    rows, width = x.shape
    formats = {"dtype": TYPES.get(x.dtype), "quant": TYPES.get(out.dtype), "group": group}
    launch = find(x.device, rows=rows, width=width, residual=residual is not None, eps=eps, **formats)
    if not launch or not scales_lie_as_said(scales, rows, width // (group or width), transposed):
        return NotImplemented
    updated = {} if residual is None else {"residual": residual}
    return launch(x=x, weight=weight, out=out, scales=scales, **updated)
