"""Loads five exported packages as vLLM would, over stand-ins for its GPU operators that note their calls.

The schemas are vLLM 0.32's. Run it with the packages on PYTHONPATH and the reference standing in.
"""

import sys
from functools import partial
from importlib import import_module
from importlib.metadata import entry_points
from types import ModuleType

import torch

NORM = "Tensor! result, Tensor input, Tensor weight, Tensor! scale, float epsilon, "
NORM += "Tensor? scale_ub, Tensor!? residual"
SCHEMAS = {
    "rms_norm_dynamic_per_token_quant": NORM,
    "rms_norm_per_block_quant": f"{NORM}, int group_size, bool is_scale_transposed",
    "silu_and_mul_per_block_quant": "Tensor! out, Tensor input, Tensor! scales, int group_size, "
    "Tensor? scale_ub=None, bool is_scale_transposed=False",
    "cutlass_scaled_mm": "Tensor! out, Tensor a, Tensor b, Tensor a_scales, Tensor b_scales, Tensor? bias",
}
theirs, library, ops = [], torch.library.Library("_C", "DEF"), torch.ops._C
for name, schema in SCHEMAS.items():
    library.define(f"{name}({schema}) -> ()")
    library.impl(name, lambda *_, name=name: theirs.append(name), "CPU")
for name in ("vllm._custom_ops", "vllm.v1.sample.ops.topk_topp_sampler", "vllm.importer"):
    sampler = sys.modules[name] = ModuleType(name)
    sampler.flashinfer_sample = getattr(
        sys.modules["vllm._custom_ops"], "flashinfer_sample", lambda *_: "theirs"
    )
backend = sys.modules["vllm.v1.attention.backends.flash_attn"] = ModuleType("backend")
backend.flash_attn_varlen_func = lambda **_: theirs.append("attention")
for point in entry_points(group="vllm.general_plugins"):
    point.load()()


def right(template, call, **fields):
    kernel = import_module(f"horus_{template}.{template}")
    shape = kernel.Shape(**fields)
    inputs, outputs = kernel.make_inputs(shape, 1, "cpu"), kernel.make_outputs(shape, "cpu")
    if "scales" in outputs:  # by column and padded, as DeepGEMM takes them
        outputs["scales"] = torch.zeros(shape.groups, 8).T[: shape.rows]
    given = {name: tensor.clone() for name, tensor in inputs.items()}
    call(**given, **outputs)
    results = outputs | {name: given[name] for name in kernel.UPDATES if name in given}
    return not any(each.wrong().any() for each in kernel.compare(shape, inputs, results))


def by_block(x, weight, out, scales, residual=None):
    ops.rms_norm_per_block_quant(out, x, weight, scales, 0.5, None, residual, 128, True)


def by_token(x, weight, out, scales, residual=None):
    dense = scales.contiguous()
    ops.rms_norm_dynamic_per_token_quant(out, x, weight, dense, 0.5, None, residual)
    scales.copy_(dense)


def activate(x, out, scales):
    ops.silu_and_mul_per_block_quant(out, x, scales, 128, None, True)


def scaled(x, weight, x_scales, weight_scales, out):
    ops.cutlass_scaled_mm(out, x, weight.T, x_scales, weight_scales.T, None)


def attend(q, k_cache, v_cache, pages, lengths, out, **changes):
    """As the back end calls it for a decode step."""
    call = {
        "q": q,
        "k": k_cache,
        "v": v_cache,
        "out": out,
        "block_table": pages,
        "seqused_k": lengths,
        "max_seqlen_q": 1,
    }
    call |= {
        "cu_seqlens_q": torch.arange(4),
        "max_seqlen_k": 4096,
        "softmax_scale": 8**-0.5,
        "causal": True,
        "softcap": 0,
    }
    call |= {
        "window_size": [-1, -1],
        "k_descale": torch.ones(3, 2),
        "fa_version": 3,
        "num_splits": 32,
        "s_aux": None,
    }
    backend.flash_attn_varlen_func(**call | changes)


def linear(x, weight, out):
    out.copy_(torch.nn.functional.linear(x, weight))


def into(x, weight, out):  # as Inductor's code calls it
    torch.mm(x, weight.T, out=out)


for residual in (True, False):
    assert right("norm_scale_quant", by_block, rows=3, width=256, group=128, residual=residual, eps=0.5)
    assert right("norm_scale_quant", by_token, rows=3, width=256, residual=residual, eps=0.5)
assert right("silu_mul_quant", activate, rows=3, width=256, group=128)
assert all(right("skinny_gemm", scaled, m=3, n=256, k=256, dtype="fp8", group=group) for group in (0, 128))
assert theirs == []

right("norm_scale_quant", by_block, rows=4, width=256, group=128)
right("silu_mul_quant", activate, rows=3, width=128, group=128)
right("skinny_gemm", scaled, m=2, n=256, k=256, dtype="fp8")
assert theirs == ["rms_norm_per_block_quant", "silu_and_mul_per_block_quant", "cutlass_scaled_mm"]

theirs.clear()
DECODE = {"requests": 3, "context": 40, "heads": 4, "kv_heads": 2, "head_size": 8, "ragged": True}
assert right("decode_attention", attend, **DECODE) and not theirs
OTHERS = {
    "max_seqlen_q": 2,
    "window_size": [7, 0],
    "softcap": 30.0,
    "softmax_scale": 1.0,
    "s_aux": torch.zeros(4),
}
for name, value in (OTHERS | {"return_softmax_lse": True, "a_later_option": 1}).items():
    right("decode_attention", partial(attend, **{name: value}), **DECODE)
    assert theirs.pop() == "attention"

calls = import_module("horus_skinny_gemm.table").calls
for m, ours in ((3, 2), (4, 0)):
    before = calls["ours"]
    assert all(right("skinny_gemm", call, m=m, n=256, k=256) for call in (linear, into))
    assert calls["ours"] - before == ours

logits, one = torch.randn(3, 50, generator=torch.manual_seed(1)), torch.ones(3, dtype=torch.int32)
assert torch.equal(sampler.flashinfer_sample(logits, one, None), logits.argmax(1))
assert torch.equal(sampler.flashinfer_sample(logits, None, one * 1e-3), logits.argmax(1))
assert sampler.flashinfer_sample(logits[:2], one[:2], None) == "theirs"
