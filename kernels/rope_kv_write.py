"""Optional QK norm, rotary embedding and the write to a paged KV cache, in one launch.

`q` and `k` are rotated in place. `cos_sin` has a row for each position: the cosines, then the sines. A cache
is [pages, page, kv_heads, head_size], in any order in memory. A row with a negative slot is not cached.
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
    Float,
    Random,
    Tensors,
    cdiv,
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
    template = "rope_kv_write"
    rows: int
    heads: int
    kv_heads: int
    head_size: int
    page: int = 16
    dtype: Float = "bf16"
    cache: Literal["same", "fp8"] = "same"  # fp8 holds each value over `k_scale` or `v_scale`
    qk_norm: bool = False
    interleaved: bool = False  # pairs are neighbours, as in GPT-J, and not half a head apart, as in Llama
    eps: float = 1e-6

    def validate(self) -> None:
        self.require(self.head_size % 2 == 0, f"head_size {self.head_size} is odd")
        self.require(self.head_size <= 512, f"head_size {self.head_size} is above 512")

    @property
    def cache_dtype(self) -> str:
        return self.dtype if self.cache == "same" else self.cache


@dataclass(frozen=True)
class Config:
    heads: int  # in one program
    warps: int


UPDATES = ("q", "k", "k_cache", "v_cache")
REGULAR = (Shape(4, 32, 8, 128), Shape(2, 16, 2, 128, cache="fp8", qk_norm=True))
AWKWARD = (
    Shape(9, 9, 3, 80, 5, "fp16", qk_norm=True, interleaved=True, eps=0.1),
    Shape(1, 1, 1, 2, 1, "fp32"),
    Shape(3, 3, 1, 96, 1, cache="fp8"),
)
BENCHMARK = (
    *(Shape(rows, heads, 8, 128) for heads in (32, 64) for rows in (16, 8192)),
    Shape(16, 32, 8, 128, qk_norm=True),
)


def default_config(shape: Shape) -> Config:
    heads = power_of_two(shape.kv_heads, high=8)
    return Config(heads, power_of_two(heads * shape.head_size / 512, high=8))


def search_space(shape: Shape) -> list[Config]:
    others = [
        Config(heads, warps)
        for heads in (1, 2, 4, 8, 16, 32)
        for warps in (1, 2, 4, 8)
        if heads < 2 * shape.heads and 4 <= heads * shape.head_size / (32 * warps) <= 32
    ]
    return list(dict.fromkeys([default_config(shape), *others]))


def cost(shape: Shape) -> Cost:
    rotated, cached = shape.heads + shape.kv_heads, 2 * shape.kv_heads
    moved = (2 * rotated + shape.kv_heads) * DTYPES[shape.dtype].itemsize
    moved += cached * DTYPES[shape.cache_dtype].itemsize
    values = shape.rows * shape.head_size
    return Cost(values * moved, values * rotated * (7 if shape.qk_norm else 3), "fp32")


def make_inputs(shape: Shape, seed: int, device: Device) -> Tensors:
    random, size = Random(seed, device), shape.head_size
    pages, positions = cdiv(shape.rows, shape.page) + 2, shape.rows + 64
    angles = random.uniform(positions, size // 2, high=2 * torch.pi)
    slots = random.order(pages * shape.page)[: shape.rows].clone()
    slots[8:9] = -1  # a row that only pads the batch
    inputs = {
        "positions": random.integers(shape.rows, high=positions),
        "cos_sin": torch.cat([angles.cos(), angles.sin()], 1).to(DTYPES[shape.dtype]),
        "slots": slots,
        "q": random.normal(shape.rows, shape.heads, size, dtype=shape.dtype),
    }
    for name in "kv":
        inputs[name] = random.normal(shape.rows, shape.kv_heads, size, dtype=shape.dtype)
        inputs[f"{name}_cache"] = random.normal(
            pages, shape.page, shape.kv_heads, size, dtype=shape.cache_dtype
        )
        if shape.cache == "fp8":
            inputs[f"{name}_scale"] = random.uniform(1, low=0.005, high=0.05)
    if shape.qk_norm:
        inputs |= {f"{name}_weight": random.normal(size, dtype=shape.dtype) for name in "qk"}
    return inputs


def make_outputs(shape: Shape, device: Device) -> Tensors:
    return {}


def _pairs(shape: Shape, x: Tensor) -> tuple[Tensor, ...]:
    return (x[..., ::2], x[..., 1::2]) if shape.interleaved else x.chunk(2, 2)


def _joined(shape: Shape, a: Tensor, b: Tensor) -> Tensor:
    return torch.stack([a, b], 3 if shape.interleaved else 2).flatten(2)


def _rotated(shape: Shape, inputs: Tensors, name: str) -> Tensor:
    x = inputs[name].float()
    if shape.qk_norm:
        x = x * torch.rsqrt(x.square().mean(2, keepdim=True) + shape.eps) * inputs[f"{name}_weight"].float()
    cos, sin = inputs["cos_sin"][inputs["positions"], None].float().chunk(2, 2)
    a, b = _pairs(shape, x)
    return _joined(shape, a * cos - b * sin, b * cos + a * sin)


def _written(cache: Tensor, slots: Tensor, rows: Tensor) -> Tensor:
    """A copy of the cache. Padding goes to a spare last slot, as picking rows out would stall the host."""
    flat = torch.cat([cache.flatten(0, 1).to(rows.dtype), rows[:1]])
    flat[slots.clamp_min(-1)] = rows
    return flat[:-1].view(cache.shape)


def _exact(shape: Shape, inputs: Tensors) -> Tensors:
    exact = {name: _rotated(shape, inputs, name) for name in "qk"}
    for name, rows in (("k", exact["k"]), ("v", inputs["v"].float())):
        rows = (rows / inputs[f"{name}_scale"]).clamp(-448, 448) if shape.cache == "fp8" else rows
        exact[f"{name}_cache"] = _written(inputs[f"{name}_cache"], inputs["slots"], rows)
    return exact


def reference(shape: Shape, **inputs: Tensor) -> Tensors:
    return {name: exact.to(inputs[name].dtype) for name, exact in _exact(shape, inputs).items()}


def compare(shape: Shape, inputs: Tensors, results: Tensors) -> list[Comparison]:
    """Other slots must keep their values.

    Unfused kernels round each product, and a norm twice before. Those errors scale with the length of the
    pair, however much of it cancels in one value.
    """
    exact = _exact(shape, inputs)
    error = (3.1 if shape.qk_norm else 1.1) * torch.finfo(DTYPES[shape.dtype]).eps / 2
    slips = {name: _joined(shape, *[torch.hypot(*_pairs(shape, exact[name])) * error] * 2) for name in "qk"}

    def cached(rows: Tensor) -> Tensor:
        return _written(torch.zeros_like(exact["k_cache"]), inputs["slots"], rows)

    slips |= {"k_cache": cached(slips["k"] / inputs.get("k_scale", 1)), "v_cache": 0}
    comparisons = []
    for name in UPDATES:
        in_cache = name.endswith("cache")
        close = rounded(name, results[name], exact[name], 1.2 if in_cache and shape.cache == "fp8" else 1)
        written = cached(torch.ones_like(exact["k"])) if in_cache else 1
        comparisons.append(close._replace(allowed=(close.allowed + slips[name]) * written))
    return comparisons


def launch(shape: Shape, config: Config, **tensors: Tensor) -> None:
    names = ("q", "k", "v", "k_cache", "v_cache", "positions", "slots", "cos_sin", "q_weight", "k_weight")
    blocks = cdiv(shape.heads, config.heads) + cdiv(shape.kv_heads, config.heads)
    _fused_rope_store_kv[(shape.rows * blocks,)](
        *(argument for name in names for argument in strided(tensors.get(name))),
        tensors.get("k_scale"), tensors.get("v_scale"), float(shape.eps),
        HEADS=shape.heads, KV_HEADS=shape.kv_heads, SIZE=shape.head_size, PAGE=shape.page,
        INTERLEAVED=shape.interleaved, BLOCK=config.heads, PADDED=power_of_two(shape.head_size),
        **options(config.warps),
    )  # fmt: skip


@triton.jit
def _fused_rope_store_kv(
    q, q_strides, k, k_strides, v, v_strides, k_cache, k_cache_strides, v_cache, v_cache_strides,
    positions, position_strides, slots, slot_strides, cos_sin, table_strides,
    q_weight, q_weight_strides, k_weight, k_weight_strides, k_scale, v_scale, eps,
    HEADS: tl.constexpr, KV_HEADS: tl.constexpr, SIZE: tl.constexpr, PAGE: tl.constexpr,
    INTERLEAVED: tl.constexpr, BLOCK: tl.constexpr, PADDED: tl.constexpr,
):  # fmt: skip
    q_blocks: tl.constexpr = (HEADS - 1) // BLOCK + 1
    blocks: tl.constexpr = q_blocks + (KV_HEADS - 1) // BLOCK + 1
    row, block = (tl.program_id(0) // blocks).to(tl.int64), tl.program_id(0) % blocks
    column = span(0, PADDED)[None, :]
    angles = cos_sin + tl.load(positions + row * position_strides[0]).to(tl.int64) * table_strides[0]

    if block < q_blocks:
        head = span(block * BLOCK, BLOCK)[:, None]
        inside = (head < HEADS) & (column < SIZE)
        _rotate(q, q_strides, q_weight, q_weight_strides, row, head, column, inside,
                angles, table_strides[1], eps, SIZE, INTERLEAVED)  # fmt: skip
    else:
        head = span((block - q_blocks) * BLOCK, BLOCK)[:, None]
        inside = (head < KV_HEADS) & (column < SIZE)
        slot = tl.load(slots + row * slot_strides[0]).to(tl.int64)
        values = tl.load(v + row * v_strides[0] + head * v_strides[1] + column * v_strides[2], inside)
        keys = _rotate(k, k_strides, k_weight, k_weight_strides, row, head, column, inside,
                       angles, table_strides[1], eps, SIZE, INTERLEAVED)  # fmt: skip
        if slot >= 0:
            _write(k_cache, k_cache_strides, k_scale, keys, slot, head, column, inside, PAGE)
            _write(v_cache, v_cache_strides, v_scale, values.to(tl.float32), slot, head, column, inside, PAGE)


@triton.jit
def _rotate(
    x, strides, weight, weight_strides, row, head, column, inside, angles, angle_stride, eps,
    SIZE: tl.constexpr, INTERLEAVED: tl.constexpr,
):  # fmt: skip
    """Rotates heads in place, and returns them. Each value's partner is read again, from the same lines."""
    if INTERLEAVED:
        pair, second = column // 2, column % 2
        partner = column + 1 - 2 * second
    else:
        run: tl.constexpr = SIZE // 2 & -(SIZE // 2)  # the compiler cannot see that these runs are unbroken
        second = column // (SIZE // 2)
        pair = tl.max_contiguous(tl.multiple_of(column % (SIZE // 2), [1, run]), [1, run])
        partner = tl.max_contiguous(tl.multiple_of((column + SIZE // 2) % SIZE, [1, run]), [1, run])
    x += row * strides[0] + head * strides[1]
    own = tl.load(x + column * strides[2], inside, 0.0).to(tl.float32)
    other = tl.load(x + partner * strides[2], inside, 0.0).to(tl.float32)
    pair = tl.broadcast_to(pair, own.shape)
    cos = tl.load(angles + pair * angle_stride, inside, 0.0).to(tl.float32)
    sin = tl.load(angles + (SIZE // 2 + pair) * angle_stride, inside, 0.0).to(tl.float32)
    if weight is not None:
        shrink = tl.rsqrt(tl.sum(own * own, 1, keep_dims=True) / SIZE + eps)
        own *= shrink * tl.load(weight + column * weight_strides[0], inside, 0.0).to(tl.float32)
        other *= shrink * tl.load(weight + partner * weight_strides[0], inside, 0.0).to(tl.float32)
    rotated = own * cos + tl.where(second == 0, -other, other) * sin
    tl.debug_barrier()  # no value may be overwritten before its partner's thread has read it
    tl.store(x + column * strides[2], narrow(rotated, x.dtype.element_ty), inside)
    return rotated


@triton.jit
def _write(cache, strides, scale, values, slot, head, column, inside, PAGE: tl.constexpr):
    if scale is not None:
        values = tl.clamp(values / tl.load(scale), -448.0, 448.0)
    cache += slot // PAGE * strides[0] + slot % PAGE * strides[1]
    place = cache + head * strides[2] + column * strides[3]
    tl.store(place, narrow(values, cache.dtype.element_ty), inside)
