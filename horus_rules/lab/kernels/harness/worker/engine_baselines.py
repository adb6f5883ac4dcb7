"""What a kernel is timed against, when that is an engine's own operator. One that fails is passed over."""

from functools import partial
from typing import Any

import torch

from .baselines import Call, Offers


def vllm(template: Any, shape: Any) -> Offers:
    match shape.template:
        case "norm_scale_quant":
            yield (
                f"vLLM's rms_norm_{'per_block' if shape.group else 'dynamic_per_token'}_quant",
                partial(_norm, shape),
            )
        case "silu_mul_quant" if shape.group:
            yield "vLLM's silu_and_mul_per_block_quant", partial(_activation, shape)
        case "rope_kv_write" if not shape.qk_norm:
            yield "vLLM's rotary_embedding and reshape_and_cache_flash", partial(_rope, shape)
        case "topk_topp_sample":
            yield "vLLM's flashinfer_sample", partial(_sample, shape)
        case "skinny_gemm" if shape.dtype == "fp8":
            yield "vLLM's cutlass_scaled_mm", partial(_scaled_multiply, shape)
        case "decode_attention" if shape.cache == "same":
            yield "vLLM's FlashAttention", partial(_attention, shape)
        case "moe_gemm":
            yield "vLLM's fused_moe_kernel", partial(_experts, shape)


def sglang(template: Any, shape: Any) -> Offers:
    if getattr(shape, "quant", None) == "fp8":
        step = "RMSNorm" if shape.template == "norm_scale_quant" else "SiluAndMul"
        yield f"SGLang's {step} and its quantise kernel", partial(_sglang_pair, shape)
    elif shape.template == "skinny_gemm" and shape.group:
        yield "SGLang's DeepGEMM", _sglang_multiply
    elif shape.template == "rope_kv_write" and shape.cache == "same" and not shape.qk_norm:
        yield "SGLang's apply_rope_inplace_with_kvcache", partial(_sglang_rope, shape)
    elif shape.template == "decode_attention" and shape.cache == "same":
        yield "SGLang's FlashAttention 3", _sglang_attention


def _ops() -> Any:
    from vllm import _custom_ops

    return _custom_ops


def _norm(shape: Any, x: Any, weight: Any, out: Any, residual: Any = None, **_: Any) -> Call:
    given = x, weight, shape.eps, out.dtype
    if shape.group:
        return partial(_ops().rms_norm_per_block_quant, *given, [1, shape.group], residual=residual)
    return partial(_ops().rms_norm_dynamic_per_token_quant, *given, residual=residual)


def _activation(shape: Any, x: Any, out: Any, **_: Any) -> Call:
    return partial(_ops().silu_and_mul_per_block_quant, x, shape.group, out.dtype)


def _rope(shape: Any, q: Any, k: Any, v: Any, positions: Any, cos_sin: Any, **rest: Any) -> Call:
    ops, one = _ops(), torch.ones((), device=q.device)
    caches = rest["k_cache"], rest["v_cache"], rest["slots"], "fp8" if shape.cache == "fp8" else "auto"

    def both() -> None:
        ops.rotary_embedding(positions, q, k, shape.head_size, cos_sin, not shape.interleaved)
        ops.reshape_and_cache_flash(k, v, *caches, one, one)

    return both


def _sample(shape: Any, logits: Any, top_k: Any, top_p: Any, **_: Any) -> Call:
    from vllm.v1.sample.ops.topk_topp_sampler import flashinfer_sample

    return partial(flashinfer_sample, logits, torch.where(top_k > 0, top_k, shape.vocabulary), top_p)


def _scaled_multiply(shape: Any, x: Any, weight: Any, x_scales: Any, weight_scales: Any, out: Any) -> Call:
    scales = (x_scales.T.contiguous().T, weight_scales.T) if shape.group else (x_scales, weight_scales)
    return partial(_ops().cutlass_scaled_mm, x, weight.T, *scales, out.dtype)


def _attention(shape: Any, q: Any, k_cache: Any, v_cache: Any, pages: Any, lengths: Any, out: Any) -> Call:
    from vllm.v1.attention.backends.fa_utils import flash_attn_varlen_func, get_flash_attn_version

    starts = torch.arange(shape.requests + 1, dtype=torch.int32, device=q.device)
    paging = {"seqused_k": lengths, "block_table": pages, "fa_version": get_flash_attn_version()}
    return partial(flash_attn_varlen_func, q, k_cache, v_cache, 1, starts, shape.context, out=out, **paging)


def _experts(shape: Any, x: Any, weight: Any, expert_ids: Any, out: Any, **rest: Any) -> Call:
    import triton.language as tl
    from vllm.model_executor.layers.fused_moe.fused_moe import (
        invoke_fused_moe_triton_kernel,
        try_get_optimal_moe_config,
    )
    from vllm.model_executor.layers.fused_moe.moe_align_block_size import moe_align_block_size

    fp8, block = shape.dtype == "fp8", [shape.group] * 2 if shape.group else None
    hidden, inner = (shape.n, shape.k) if shape.gated else (shape.k, shape.n // 2)  # down, or gate and up
    sizes = (shape.experts, 2 * inner, hidden), (shape.experts, hidden, inner)
    tiles = try_get_optimal_moe_config(*sizes, shape.top_k, "fp8_w8a8" if fp8 else None, shape.m, block)
    operands = x, weight, out, rest.get("x_scales"), rest.get("weight_scales"), rest.get("gates")
    kind = getattr(tl, str(out.dtype).removeprefix("torch."))
    formats = fp8, False, False, False, fp8 and not block, block

    def multiply() -> None:
        aligned = moe_align_block_size(expert_ids, tiles["BLOCK_SIZE_M"], shape.experts)
        invoke_fused_moe_triton_kernel(*operands, *aligned, shape.gated, shape.top_k, tiles, kind, *formats)

    return multiply


def _sglang_pair(shape: Any, x: Any, weight: Any = None, residual: Any = None, **_: Any) -> Call:
    from sglang.kernels.ops.quantization.fp8_kernel import sglang_per_token_group_quant_fp8 as quantise
    from sglang.srt.layers.activation import SiluAndMul
    from sglang.srt.layers.layernorm import RMSNorm

    group = shape.group or shape.width
    if weight is None:
        activation = SiluAndMul()
        return lambda: quantise(activation(x), group)
    norm = RMSNorm(shape.width, shape.eps)
    norm.weight.data = weight
    return lambda: quantise(norm(x) if residual is None else norm(x, residual)[0], group)


def _sglang_multiply(x: Any, weight: Any, x_scales: Any, weight_scales: Any, out: Any) -> Call:
    from sglang.kernels.ops.gemm.fp8_kernel import w8a8_block_fp8_matmul_deepgemm as multiply
    from sglang.kernels.ops.quantization.fp8_kernel import create_per_token_group_quant_fp8_output_scale

    scales = create_per_token_group_quant_fp8_output_scale(x.shape, x.device, 128, True, True, False)
    return partial(multiply, x, weight, scales.copy_(x_scales), weight_scales, [128, 128], out.dtype, out)


def _sglang_rope(shape: Any, q: Any, k: Any, v: Any, positions: Any, cos_sin: Any, **rest: Any) -> Call:
    from sglang.kernels.ops.attention.rope import apply_rope_inplace_with_kvcache as rotate

    caches = (rest[name].flatten(0, 1).flatten(1) for name in ("k_cache", "v_cache"))
    slots = rest["slots"].clamp_min(0)  # SGLang writes its padding to slot 0
    return partial(rotate, q, k, v, *caches, cos_sin.float(), positions, slots, is_neox=not shape.interleaved)


def _sglang_attention(q: Any, k_cache: Any, v_cache: Any, pages: Any, lengths: Any, out: Any) -> Call:
    from sglang.kernels.ops.attention.flash_attention import flash_attn_with_kvcache

    starts = torch.arange(len(q) + 1, dtype=torch.int32, device=q.device)
    paging = {"page_table": pages, "cache_seqlens": lengths, "cu_seqlens_q": starts, "max_seqlen_q": 1}
    return partial(flash_attn_with_kvcache, q, k_cache, v_cache, causal=True, out=out, **paging)
