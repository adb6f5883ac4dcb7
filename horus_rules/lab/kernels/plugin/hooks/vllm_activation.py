"""Takes over the operator that vLLM's `fuse_act_quant` pass puts in place of SiLU and its quantising."""

from importlib import import_module
from typing import Any

from ..operators import override, scales_lie_as_said
from ..table import TYPES, find


def attach() -> None:
    import_module("vllm._custom_ops")
    override("_C::silu_and_mul_per_block_quant", _activate)


def _activate(
    out: Any, x: Any, scales: Any, group: int, largest_scale: Any = None, transposed: bool = False
) -> Any:
    if x.dim() != 2 or largest_scale is not None:
        return NotImplemented
    rows, width = out.shape
    formats = {"dtype": TYPES.get(x.dtype), "quant": TYPES.get(out.dtype), "group": group}
    launch = find(x.device, rows=rows, width=width, **formats)
    if not launch or not scales_lie_as_said(scales, rows, width // group, transposed):
        return NotImplemented
    return launch(x=x, out=out, scales=scales)
