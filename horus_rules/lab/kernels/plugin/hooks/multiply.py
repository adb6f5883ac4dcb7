"""Takes over `x @ weight.T` at the table's shapes."""

from importlib import import_module
from typing import Any

import torch

from ..operators import override
from ..table import TABLE, TYPES, find, passed_on


def attach() -> None:
    types = {entry["shape"]["dtype"] for entry in TABLE["entries"]}
    if "fp8" in types and TABLE["engine"] == "sglang":
        from sglang.srt.plugins.hook_registry import HookRegistry, HookType

        target = "sglang.kernels.ops.gemm.fp8_kernel.w8a8_block_fp8_matmul_deepgemm"
        HookRegistry.register(target, _deep_gemm, HookType.AROUND)
    elif "fp8" in types:
        import_module("vllm._custom_ops")
        override("_C::cutlass_scaled_mm", _scaled)
    if types - {"fp8"}:
        override("aten::mm", _plain)
        override("aten::mm.out", _plain)


def _plain(x: Any, other: Any, *, out: Any = None) -> Any:
    if not (launch := _find(x, other)) or x.dtype == torch.float8_e4m3fn:
        return NotImplemented
    size = len(x), other.shape[1]
    out = x.new_empty(size) if out is None else out
    if (out.shape, out.dtype) != (size, x.dtype):
        return NotImplemented
    launch(x=x, weight=other.T, out=out)
    return out


def _scaled(out: Any, x: Any, other: Any, x_scales: Any, scales: Any, bias: Any = None) -> Any:
    (m, k), n = x.shape, other.shape[1]
    if bias is not None or (x.dtype, out.dtype) != (torch.float8_e4m3fn, torch.bfloat16):
        return NotImplemented
    if x_scales.numel() in (1, m) and scales.numel() in (1, n):
        group, x_scales, scales = 0, x_scales.reshape(-1, 1).expand(m, 1), scales.reshape(-1, 1).expand(n, 1)
    elif (x_scales.shape, scales.shape) == ((m, k // 128), (k // 128, -(-n // 128))):
        group, scales = 128, scales.T
    else:
        return NotImplemented
    if not (launch := _find(x, other, group=group)):
        return NotImplemented
    return launch(x=x, weight=other.T, out=out, x_scales=x_scales, weight_scales=scales)


def _deep_gemm(theirs: Any, *args: Any, **kwargs: Any) -> Any:
    if not torch.compiler.is_compiling():
        if (out := _by_blocks(*args, **kwargs)) is not None:
            return out
        passed_on()
    return theirs(*args, **kwargs)


def _by_blocks(
    x: Any, weight: Any, x_scales: Any, scales: Any, block: Any, output_dtype: Any, output: Any = None
) -> Any:
    """On Blackwell the scales are powers of two, packed in integers, and so are left to DeepGEMM."""
    types = x.dtype, x_scales.dtype, scales.dtype, output_dtype
    if types != (torch.float8_e4m3fn, torch.float32, torch.float32, torch.bfloat16) or [*block] != [128, 128]:
        return None
    if not (launch := _find(x, weight.T, group=128)):
        return None
    out = x.new_empty((len(x), len(weight)), dtype=output_dtype) if output is None else output
    launch(x=x, weight=weight, out=out, x_scales=x_scales, weight_scales=scales)
    return out


def _find(x: Any, other: Any, **more: int) -> Any:
    """It was timed with both operands' rows in one piece, as a linear layer has them."""
    if (x.dim(), other.dim(), x.dtype, x.device) != (2, 2, other.dtype, other.device):
        return None
    if (x.stride(1), other.stride(0), x.shape[1]) != (1, 1, len(other)):
        return None
    return find(x.device, m=len(x), n=other.shape[1], k=len(other), dtype=TYPES.get(x.dtype), **more)
