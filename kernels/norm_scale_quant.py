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
    grouped,
    narrow,
    options,
    power_of_two,
    quantise,
    quantised,
    rounded,
    span,
    strided,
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
    keep: bool = False  # also write the rows unquantised, for a second reader such as a router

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
    Shape(3, 96, quant="int8", group=32, eps=0.1, keep=True),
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
    moved = values * (size * (1 + 2 * shape.residual + shape.keep) + 1) + shape.width * size
    return Cost(moved + 4 * shape.rows * shape.groups, 7 * values, "fp32")


def make_inputs(shape: Shape, seed: int, device: Device) -> Tensors:
    random = Random(seed, device)
    spread = random.uniform(shape.rows, 1, low=-3, high=3).exp()
    names = ("x", "residual") if shape.residual else ("x",)
    rows = {name: random.normal(shape.rows, shape.width, dtype=shape.dtype, spread=spread) for name in names}
    return rows | {"weight": random.normal(shape.width, dtype=shape.dtype)}


def make_outputs(shape: Shape, device: Device) -> Tensors:
    kept = {"normalised": empty(shape.rows, shape.width, dtype=shape.dtype, device=device)}
    return (kept if shape.keep else {}) | {
        "out": empty(shape.rows, shape.width, dtype=shape.quant, device=device),
        "scales": empty(shape.rows, shape.groups, dtype="fp32", device=device),
    }


def _exact(shape: Shape, x: Tensor, weight: Tensor, residual: Tensor | None = None) -> tuple[Tensor, Tensors]:
    """The normalised rows, and the results that are not quantised."""
    total = x.float() if residual is None else x.float() + residual.float()
    rows = total * torch.rsqrt(total.square().mean(1, keepdim=True) + shape.eps) * weight.float()
    kept = {"normalised": rows} if shape.keep else {}
    return rows, kept | ({} if residual is None else {"residual": total})


def reference(shape: Shape, **inputs: Tensor) -> Tensors:
    rows, others = _exact(shape, **inputs)
    results = {name: exact.to(inputs["x"].dtype) for name, exact in others.items()}
    return results | quantised(rows, shape.quant, shape.group)


def compare(shape: Shape, inputs: Tensors, results: Tensors) -> list[Comparison]:
    rows, others = _exact(shape, **inputs)
    roundings = {"residual": 1, "normalised": 3}  # an unfused norm also rounds the sum, and before the weight
    comparisons = [rounded(name, results[name], exact, roundings[name]) for name, exact in others.items()]
    return comparisons + compare_quantised(results, rows, shape.quant, shape.dtype)


def launch(
    shape: Shape,
    config: Config,
    *,
    x: Tensor,
    weight: Tensor,
    out: Tensor,
    scales: Tensor,
    residual: Tensor | None = None,
    normalised: Tensor | None = None,
) -> None:
    _rms_norm_scale_quant[(shape.rows,)](
        *strided(x), *strided(weight), *strided(residual), *strided(out), *strided(scales),
        *strided(normalised), float(shape.eps), WIDTH=shape.width,
        GROUP=shape.group or power_of_two(shape.width), GROUPS=power_of_two(shape.groups),
        **options(config.warps),
    )  # fmt: skip


@triton.jit
def _rms_norm_scale_quant(
    x, x_strides, weight, weight_strides, residual, residual_strides, out, out_strides, scales, scale_strides,
    normalised, normalised_strides, eps, WIDTH: tl.constexpr, GROUP: tl.constexpr, GROUPS: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0).to(tl.int64)
    group = span(0, GROUPS)
    column = grouped(group, GROUP)
    inside = column < WIDTH

    total = tl.load(x + row * x_strides[0] + column * x_strides[1], inside, 0.0).to(tl.float32)
    gain = tl.load(weight + column * weight_strides[0], inside, 0.0)
    if residual is not None:
        kept = residual + row * residual_strides[0] + column * residual_strides[1]
        total += tl.load(kept, inside, 0.0).to(tl.float32)
        tl.debug_barrier()  # in a narrow row two warps may read one value, and both must see the old one
        tl.store(kept, narrow(total, residual.dtype.element_ty), inside)

    scaled = total * gain.to(tl.float32) * tl.rsqrt(tl.sum(total * total) / WIDTH + eps)
    if normalised is not None:
        normalised += row * normalised_strides[0]
        tl.store(
            normalised + column * normalised_strides[1], narrow(scaled, normalised.dtype.element_ty), inside
        )
    values, scale = quantise(scaled, out.dtype.element_ty)
    tl.store(out + row * out_strides[0] + column * out_strides[1], values, inside)
    tl.store(scales + row * scale_strides[0] + group * scale_strides[1], scale, group * GROUP < WIDTH)
