"""`x @ weight.T` for the few rows of a decode step, in BF16, FP16 or FP8, split along K.

The time goes to reading the weights once, so every SM must stream its share. They are the left operand,
which fills the tensor core's long side, and the rows are padded only to 16. Where too few tiles of weights
remain, K is split; each part goes to its own fp32 buffer, and a second kernel adds them in a fixed order.
"""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from ._shared import (
    DTYPES,
    SMS,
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
    template = "skinny_gemm"
    m: int
    n: int
    k: int
    dtype: Literal["bf16", "fp16", "fp32", "fp8"] = "bf16"  # fp8 gives bf16
    group: Literal[0, 128] = 0  # fp8 scales: one a row, or by 128 of `x` and 128 x 128 of weights

    def validate(self) -> None:
        self.require(self.m <= 256, f"m {self.m} is above 256, where the library's kernels do better")
        self.require(not self.group or self.dtype == "fp8", f"group {self.group} needs dtype fp8")
        self.require(self.k % (self.group or 1) == 0, f"group {self.group} does not divide k {self.k}")

    @property
    def out_dtype(self) -> str:
        return "bf16" if self.dtype == "fp8" else self.dtype


@dataclass(frozen=True)
class Config:
    block_n: int
    block_k: int
    splits: int
    warps: int
    stages: int


UPDATES = ()
REGULAR = (Shape(16, 128, 2048), Shape(1, 256, 1024, "fp8"), Shape(8, 256, 1024, "fp8", 128))
AWKWARD = (
    Shape(3, 45, 421, "fp16"),
    Shape(1, 1, 1),
    Shape(67, 33, 70, "fp32"),
    Shape(17, 45, 301, "fp8"),
    Shape(5, 130, 384, "fp8", 128),
)
_LLAMA = ((6144, 4096), (28672, 4096), (4096, 14336), (8192, 8192), (8192, 28672), (1280, 8192))
BENCHMARK = (
    *(Shape(m, n, k) for n, k in _LLAMA for m in (1, 16)),
    Shape(64, 4096, 14336),
    Shape(16, 28672, 4096, "fp8"),
    Shape(16, 4096, 14336, "fp8", 128),
)


def default_config(shape: Shape) -> Config:
    """Narrow tiles come before splitting, which costs a second launch. But each tile reads all of `x`."""
    wide = shape.n >= 64 * SMS * 0.9 or shape.dtype == "fp8" or shape.m > 16
    block_n = 64 if wide and shape.dtype != "fp32" else 32
    row_bytes = 128 if shape.dtype == "fp32" else 256 if wide else 512
    block_k = shape.group or min(row_bytes // DTYPES[shape.dtype].itemsize, power_of_two(shape.k, low=32))
    if shape.k % 16:  # rows that are not aligned are read a value at a time, through registers
        block_k = 32
    programs = cdiv(shape.n, block_n) * cdiv(shape.m, 64)
    splits = 1 if programs >= SMS * 0.9 else max(1, min(2 * SMS // programs, shape.k // (4 * block_k), 16))
    return Config(block_n, block_k, splits, 4, 4 if shape.m > 16 else 5)


def search_space(shape: Shape) -> list[Config]:
    size, block_m = DTYPES[shape.dtype].itemsize, power_of_two(shape.m, 16, 64)
    others = [
        Config(block_n, block_k, splits, 2 if block_n == 16 else 4, stages)
        for block_n in (16, 32, 64, 128)
        for block_k in ((shape.group,) if shape.group else (128 // size, 256 // size, 512 // size))
        for splits in (1, 2, 4, 8, 16)
        for stages in (3, 5, 8)
        if (block_n + block_m) * block_k * size * stages <= 160 * 1024
        and (splits == 1 or (splits * cdiv(shape.n, block_n) <= 8 * SMS and 2 * splits * block_k <= shape.k))
    ]
    return list(dict.fromkeys([default_config(shape), *others]))


def cost(shape: Shape) -> Cost:
    read = (shape.m + shape.n) * shape.k * DTYPES[shape.dtype].itemsize
    written = shape.m * shape.n * DTYPES[shape.out_dtype].itemsize
    return Cost(read + written, 2 * shape.m * shape.n * shape.k, shape.dtype)


def make_inputs(shape: Shape, seed: int, device: Device) -> Tensors:
    random = Random(seed, device)
    inputs = {
        "x": random.normal(shape.m, shape.k, dtype=shape.dtype),
        "weight": random.normal(shape.n, shape.k, dtype=shape.dtype),
    }
    if shape.dtype == "fp8":
        groups = shape.k // (shape.group or shape.k)
        inputs["x_scales"] = random.uniform(shape.m, groups, low=0.5, high=2)
        inputs["weight_scales"] = random.uniform(cdiv(shape.n, shape.group or 1), groups, low=0.01, high=0.04)
    return inputs


def make_outputs(shape: Shape, device: Device) -> Tensors:
    return {"out": empty(shape.m, shape.n, dtype=shape.out_dtype, device=device)}


def _exact(shape: Shape, inputs: Tensors) -> Tensor:
    weight = restored(inputs["weight"], inputs.get("weight_scales"), shape.group, shape.group or 1)
    return restored(inputs["x"], inputs.get("x_scales"), shape.group) @ weight.T


def reference(shape: Shape, **inputs: Tensor) -> Tensors:
    return {"out": _exact(shape, inputs).to(DTYPES[shape.out_dtype])}


def compare(shape: Shape, inputs: Tensors, results: Tensors) -> list[Comparison]:
    return [rounded("out", results["out"], _exact(shape, inputs), noise=2)]


def launch(
    shape: Shape,
    config: Config,
    *,
    x: Tensor,
    weight: Tensor,
    out: Tensor,
    x_scales: Tensor | None = None,
    weight_scales: Tensor | None = None,
) -> None:
    shape.require(shape.group in (0, config.block_k), f"block_k {config.block_k} is not the group, 128")
    share = cdiv(shape.k, config.block_k * config.splits) * config.block_k
    splits, block_m = cdiv(shape.k, share), power_of_two(shape.m, 16, 64)
    parts = out[None] if splits == 1 else empty(splits, shape.m, shape.n, dtype="fp32", device=x.device)
    _skinny_gemm[(cdiv(shape.m, block_m) * cdiv(shape.n, config.block_n), splits)](
        *strided(x), *strided(weight), *strided(x_scales), *strided(weight_scales), *strided(parts), shape.m,
        N=shape.n, K=shape.k, GROUP=shape.group, SHARE=share, STAGES=config.stages,
        BLOCK_M=block_m, BLOCK_N=config.block_n, BLOCK_K=config.block_k,
        **options(config.warps, config.stages),
    )  # fmt: skip
    if splits > 1:
        _gemm_splitk_reduce[(cdiv(shape.n, 512), shape.m)](
            *strided(parts), *strided(out), N=shape.n, SPLITS=splits, BLOCK=512, **options(4)
        )


@triton.jit
def _skinny_gemm(
    x, x_strides, weight, weight_strides, x_scales, x_scale_strides, weight_scales, weight_scale_strides,
    parts, part_strides, m, N: tl.constexpr, K: tl.constexpr, GROUP: tl.constexpr, SHARE: tl.constexpr,
    STAGES: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    row_blocks, split = tl.cdiv(m, BLOCK_M), tl.program_id(1).to(tl.int64)
    row = span(tl.program_id(0) % row_blocks * BLOCK_M, BLOCK_M)[None, :]
    column = span(tl.program_id(0) // row_blocks * BLOCK_N, BLOCK_N)[:, None]
    if x_scales is not None:
        x_scales += row * x_scale_strides[0]
        weight_scales += column // max(GROUP, 1) * weight_scale_strides[0]

    total = tl.zeros((BLOCK_N, BLOCK_M), tl.float32)
    for step in tl.range(0, SHARE, BLOCK_K, num_stages=STAGES):
        start = split * SHARE + step
        depth = span(start, BLOCK_K)
        inside = (depth < K) | (K % SHARE == 0)
        left = weight + column * weight_strides[0] + depth[None, :] * weight_strides[1]
        right = x + row * x_strides[0] + depth[:, None] * x_strides[1]
        a = tl.load(left, (column < N) & inside[None, :], 0.0)
        b = tl.load(right, (row < m) & inside[:, None], 0.0)
        if GROUP:
            group = tl.minimum(start, K - 1) // GROUP
            a_scale = tl.load(weight_scales + group * weight_scale_strides[1], column < N, 0.0)
            b_scale = tl.load(x_scales + group * x_scale_strides[1], row < m, 0.0)
            total += dot(a, b, tl.zeros_like(total)) * a_scale * b_scale
        else:
            total = dot(a, b, total)

    if x_scales is not None and not GROUP:
        total *= tl.load(weight_scales, column < N, 0.0) * tl.load(x_scales, row < m, 0.0)
    place = parts + split * part_strides[0] + row * part_strides[1] + column * part_strides[2]
    tl.store(place, narrow(total, parts.dtype.element_ty), (row < m) & (column < N))


@triton.jit
def _gemm_splitk_reduce(
    parts, part_strides, out, out_strides, N: tl.constexpr, SPLITS: tl.constexpr, BLOCK: tl.constexpr
):
    row, column = tl.program_id(1).to(tl.int64), span(tl.program_id(0) * BLOCK, BLOCK)
    parts += row * part_strides[1] + column
    total = tl.zeros((BLOCK,), tl.float32)
    for _ in tl.static_range(SPLITS):
        total += tl.load(parts, column < N, 0.0)
        parts += part_strides[0]
    tl.store(
        out + row * out_strides[0] + column * out_strides[1], narrow(total, out.dtype.element_ty), column < N
    )
