"""Drives SGLang's own layers, functions and plugin loader. Only the CUDA kernels are replaced."""

import sys
from functools import partial
from types import ModuleType, SimpleNamespace

import torch
from horus_decode_attention import decode_attention
from horus_norm_scale_quant import _shared, table
from horus_rope_kv_write import rope_kv_write
from horus_silu_mul_quant import table as activation_table
from horus_skinny_gemm import skinny_gemm
from sglang.kernels.ops.attention import rope
from sglang.kernels.ops.gemm import fp8_kernel as gemm
from sglang.kernels.ops.quantization import fp8_kernel
from sglang.srt.layers.activation import SiluAndMul
from sglang.srt.layers.layernorm import RMSNorm
from sglang.srt.layers.quantization import fp8_utils
from sglang.srt.plugins import load_plugins

sys.modules["sgl_kernel"] = ModuleType("sgl_kernel")  # which is built only for GPUs
sys.modules["sgl_kernel"].merge_state_v2 = None
from sglang.srt.layers.attention.flashattention_backend import FlashAttentionBackend  # noqa: E402

quantisings, theirs = [], []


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
    quantise(normalised, **layout)
    return table.calls["ours"] > before[0], len(quantisings) > before[1]


def activation(act, rows=3, **layout):
    x, before = torch.randn(rows, 512).bfloat16(), (activation_table.calls["ours"], len(quantisings))
    torch.testing.assert_close(result := act(x), act.forward_native(x), atol=0.02, rtol=0.02)
    quantise(result, **layout)
    return activation_table.calls["ours"] > before[0], len(quantisings) > before[1]


def quantise(rows, **layout):
    out, scales = fp8_kernel.sglang_per_token_group_quant_fp8(rows.view(-1, 256), 128, **layout)
    restored = out.float() * scales.repeat_interleave(128, 1)
    torch.testing.assert_close(restored, rows.float(), atol=0.01, rtol=0.08)
    assert scales.stride() == ((1, 4) if layout else (2, 1))


def right(template, shape, call):
    inputs, outputs = template.make_inputs(shape, 1, "cpu"), template.make_outputs(shape, "cpu")
    given = {name: tensor.clone() for name, tensor in inputs.items()}
    call(**given, **outputs)
    results = outputs | {name: given[name] for name in template.UPDATES}
    return not any(each.wrong().any() for each in template.compare(shape, inputs, results))


def rotate(q, k, v, k_cache, v_cache, positions, slots, cos_sin):
    """As RotaryEmbedding.forward_cuda calls it."""
    store = rope.FusedSetKVBufferArg(v.flatten(1), k_cache.flatten(1), v_cache.flatten(1), slots)
    rope.apply_rope_with_cos_sin_cache_inplace(
        positions=positions, q=q, k=k, cos_sin_cache=cos_sin.float(), is_neox=True, fused_args=store
    )


def attend(q, k_cache, v_cache, pages, lengths, out, window=(-1, -1)):
    """As FlashAttentionBackend.forward_decode calls it."""
    backend = SimpleNamespace(_fa_kernels={3: (None, lambda **_: theirs.append("attention") or out)})
    call = {
        "q": q,
        "k_cache": k_cache,
        "v_cache": v_cache,
        "page_table": pages,
        "cache_seqlens": lengths,
        "max_seqlen_q": 1,
    }
    call |= {
        "softmax_scale": 8**-0.5,
        "causal": True,
        "window_size": window,
        "softcap": 0.0,
        "return_softmax_lse": False,
    }
    out.copy_(FlashAttentionBackend.flash_attn_with_kvcache(backend, **call, num_splits=0, out=None, ver=3))


def multiply(x, weight, x_scales, weight_scales, out):
    operands = x, weight, x_scales, weight_scales, [128, 128]
    out.copy_(fp8_utils.w8a8_block_fp8_matmul_deepgemm(*operands, output_dtype=out.dtype, output=None))


def new_norm(kind=RMSNorm):
    norm = kind(256, eps=1e-5)
    norm.weight.data = torch.randn(256).bfloat16()
    return norm


fp8_kernel._run_per_token_group_quant_8bit_kernel = on_the_cpu
rope.apply_rope_inplace_with_kvcache = lambda *_, **__: theirs.append("rope")
gemm.deep_gemm_fp8_fp8_bf16_nt = lambda *_: theirs.append("multiply")
gemm.deep_gemm_wrapper.ENABLE_JIT_DEEPGEMM = True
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

    act = SiluAndMul()
    act._forward_method = act.forward_native
    assert [activation(act, **DEEP_GEMM) for _ in range(3)] == [THEIRS, FUSED, FUSED]
    assert [activation(act), activation(act, rows=4), activation(act, rows=4)] == [BOTH, THEIRS, THEIRS]

    decode = decode_attention.Shape(3, 40, 4, 2, 8, page=1, ragged=True)
    assert right(rope_kv_write, rope_kv_write.Shape(3, 4, 2, 8, page=1), rotate)
    assert right(skinny_gemm, skinny_gemm.Shape(3, 192, 256, "fp8", 128), multiply)
    assert right(decode_attention, decode, attend) and not theirs
    right(rope_kv_write, rope_kv_write.Shape(4, 4, 2, 8, page=1), rotate)
    right(decode_attention, decode, partial(attend, window=(7, 0)))
    right(skinny_gemm, skinny_gemm.Shape(4, 192, 256, "fp8", 128), multiply)
    assert theirs == ["rope", "attention", "multiply"]
