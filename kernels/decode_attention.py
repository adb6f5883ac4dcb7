"""Attention of one new token a request over a paged KV cache, grouped-query and split along the context.

A program takes one KV head with all its query heads, so the cache is read once. Each request's own length is
divided among the splits on the GPU, so one captured graph serves every length. Each split goes to its own
fp32 buffer, and a second kernel merges them.

A cache is [pages, page, kv_heads, head_size], in any order in memory. `pages` lists each request's pages.
Nothing past a request's length is read, and a length of 0 gives zeros.
"""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from ._shared import (
    DTYPES,
    SMS,
    BaseShape,
    Comparison,
    Cost,
    Device,
    Float,
    Random,
    Tensors,
    cdiv,
    dot,
    empty,
    narrow,
    options,
    power_of_two,
    rounded,
    span,
    strided,
    tl,
    triton,
)


@dataclass(frozen=True)
class Shape(BaseShape):
    template = "decode_attention"
    requests: int
    context: int  # the tokens of the longest request; the kernel itself reads only `lengths`
    heads: int
    kv_heads: int
    head_size: int
    page: int = 16
    dtype: Float = "bf16"
    cache: Literal["same", "fp8"] = "same"  # fp8 holds each value over `k_scale` or `v_scale`
    ragged: bool = False  # made-up lengths fall evenly from `context` to 0

    def validate(self) -> None:
        self.require(
            self.heads % self.kv_heads == 0, f"kv_heads {self.kv_heads} does not divide {self.heads}"
        )
        self.require(self.heads <= 32 * self.kv_heads, f"heads {self.heads} is above 32 for each KV head")
        self.require(self.head_size <= 256, f"head_size {self.head_size} is above 256")

    @property
    def cache_dtype(self) -> str:
        return self.dtype if self.cache == "same" else self.cache

    @property
    def lengths(self) -> list[int]:
        fall = self.ragged * self.context
        return [self.context - fall * index // max(self.requests - 1, 1) for index in range(self.requests)]


@dataclass(frozen=True)
class Config:
    block: int  # tokens read at a time
    splits: int
    warps: int
    stages: int


UPDATES = ()
REGULAR = (Shape(2, 256, 8, 2, 128), Shape(1, 384, 8, 1, 128, cache="fp8"))
AWKWARD = (
    Shape(4, 331, 3, 1, 80, 5, "fp16", ragged=True),
    Shape(1, 1, 1, 1, 8, 1, "fp32"),
    Shape(3, 70, 34, 2, 64, 1, cache="fp8", ragged=True),
)
BENCHMARK = (
    *(Shape(*batch, heads, 8, 128) for heads in (32, 64) for batch in ((1, 32768), (16, 4096), (128, 1024))),
    Shape(1, 131072, 8, 1, 128),
    Shape(16, 4096, 32, 8, 128, cache="fp8"),
)


def default_config(shape: Shape) -> Config:
    """As many splits as give each SM two programs at once, while each has two blocks to read."""
    block = 16 if shape.dtype == "fp32" else 64 if shape.head_size <= 128 else 32
    splits = min(2 * SMS // (shape.requests * shape.kv_heads), shape.context // (2 * block), 128)
    return Config(block, max(splits, 1), 4, 5)


def search_space(shape: Shape) -> list[Config]:
    others = [
        Config(block, splits, warps, stages)
        for block, warps in ((32, 2), (32, 4), (64, 4), (128, 4), (128, 8))
        for splits in (1, 2, 4, 8, 16, 32, 64, 128)
        for stages in (3, 5, 7)
        if splits == 1
        or (splits * block <= shape.context and splits * shape.requests * shape.kv_heads <= 16 * SMS)
    ]
    return list(dict.fromkeys([default_config(shape), *others]))


def cost(shape: Shape) -> Cost:
    values = sum(shape.lengths) * shape.head_size
    cached = 2 * values * shape.kv_heads * DTYPES[shape.cache_dtype].itemsize
    rows = 2 * shape.requests * shape.heads * shape.head_size * DTYPES[shape.dtype].itemsize
    return Cost(cached + rows, 4 * values * shape.heads, shape.dtype)


def make_inputs(shape: Shape, seed: int, device: Device) -> Tensors:
    random, each = Random(seed, device), cdiv(shape.context, shape.page)
    size = (shape.requests * each, shape.page, shape.kv_heads, shape.head_size)
    inputs = {
        "q": random.normal(shape.requests, shape.heads, shape.head_size, dtype=shape.dtype, spread=1.5),
        "k_cache": random.normal(*size, dtype=shape.cache_dtype),
        "v_cache": random.normal(*size, dtype=shape.cache_dtype),
        "pages": random.order(size[0]).view(shape.requests, each).int(),
        "lengths": torch.tensor(shape.lengths, dtype=torch.int32, device=device)[
            random.order(shape.requests)
        ],
    }
    if shape.cache == "fp8":
        inputs |= {name: random.uniform(1, low=0.5, high=1.5) for name in ("k_scale", "v_scale")}
    return inputs


def make_outputs(shape: Shape, device: Device) -> Tensors:
    return {"out": empty(shape.requests, shape.heads, shape.head_size, dtype=shape.dtype, device=device)}


def _exact(shape: Shape, inputs: Tensors) -> Tensor:
    q, pages = inputs["q"].float().unflatten(1, (shape.kv_heads, -1)), inputs["pages"]
    seen = torch.arange(pages.shape[1] * shape.page, device=q.device) < inputs["lengths"][:, None]
    pages = pages * seen[:, :: shape.page]
    k, v = (
        inputs[f"{name}_cache"][pages].flatten(1, 2).float() * inputs.get(f"{name}_scale", 1) for name in "kv"
    )
    scores = torch.einsum("rhgd,rthd->rhgt", q, k) / math.sqrt(shape.head_size)
    unseen = ~seen[:, None, None]
    weights = scores.masked_fill(unseen, -math.inf).softmax(3).masked_fill(unseen, 0)
    return torch.einsum("rhgt,rthd->rhgd", weights, v.masked_fill(~seen[..., None, None], 0)).flatten(1, 2)


def reference(shape: Shape, **inputs: Tensor) -> Tensors:
    return {"out": _exact(shape, inputs).to(DTYPES[shape.dtype])}


def compare(shape: Shape, inputs: Tensors, results: Tensors) -> list[Comparison]:
    """Every fused attention rounds the probabilities before it multiplies, which `noise` allows for."""
    return [rounded("out", results["out"], _exact(shape, inputs), noise=4)]


def launch(shape: Shape, config: Config, *, out: Tensor, **inputs: Tensor) -> None:
    rows, splits, group = (shape.requests, shape.heads), config.splits, shape.heads // shape.kv_heads
    parts, log_sums = out[:, :, None], None
    if splits > 1:
        parts = empty(*rows, splits, shape.head_size, dtype="fp32", device=out.device)
        log_sums = empty(*rows, splits, dtype="fp32", device=out.device)
    sizes = {"HEADS": shape.heads, "SIZE": shape.head_size, "PADDED": power_of_two(shape.head_size, low=16)}
    names = ("q", "k_cache", "v_cache", "pages", "lengths")
    _decode_attention[(shape.requests * shape.kv_heads, splits)](
        *(argument for name in names for argument in strided(inputs[name])),
        inputs.get("k_scale"), inputs.get("v_scale"), *strided(parts), log_sums,
        math.log2(math.e) / math.sqrt(shape.head_size), **sizes, GROUP=group, PAGE=shape.page, SPLITS=splits,
        ROWS=power_of_two(group, low=16), BLOCK=config.block, **options(config.warps, config.stages),
    )  # fmt: skip
    if splits > 1:
        block = power_of_two(splits)
        warps = power_of_two(block * sizes["PADDED"] / 1024, 4, 16)
        _merge_attn_states[rows](
            parts, log_sums, *strided(out), **sizes, SPLITS=splits, BLOCK=block, **options(warps)
        )


@triton.jit
def _decode_attention(
    q, q_strides, k_cache, k_strides, v_cache, v_strides, pages, page_strides, lengths, length_strides,
    k_scale, v_scale, parts, part_strides, log_sums, scale,
    HEADS: tl.constexpr, SIZE: tl.constexpr, PADDED: tl.constexpr, GROUP: tl.constexpr, PAGE: tl.constexpr,
    SPLITS: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    program, split = tl.program_id(0).to(tl.int64), tl.program_id(1)
    request, kv_head = program // (HEADS // GROUP), program % (HEADS // GROUP)
    head, in_group = span(kv_head * GROUP, ROWS), tl.arange(0, ROWS) < GROUP
    column = span(0, PADDED)[None, :]
    in_head = (column < SIZE) | (SIZE == PADDED)
    q += request * q_strides[0] + head[:, None] * q_strides[1] + column * q_strides[2]
    queries = tl.load(q, in_group[:, None] & in_head, 0.0)
    if k_scale is not None:
        scale *= tl.load(k_scale)
        if queries.dtype == tl.bfloat16:  # fp8 becomes fp16 in one instruction a pair, and bf16 in four
            queries = queries.to(tl.float32).to(tl.float16)

    length = tl.load(lengths + request * length_strides[0]).to(tl.int32)
    share = tl.cdiv(length, SPLITS * BLOCK) * BLOCK
    end = tl.minimum((split + 1) * share, length)
    pages += request * page_strides[0]
    k_cache += kv_head * k_strides[2] + column * k_strides[3]
    v_cache += kv_head * v_strides[2] + column * v_strides[3]

    peak = tl.full((ROWS,), -float("inf"), tl.float32)
    mass, total = tl.zeros((ROWS,), tl.float32), tl.zeros((ROWS, PADDED), tl.float32)
    for start in range(split * share, end, BLOCK):
        token = start + tl.arange(0, BLOCK)
        page = tl.load(pages + (token // PAGE).to(tl.int64) * page_strides[1], token < end, 0).to(tl.int64)
        place, inside = (token % PAGE).to(tl.int64), (token < end)[:, None] & in_head
        k = tl.load(k_cache + (page * k_strides[0] + place * k_strides[1])[:, None], inside, 0.0)
        v = tl.load(v_cache + (page * v_strides[0] + place * v_strides[1])[:, None], inside, 0.0)
        scores = dot(queries, tl.trans(k.to(queries.dtype)), tl.zeros((ROWS, BLOCK), tl.float32))
        scores = tl.where((token < end)[None, :], scores * scale, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        total = dot(narrow(weights, queries.dtype), v.to(queries.dtype), total * fade[:, None])
        peak, mass = higher, mass * fade + tl.sum(weights, 1)

    mass = tl.where(mass == 0, 1.0, mass)  # an empty split gives zeros, and a log sum of minus infinity
    total /= mass[:, None]
    if v_scale is not None:
        total *= tl.load(v_scale)
    parts += request * part_strides[0] + head[:, None] * part_strides[1] + split * part_strides[2]
    tl.store(
        parts + column * part_strides[3], narrow(total, parts.dtype.element_ty), in_group[:, None] & in_head
    )
    if log_sums is not None:
        tl.store(log_sums + (request * HEADS + head) * SPLITS + split, peak + tl.log2(mass), in_group)


@triton.jit
def _merge_attn_states(
    parts, log_sums, out, out_strides,
    HEADS: tl.constexpr, SIZE: tl.constexpr, PADDED: tl.constexpr, SPLITS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    request, head = tl.program_id(0).to(tl.int64), tl.program_id(1).to(tl.int64)
    part, used = span((request * HEADS + head) * SPLITS, BLOCK), tl.arange(0, BLOCK) < SPLITS
    column = span(0, PADDED)
    logs = tl.load(log_sums + part, used, -float("inf"))
    values = tl.load(
        parts + part[:, None] * SIZE + column[None, :], used[:, None] & (column < SIZE)[None, :], 0.0
    )
    weights = tl.exp2(logs - tl.maximum(tl.max(logs), -1e38))
    mass = tl.maximum(tl.sum(weights), 1.0)  # the best split weighs 1, unless all are empty
    merged = tl.sum(values * weights[:, None], 0) / mass
    out += request * out_strides[0] + head * out_strides[1]
    tl.store(out + column * out_strides[2], narrow(merged, out.dtype.element_ty), column < SIZE)
