"""SiLU of one half of each row times the other half, quantised to FP8 or INT8, in one pass.

With a scale for each row, one program holds the row in registers. With groups, a row is cut into tiles.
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
    cdiv,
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

WIDEST = 32768


@dataclass(frozen=True)
class Shape(BaseShape):
    template = "silu_mul_quant"
    rows: int
    width: int  # of the output; the input is twice as wide, with the gate first
    dtype: Float = "bf16"
    quant: Quant = "fp8"
    group: int = 0  # columns that share a scale; 0 for the whole row
    keep: bool = False  # also write the rows unquantised, for a second reader such as a LoRA adapter

    def validate(self) -> None:
        shared = self.group or self.width
        self.require(shared <= WIDEST, f"width {shared} under one scale is above {WIDEST}; give a group")
        self.require(self.group.bit_count() <= 1, f"group {self.group} is not a power of two")
        self.require(self.width % shared == 0, f"group {self.group} does not divide width {self.width}")

    @property
    def groups(self) -> int:
        return self.width // self.group if self.group else 1

    @property
    def padded_group(self) -> int:
        return self.group or power_of_two(self.width)


@dataclass(frozen=True)
class Config:
    groups: int  # in one program
    warps: int


UPDATES = ()
REGULAR = (Shape(3, 14336), Shape(4, 2048, group=128))
AWKWARD = (
    Shape(5, 123, "fp16", "int8"),
    Shape(1, 1, "fp32"),
    Shape(3, 1120, quant="int8", group=32, keep=True),
)
BENCHMARK = (
    *(Shape(rows, width) for width in (14336, 28672) for rows in (16, 4096)),
    Shape(4096, 14336, group=128),
)


def default_config(shape: Shape) -> Config:
    tile = 1024 if shape.rows <= 256 else 2048
    groups = power_of_two(tile / shape.padded_group, high=power_of_two(shape.groups))
    most = 32 if shape.keep else 16  # a second store of the widest rows would spill from 16 warps
    return Config(groups, power_of_two(groups * shape.padded_group / 512, high=most))


def search_space(shape: Shape) -> list[Config]:
    others = [
        Config(groups, warps)
        for groups in (1, 2, 4, 8, 16, 32, 64)
        for warps in (1, 2, 4, 8, 16, 32)
        if groups < 2 * shape.groups and 8 <= groups * shape.padded_group / (32 * warps) <= 64
    ]
    return list(dict.fromkeys([default_config(shape), *others]))


def cost(shape: Shape) -> Cost:
    values = shape.rows * shape.width
    moved = values * ((2 + shape.keep) * DTYPES[shape.dtype].itemsize + 1)
    return Cost(moved + 4 * shape.rows * shape.groups, 7 * values, "fp32")


def make_inputs(shape: Shape, seed: int, device: Device) -> Tensors:
    random = Random(seed, device)
    spread = random.uniform(shape.rows, 1, low=-1, high=2).exp()
    return {"x": random.normal(shape.rows, 2 * shape.width, dtype=shape.dtype, spread=spread)}


def make_outputs(shape: Shape, device: Device) -> Tensors:
    kept = {"activated": empty(shape.rows, shape.width, dtype=shape.dtype, device=device)}
    return (kept if shape.keep else {}) | {
        "out": empty(shape.rows, shape.width, dtype=shape.quant, device=device),
        "scales": empty(shape.rows, shape.groups, dtype="fp32", device=device),
    }


def _exact(x: Tensor) -> Tensor:
    gate, up = x.float().chunk(2, 1)
    return torch.nn.functional.silu(gate) * up


def reference(shape: Shape, x: Tensor) -> Tensors:
    rows = _exact(x)
    return ({"activated": rows.to(x.dtype)} if shape.keep else {}) | quantised(rows, shape.quant, shape.group)


def compare(shape: Shape, inputs: Tensors, results: Tensors) -> list[Comparison]:
    """An unfused kernel rounds the SiLU, and then the product."""
    rows = _exact(**inputs)
    kept = [rounded("activated", results["activated"], rows, 2)] if shape.keep else []
    return kept + compare_quantised(results, rows, shape.quant, shape.dtype)


def launch(
    shape: Shape, config: Config, *, x: Tensor, out: Tensor, scales: Tensor, activated: Tensor | None = None
) -> None:
    _silu_mul_quant[(shape.rows * cdiv(shape.groups, config.groups),)](
        *strided(x), *strided(out), *strided(scales), *strided(activated),
        WIDTH=shape.width, GROUP=shape.padded_group, GROUPS=config.groups, **options(config.warps),
    )  # fmt: skip


@triton.jit
def _silu_mul_quant(
    x, x_strides, out, out_strides, scales, scale_strides, activated, activated_strides,
    WIDTH: tl.constexpr, GROUP: tl.constexpr, GROUPS: tl.constexpr,
):  # fmt: skip
    tiles: tl.constexpr = (WIDTH - 1) // (GROUP * GROUPS) + 1
    row = (tl.program_id(0) // tiles).to(tl.int64)
    group = span(tl.program_id(0) % tiles * GROUPS, GROUPS)
    column = grouped(group, GROUP)
    inside = column < WIDTH

    x += row * x_strides[0]
    gate = tl.load(x + column * x_strides[1], inside, 0.0).to(tl.float32)
    up = tl.load(x + (WIDTH + column) * x_strides[1], inside, 0.0).to(tl.float32)
    root = tl.rsqrt(1 + tl.exp2(gate * -1.4426950408889634))  # of the sigmoid, in far fewer instructions
    product = gate * root * root * up
    if activated is not None:
        activated += row * activated_strides[0] + column * activated_strides[1]
        tl.store(activated, narrow(product, activated.dtype.element_ty), inside)
    values, scale = quantise(product, out.dtype.element_ty)
    tl.store(out + row * out_strides[0] + column * out_strides[1], values, inside)
    tl.store(scales + row * scale_strides[0] + group * scale_strides[1], scale, group * GROUP < WIDTH)
