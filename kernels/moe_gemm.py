"""Each token times the weights of each of its experts, as one grouped multiply in BF16, FP16 or FP8.

The first kernel sorts the (token, expert) pairs by expert. The second is launched with the most tiles that
any routing could need, and each finds its expert from the counts, so the host never learns the routing.

An id outside 0 to `experts` - 1, as for an expert on another GPU, gives zeros. For the down projection, pass
each pair as a token of its own with `top_k` 1, and `gated` to multiply it by the router's weight.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from ._shared import (
    DTYPES,
    BaseShape,
    Comparison,
    Cost,
    Device,
    Random,
    Tensors,
    cdiv,
    dot,
    empty,
    narrow,
    options,
    power_of_two,
    restored,
    rounded,
    span,
    strided,
    tl,
    triton,
)


@dataclass(frozen=True)
class Shape(BaseShape):
    template = "moe_gemm"
    m: int  # tokens
    n: int
    k: int
    experts: int
    top_k: int
    dtype: Literal["bf16", "fp16", "fp32", "fp8"] = "bf16"  # fp8 gives bf16
    group: Literal[0, 128] = 0  # fp8 scales: one a row, or by 128 of `x` and 128 x 128 of weights
    gated: bool = False

    def validate(self) -> None:
        self.require(self.top_k <= self.experts, f"top_k {self.top_k} is above experts {self.experts}")
        self.require(self.experts <= 1024, f"experts {self.experts} is above 1024")
        self.require(self.m * self.top_k <= 2**24, f"m {self.m} times top_k is above {2**24}")
        self.require(not self.group or self.dtype == "fp8", f"group {self.group} needs dtype fp8")
        self.require(self.k % (self.group or 1) == 0, f"group {self.group} does not divide k {self.k}")

    @property
    def out_dtype(self) -> str:
        return "bf16" if self.dtype == "fp8" else self.dtype

    @property
    def busy_experts(self) -> int:
        """How many get a token, on average, from an even router. Made-up inputs use just so many."""
        return round(self.experts * (1 - (1 - self.top_k / self.experts) ** self.m))


@dataclass(frozen=True)
class Config:
    block_m: int
    block_n: int
    block_k: int
    group_m: int  # tiles of rows that run together, and so share weights in L2
    warps: int
    stages: int


UPDATES = ()
REGULAR = (Shape(8, 128, 256, 4, 2), Shape(4, 256, 256, 4, 2, "fp8", 128))
AWKWARD = (
    Shape(23, 77, 150, 3, 2, "fp16", gated=True),
    Shape(1, 1, 1, 1, 1, "fp32"),
    Shape(3, 45, 70, 7, 3, "fp8"),
    Shape(5, 130, 128, 2, 1, "fp8", 128, gated=True),
)
BENCHMARK = (  # Mixtral 8x7B, whose experts are the size of Llama 8B's MLP, and DeepSeek-V3, on 2 and 8 GPUs
    *(Shape(m, 14336, 4096, 8, 2) for m in (16, 2048)),
    *(Shape(m, 512, 7168, 256, 8, "fp8", 128) for m in (16, 2048)),
)


def default_config(shape: Shape) -> Config:
    size = DTYPES[shape.dtype].itemsize
    block_m = power_of_two(1.5 * shape.m * shape.top_k / shape.busy_experts, 16, {1: 64, 2: 128, 4: 16}[size])
    if shape.k % 16:  # rows that are not aligned are read a value at a time, through registers
        return Config(min(block_m, 64), 64, 32, 1, 4, 2)
    if block_m < 64:
        return Config(block_m, 64, shape.group or (32 if size == 4 else 256 // size), 1, 4, 4)
    return Config(
        block_m, 128, 128 // size, 8, 8 if block_m == 128 or size == 1 else 4, 3 if block_m == 128 else 4
    )


def search_space(shape: Shape) -> list[Config]:
    size, rows = DTYPES[shape.dtype].itemsize, shape.m * shape.top_k / shape.busy_experts
    others = [
        Config(block_m, block_n, block_k, group_m, warps, stages)
        for block_m in (16, 32, 64, 128)
        if min(rows / 4, 64) <= block_m <= max(4 * rows, 16)
        for block_n in (32, 64, 128, 256)
        for block_k in ((shape.group,) if shape.group else (128 // size, 256 // size))
        for group_m in ((1, 8) if rows > block_m else (1,))
        for warps in (4, 8)
        if 4 <= block_m * block_n / (32 * warps) <= (64 if size == 1 else 128)
        for stages in (3, 4, 5)
        if (block_m + block_n) * block_k * size * stages <= 200 * 1024
    ]
    return list(dict.fromkeys([default_config(shape), *others]))


def cost(shape: Shape) -> Cost:
    read = (shape.m + shape.busy_experts * shape.n) * shape.k * DTYPES[shape.dtype].itemsize
    values = shape.m * shape.top_k * shape.n
    return Cost(read + values * DTYPES[shape.out_dtype].itemsize, 2 * values * shape.k, shape.dtype)


def make_inputs(shape: Shape, seed: int, device: Device) -> Tensors:
    random, busy = Random(seed, device), shape.busy_experts
    choices = random.uniform(shape.m, busy).topk(shape.top_k).indices
    first = cdiv(busy, shape.top_k)  # these tokens reach every busy expert, so that `cost` holds
    choices[:first] = torch.arange(first * shape.top_k, device=device).view(first, -1) % busy
    inputs = {
        "x": random.normal(shape.m, shape.k, dtype=shape.dtype),
        "weight": random.normal(shape.experts, shape.n, shape.k, dtype=shape.dtype),
        "expert_ids": random.order(shape.experts)[choices].int(),
    }
    if shape.dtype == "fp8":
        groups, rows = shape.k // (shape.group or shape.k), cdiv(shape.n, shape.group or 1)
        inputs["x_scales"] = random.uniform(shape.m, groups, low=0.5, high=2)
        inputs["weight_scales"] = random.uniform(shape.experts, rows, groups, low=0.01, high=0.04)
    if shape.gated:
        inputs["gates"] = random.uniform(shape.m, shape.top_k, low=0.05)
    return inputs


def make_outputs(shape: Shape, device: Device) -> Tensors:
    return {"out": empty(shape.m, shape.top_k, shape.n, dtype=shape.out_dtype, device=device)}


def _exact(shape: Shape, inputs: Tensors) -> Tensor:
    x = restored(inputs["x"], inputs.get("x_scales"), shape.group)
    out = x.new_zeros(shape.m, shape.top_k, shape.n)
    for expert, weight in enumerate(inputs["weight"]):
        scales = inputs["weight_scales"][expert] if shape.dtype == "fp8" else None
        token, choice = torch.where(inputs["expert_ids"] == expert)
        out[token, choice] = x[token] @ restored(weight, scales, shape.group, shape.group or 1).T
    return out * inputs["gates"][..., None] if shape.gated else out


def reference(shape: Shape, **inputs: Tensor) -> Tensors:
    return {"out": _exact(shape, inputs).to(DTYPES[shape.out_dtype])}


def compare(shape: Shape, inputs: Tensors, results: Tensors) -> list[Comparison]:
    return [rounded("out", results["out"], _exact(shape, inputs), noise=2)]


def launch(shape: Shape, config: Config, *, expert_ids: Tensor, **tensors: Tensor) -> None:
    shape.require(shape.group in (0, config.block_k), f"block_k {config.block_k} is not the group, 128")
    pairs, bins = shape.m * shape.top_k, shape.experts + 1  # the last bin takes ids that are out of range
    order, counts = (expert_ids.new_empty(size, dtype=torch.int32) for size in (pairs, bins))
    block = power_of_two(pairs, 128, 2048)
    _moe_sort_pairs[(bins,)](
        *strided(expert_ids), order, counts, pairs,
        EXPERTS=shape.experts, TOP_K=shape.top_k, BLOCK=block, **options(min(block // 128, 8)),
    )  # fmt: skip
    filled = min(bins, pairs)
    tiles = filled + (pairs - filled) // config.block_m
    names = ("x", "weight", "x_scales", "weight_scales", "gates", "out")
    _moe_gemm[(tiles * cdiv(shape.n, config.block_n),)](
        *(argument for name in names for argument in strided(tensors.get(name))), order, counts,
        N=shape.n, K=shape.k, EXPERTS=shape.experts, BINS=power_of_two(bins), TOP_K=shape.top_k,
        GROUP=shape.group, BLOCK_M=config.block_m, BLOCK_N=config.block_n, BLOCK_K=config.block_k,
        GROUP_M=config.group_m, STAGES=config.stages, **options(config.warps, config.stages),
    )  # fmt: skip


@triton.jit
def _bins(expert_ids, strides, pair, pairs, EXPERTS: tl.constexpr, TOP_K: tl.constexpr):
    ids = tl.load(expert_ids + pair // TOP_K * strides[0] + pair % TOP_K * strides[1], pair < pairs, 0)
    return tl.where(pair < pairs, tl.where((ids >= 0) & (ids < EXPERTS), ids, EXPERTS), EXPERTS + 1)


@triton.jit
def _moe_sort_pairs(
    expert_ids, strides, order, counts, pairs, EXPERTS: tl.constexpr, TOP_K: tl.constexpr, BLOCK: tl.constexpr
):
    """Each program counts the pairs before its own bin's for itself, so none waits for another."""
    own = tl.program_id(0)
    earlier = tl.zeros((BLOCK,), tl.int32)
    for start in range(0, pairs, BLOCK):
        earlier += (_bins(expert_ids, strides, span(start, BLOCK), pairs, EXPERTS, TOP_K) < own).to(tl.int32)
    order += tl.sum(earlier)
    count = 0
    for start in range(0, pairs, BLOCK):
        pair = span(start, BLOCK)
        mine = (_bins(expert_ids, strides, pair, pairs, EXPERTS, TOP_K) == own).to(tl.int32)
        tl.store(order + count + tl.cumsum(mine) - 1, pair.to(tl.int32), mine == 1)
        count += tl.sum(mine)
    tl.store(counts + own, count)


@triton.jit
def _moe_gemm(
    x, x_strides, weight, weight_strides, x_scales, x_scale_strides, weight_scales, weight_scale_strides,
    gates, gate_strides, out, out_strides, order, counts,
    N: tl.constexpr, K: tl.constexpr, EXPERTS: tl.constexpr, BINS: tl.constexpr, TOP_K: tl.constexpr,
    GROUP: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
    GROUP_M: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    across: tl.constexpr = (N - 1) // BLOCK_N + 1
    program, tiles = tl.program_id(0), tl.num_programs(0) // across
    tile, column_block = tl.swizzle2d(program // across, program % across, tiles, across, GROUP_M)

    bins = tl.arange(0, BINS)
    count = tl.load(counts + bins, bins <= EXPERTS, 0)
    needed = (count + BLOCK_M - 1) // BLOCK_M
    passed = tl.cumsum(needed) <= tile
    expert = tl.sum(passed.to(tl.int32)).to(tl.int64)
    if expert > EXPERTS:
        return
    rank = (tile - tl.sum(tl.where(passed, needed, 0))) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    used = rank < tl.load(counts + expert)
    pair = tl.load(order + tl.sum(tl.where(passed, count, 0)) + rank, used, 0).to(tl.int64)
    token, choice = pair // TOP_K, pair % TOP_K
    column = span(column_block * BLOCK_N, BLOCK_N)[None, :]
    in_row = (column < N) | (N % BLOCK_N == 0)

    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    if expert < EXPERTS:
        depth = span(0, BLOCK_K)
        left = x + token * x_strides[0] + depth[None, :] * x_strides[1]
        right = (
            weight
            + expert * weight_strides[0]
            + column * weight_strides[1]
            + depth[:, None] * weight_strides[2]
        )
        if x_scales is not None:
            a_scales = x_scales + token * x_scale_strides[0]
            b_scales = (
                weight_scales
                + expert * weight_scale_strides[0]
                + column // max(GROUP, 1) * weight_scale_strides[1]
            )
        for step in tl.range(0, tl.cdiv(K, BLOCK_K), num_stages=STAGES):
            start = tl.cast(step, tl.int64) * BLOCK_K
            inside = (start + depth < K) | (K % BLOCK_K == 0)
            a = tl.load(left + start * x_strides[1], used & inside[None, :], 0.0)
            b = tl.load(right + start * weight_strides[2], in_row & inside[:, None], 0.0)
            if GROUP:
                a_scale = tl.load(a_scales + start // GROUP * x_scale_strides[1], used, 0.0)
                b_scale = tl.load(b_scales + start // GROUP * weight_scale_strides[2], in_row, 0.0)
                total += dot(a, b, tl.zeros_like(total)) * a_scale * b_scale
            else:
                total = dot(a, b, total)
        if x_scales is not None and not GROUP:
            total *= tl.load(a_scales, used, 0.0) * tl.load(b_scales, in_row, 0.0)
        if gates is not None:
            total *= tl.load(gates + token * gate_strides[0] + choice * gate_strides[1], used, 0.0).to(
                tl.float32
            )
    place = out + token * out_strides[0] + choice * out_strides[1] + column * out_strides[2]
    tl.store(place, narrow(total, out.dtype.element_ty), used & in_row)
