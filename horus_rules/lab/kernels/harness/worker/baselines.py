"""What a kernel is timed against, when that is PyTorch's. Each takes a call's tensors, and gives a call."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

Call = Callable[[], object]
Offers = Iterator[tuple[str, Callable[..., Call]]]


def library(template: Any, shape: Any) -> Offers:
    match shape.template:
        case "skinny_gemm" if shape.dtype == "fp8":
            yield "cuBLASLt with one scale an operand", _scaled_multiply
        case "skinny_gemm":
            yield "cuBLAS", lambda x, weight, out: partial(torch.mm, x, weight.T, out=out)
        case "decode_attention" if not shape.ragged:
            for backend in (
                SDPBackend.FLASH_ATTENTION,
                SDPBackend.CUDNN_ATTENTION,
                SDPBackend.EFFICIENT_ATTENTION,
            ):
                for folded in (False, True):
                    name = f"PyTorch's {backend.name.lower()} on an unpaged {shape.dtype} cache"
                    yield name, partial(_attention, shape, backend, folded)
        case "moe_gemm" if shape.dtype == "bf16":
            yield "PyTorch's grouped_mm", partial(_grouped_multiply, shape)
        case "moe_gemm" if shape.dtype == "fp8":
            yield "PyTorch's _scaled_grouped_mm with a scale a row", partial(_grouped_multiply, shape)
        case "overlap_gemm_allreduce" | "overlap_moe_dispatch":
            yield "the same in one chunk", _later(partial(template.launch, shape, template.Config(chunks=1)))


def compiled(template: Any, shape: Any) -> Offers:
    if shape.template == "rope_kv_write":  # whose reference copies the whole cache
        rotate, write = _rope_stages(template, shape)
        yield "torch.compile", _later(_compiled(lambda **tensors: (rotate(**tensors), write(**tensors))))
    elif shape.template != "moe_gemm" and not hasattr(shape, "ranks"):  # whose references wait for the GPU
        reference, outputs = (
            _compiled(partial(template.reference, shape)),
            template.make_outputs(shape, "meta"),
        )
        yield (
            "torch.compile",
            _later(lambda **given: reference(**{n: given[n] for n in given if n not in outputs})),
        )


def unfused(template: Any, shape: Any) -> Offers:
    """One good kernel for each step, as an engine has them."""
    name, shared = "the unfused kernels", import_module("horus_kernels._shared")
    quantise = _compiled(lambda rows: shared.quantised(rows.float(), shape.quant, shape.group))
    match shape.template:
        case "norm_scale_quant":
            norm = _compiled(partial(_add_and_norm, shape.eps))
            yield name, _later(lambda x, weight, residual=None, **_: quantise(norm(x, weight, residual)))
        case "silu_mul_quant":
            activate = _compiled(lambda x: functional.silu(x[:, : shape.width]) * x[:, shape.width :])
            yield name, _later(lambda x, **_: quantise(activate(x)))
        case "rope_kv_write":
            rotate, write = map(_compiled, _rope_stages(template, shape))
            yield name, _later(lambda **tensors: (rotate(**tensors), write(**tensors)))
        case "topk_topp_sample":
            yield name, _later(lambda tokens, **inputs: template.reference(shape, **inputs))


def own(template: Any, shape: Any) -> Offers:
    yield "the template's default", _later(partial(template.launch, shape, template.default_config(shape)))


def _later(function: Callable[..., object]) -> Callable[..., Call]:
    return lambda **tensors: partial(function, **tensors)


def _compiled(function: Callable[..., Any]) -> Any:
    return torch.compile(function, fullgraph=True, dynamic=False)


def _add_and_norm(eps: float, x: Any, weight: Any, residual: Any) -> Any:
    return functional.rms_norm(x if residual is None else residual.add_(x), weight.shape, weight, eps)


def _rope_stages(template: Any, shape: Any) -> tuple[Callable[..., None], Callable[..., None]]:
    def rotate(**tensors: Any) -> None:
        for name in "qk":
            tensors[name].copy_(template._rotated(shape, tensors, name))

    def write(**tensors: Any) -> None:
        for name in "kv":
            cache, rows = tensors[f"{name}_cache"], tensors[name]
            rows = rows / tensors[f"{name}_scale"] if shape.cache == "fp8" else rows
            cache[tensors["slots"] // shape.page, tensors["slots"] % shape.page] = rows.to(cache.dtype)

    return rotate, write


def _scaled_multiply(x: Any, weight: Any, out: Any, **_: Any) -> Call:
    one = torch.ones((), device=x.device)
    return partial(torch._scaled_mm, x, weight.T, one, one, out_dtype=out.dtype)


def _attention(shape: Any, backend: Any, folded: bool, q: Any, pages: Any, **tensors: Any) -> Call:
    """`folded` passes a KV head's query heads as so many tokens, which some back ends do better at."""
    keys, values = (
        tensors[name].to(q.dtype)[pages].flatten(1, 2)[:, : shape.context].transpose(1, 2).contiguous()
        for name in ("k_cache", "v_cache")
    )
    query = q.unflatten(1, (shape.kv_heads, -1)) if folded else q[:, :, None]

    def attend() -> Any:
        with sdpa_kernel(backend):
            return functional.scaled_dot_product_attention(query, keys, values, enable_gqa=not folded)

    return attend


def _grouped_multiply(shape: Any, x: Any, weight: Any, expert_ids: Any, out: Any, **_: Any) -> Call:
    experts = torch.arange(shape.experts, dtype=expert_ids.dtype, device=x.device)
    scales = [torch.ones(size, device=x.device) for size in (expert_ids.numel(), weight.shape[:2])]

    def multiply() -> Any:
        ranked, order = expert_ids.flatten().sort()
        ends = torch.searchsorted(ranked, experts, right=True, out_int32=True)
        rows = x.view(torch.uint8)[order // shape.top_k].view(x.dtype)
        if shape.dtype == "fp8":
            products = torch._scaled_grouped_mm(rows, weight.mT, *scales, offs=ends, out_dtype=out.dtype)
        else:
            products = functional.grouped_mm(rows, weight.mT, offs=ends)
        return out.view(-1, shape.n).index_copy_(0, order, products)

    return multiply
