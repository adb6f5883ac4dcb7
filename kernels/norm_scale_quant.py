"""Residual add, RMSNorm, scale and quantise to FP8 or INT8, in one pass over each row.

One program holds a row in registers, so each value is read once and the normalised row never reaches memory.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ._shared import (
    DTYPES,
    BaseShape,
    Comparison,
    Cost,
    Device,
    Float,
    Quant,
    Random,
    Tensors,
    compare_quantised,
    empty,
    narrow,
    power_of_two,
    quantise,
    quantised,
    rounded,
    tl,
    triton,
)

WIDEST = 16384


@dataclass(frozen=True)
class Shape(BaseShape):
    template = "norm_scale_quant"
    rows: int
    width: int
    dtype: Float = "bf16"
    quant: Quant = "fp8"
    group: int = 0  # columns that share a scale; 0 for the whole row
    residual: bool = True
    eps: float = 1e-6

    def validate(self) -> None:
        self.require(self.width <= WIDEST, f"width {self.width} is above {WIDEST}, the most in registers")
        self.require(self.group.bit_count() <= 1, f"group {self.group} is not a power of two")
        self.require(self.width % (self.group or 1) == 0, f"group {self.group} does not divide {self.width}")

    @property
    def groups(self) -> int:
        return self.width // self.group if self.group else 1


@dataclass(frozen=True)
class Config:
    warps: int


UPDATES = ("residual",)
REGULAR = (Shape(4, 4096), Shape(3, 7168, group=128), Shape(2, 1536, group=128, residual=False))
AWKWARD = (
    Shape(5, 123, "fp16", "int8"),
    Shape(1, 1, "fp32", residual=False),
    Shape(3, 96, quant="int8", group=32, eps=0.1),
)
BENCHMARK = tuple(Shape(rows, width) for width in (4096, 8192) for rows in (16, 8192))


def default_config(shape: Shape) -> Config:
    """Few rows leave SMs idle, so each is spread over more threads."""
    per_thread = 16 if shape.rows <= 256 else 32
    return Config(power_of_two(shape.width / per_thread / 32, high=16))


def search_space(shape: Shape) -> list[Config]:
    fewest = power_of_two(shape.width / 64 / 32)
    return [Config(warps) for warps in (1, 2, 4, 8, 16, 32) if fewest <= warps <= 8 * fewest]


def cost(shape: Shape) -> Cost:
    values, size = shape.rows * shape.width, DTYPES[shape.dtype].itemsize
    moved = values * (size * (3 if shape.residual else 1) + 1) + shape.width * size
    return Cost(moved + 4 * shape.rows * shape.groups, 7 * values, "fp32")


def make_inputs(shape: Shape, seed: int, device: Device) -> Tensors:
    random = Random(seed, device)
    spread = random.uniform(shape.rows, 1, low=-3, high=3).exp()
    names = ("x", "residual") if shape.residual else ("x",)
    rows = {name: random.normal(shape.rows, shape.width, dtype=shape.dtype, spread=spread) for name in names}
    return rows | {"weight": random.normal(shape.width, dtype=shape.dtype)}


def make_outputs(shape: Shape, device: Device) -> Tensors:
    return {
        "out": empty(shape.rows, shape.width, dtype=shape.quant, device=device),
        "scales": empty(shape.rows, shape.groups, dtype="fp32", device=device),
    }


def _exact(shape: Shape, x: Tensor, weight: Tensor, residual: Tensor | None = None) -> tuple[Tensor, Tensor]:
    total = x.float() if residual is None else x.float() + residual.float()
    return total, total * torch.rsqrt(total.square().mean(1, keepdim=True) + shape.eps) * weight.float()


def reference(shape: Shape, x: Tensor, weight: Tensor, residual: Tensor | None = None) -> Tensors:
    total, normalised = _exact(shape, x, weight, residual)
    results = quantised(normalised, shape.quant, shape.group)
    return results if residual is None else results | {"residual": total.to(x.dtype)}


def compare(shape: Shape, inputs: Tensors, results: Tensors) -> list[Comparison]:
    total, normalised = _exact(shape, **inputs)
    updated = [rounded("residual", results["residual"], total)] if shape.residual else []
    return compare_quantised(results, normalised, shape.quant, shape.dtype) + updated


def launch(
    shape: Shape,
    config: Config,
    *,
    x: Tensor,
    weight: Tensor,
    out: Tensor,
    scales: Tensor,
    residual: Tensor | None = None,
) -> None:
    _norm_scale_quant[(shape.rows,)](
        x, x.stride(), weight, weight.stride(0), residual, None if residual is None else residual.stride(),
        out, out.stride(), scales, scales.stride(), float(shape.eps),
        WIDTH=shape.width, GROUP=shape.group or power_of_two(shape.width), GROUPS=power_of_two(shape.groups),
        num_warps=config.warps,
    )  # fmt: skip


@triton.jit
def _norm_scale_quant(
    x, x_strides, weight, weight_stride, residual, residual_strides, out, out_strides, scales, scale_strides,
    eps, WIDTH: tl.constexpr, GROUP: tl.constexpr, GROUPS: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0).to(tl.int64)
    group = tl.arange(0, GROUPS).to(tl.int64)
    column = group[:, None] * GROUP + tl.arange(0, GROUP)[None, :]
    inside = column < WIDTH

    # Every load comes before the first store, so that they are all in flight together.
    total = tl.load(x + row * x_strides[0] + column * x_strides[1], inside, 0.0).to(tl.float32)
    gain = tl.load(weight + column * weight_stride, inside, 0.0)
    if residual is not None:
        kept = residual + row * residual_strides[0] + column * residual_strides[1]
        total += tl.load(kept, inside, 0.0).to(tl.float32)
        tl.store(kept, narrow(total, residual.dtype.element_ty), inside)

    normalised = total * gain.to(tl.float32) * tl.rsqrt(tl.sum(total * total) / WIDTH + eps)
    values, scale = quantise(normalised, out.dtype.element_ty)
    tl.store(out + row * out_strides[0] + column * out_strides[1], values, inside)
    tl.store(scales + row * scale_strides[0] + group * scale_strides[1], scale, group * GROUP < WIDTH)
