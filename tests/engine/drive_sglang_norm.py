"""Drives SGLang's own RMSNorm, quantise function and plugin loader. Only the CUDA kernel is replaced."""

import torch
from horus_norm_scale_quant import _shared, table
from sglang.kernels.ops.quantization import fp8_kernel
from sglang.srt.layers.layernorm import RMSNorm
from sglang.srt.plugins import load_plugins

quantisings = []


def on_the_cpu(x, out, scales, group, *_, **__):
    quantisings.append(x)
    results = _shared.quantised(x.float(), "fp8", group)
    out.copy_(results["out"])
    scales.copy_(results["scales"])


def layer(norm, rows=3, add=True, between=lambda rows: None, **layout):
    """Whether the kernel ran and whether SGLang's quantise kernel did, once the results are found right."""
    x, residual = torch.randn(2, rows, 256).bfloat16()
    total = x.float() + residual.float() * add
    expected = torch.nn.functional.rms_norm(total, (256,), norm.weight.float(), norm.variance_epsilon)
    before = table.calls["ours"], len(quantisings)

    normalised, residual = norm(x, residual) if add else (norm(x), x)
    torch.testing.assert_close(
        (normalised.float(), residual.float()), (expected, total), atol=0.05, rtol=0.02
    )
    between(normalised)
    out, scales = fp8_kernel.sglang_per_token_group_quant_fp8(normalised.view(-1, 256), 128, **layout)
    restored = out.float() * scales.repeat_interleave(128, 1)
    torch.testing.assert_close(restored, normalised.float(), atol=0.01, rtol=0.08)
    assert scales.stride() == ((1, 4) if layout else (2, 1))
    return table.calls["ours"] > before[0], len(quantisings) > before[1]


def new_norm(kind=RMSNorm):
    norm = kind(256, eps=1e-5)
    norm.weight.data = torch.randn(256).bfloat16()
    return norm


fp8_kernel._run_per_token_group_quant_8bit_kernel = on_the_cpu
load_plugins()
torch.manual_seed(1)
THEIRS, FUSED, BOTH = (False, True), (True, False), (True, True)
DEEP_GEMM = {"column_major_scales": True, "scale_tma_aligned": True}

with torch.inference_mode():
    for add in (True, False):
        norm = new_norm()
        assert [layer(norm, add=add, **DEEP_GEMM) for _ in range(3)] == [THEIRS, FUSED, FUSED]
        assert layer(norm, add=add) == BOTH  # another layout of scales
        assert [layer(norm, rows=4, add=add) for _ in range(2)] == [THEIRS] * 2  # not in the table
    norm = new_norm()
    assert [layer(norm, between=lambda rows: rows.mul_(2)) for _ in range(6)] == [THEIRS] * 6
    norm = new_norm(type("AModelsOwnNorm", (RMSNorm,), {}))
    assert [layer(norm) for _ in range(2)] == [THEIRS] * 2
