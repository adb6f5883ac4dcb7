"""What the templates share: shapes, tolerances and number formats. An exported package takes a copy."""

import math
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from types import SimpleNamespace
from typing import Any, ClassVar, Literal, NamedTuple, Self, get_args

import torch
from torch import Tensor

try:
    import triton
    import triton.language as tl

    INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)
except ModuleNotFoundError:  # an engine built for CPUs has no Triton, and calls only the references
    triton, tl = SimpleNamespace(jit=lambda kernel: None), SimpleNamespace(constexpr=None)

Float = Literal["bf16", "fp16", "fp32"]
Quant = Literal["fp8", "int8"]
Tensors = dict[str, Tensor]
Device = torch.device | str

DTYPES = {
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
    "fp32": torch.float32,
    "fp8": torch.float8_e4m3fn,
    "int8": torch.int8,
}
LARGEST = {"fp8": 448.0, "int8": 127.0}
SMS = 132  # of an H100, which the default configurations aim to fill


class Unsupported(ValueError):
    """A shape, type or architecture that a template does not take. The message names it."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise Unsupported(message)


@dataclass(frozen=True)
class BaseShape:
    """Sizes and types. A number must be positive, unless its default is 0, which means "none"."""

    template: ClassVar[str]

    def __post_init__(self) -> None:
        for field in fields(self):
            value, choices = getattr(self, field.name), get_args(field.type)
            if choices:
                valid = type(value) is type(choices[0]) and value in choices
                wanted = "one of " + ", ".join(map(str, choices))
            elif field.type is bool:
                valid, wanted = type(value) is bool, "true or false"
            else:
                valid = type(value) in (int, field.type) and (0 < value < 2**31 or value == field.default)
                wanted = f"a positive {'whole ' * (field.type is int)}number below 2**31"
            self.require(valid, f"{field.name} must be {wanted}, not {value!r}")
        self.validate()

    def validate(self) -> None:
        """Refuses what the template cannot do, beyond the types of the fields."""

    @classmethod
    def require(cls, condition: bool, message: str) -> None:
        require(condition, f"{cls.template}: {message}")

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        names = [field.name for field in fields(cls)]
        for name in values:
            cls.require(name in names, f"a shape has no {name}, only {', '.join(names)}")
        missing = [f.name for f in fields(cls) if f.default is MISSING and f.name not in values]
        cls.require(not missing, f"the shape lacks {', '.join(missing)}")
        return cls(**values)

    def require_arch(self, arch: int) -> None:
        """`arch` is the compute capability as one number: 90 for sm_90."""
        self.require(arch >= 80, f"sm_{arch} is not supported; it takes sm_80 or later")
        self.require(arch >= 89 or "fp8" not in vars(self).values(), f"sm_{arch} has no fp8; it takes sm_89")


class Cost(NamedTuple):
    """The least that one call moves and computes on one GPU. `dtype` picks the peak for `flops`."""

    bytes: int
    flops: int
    dtype: str
    sent_bytes: int = 0


class Comparison(NamedTuple):
    """Passes where `actual` is within `allowed` of `expected`. A NaN never passes."""

    name: str
    actual: Tensor
    expected: Tensor
    allowed: Tensor | float

    def wrong(self) -> Tensor:
        return ~((self.actual.double() - self.expected.double()).abs() <= self.allowed)


def rounded(name: str, actual: Tensor, exact: Tensor, roundings: float = 1, noise: float = 0) -> Comparison:
    """Allows `roundings` to the type of `actual` of each value, and `noise` of its row's typical value."""
    kind = torch.finfo(actual.dtype)
    typical = exact.square().mean(-1, keepdim=True).sqrt()
    steps = roundings * exact.abs().clamp_min(kind.tiny) + noise * typical
    return Comparison(name, actual, exact, kind.eps / 2 * steps + 2e-5 * (exact.abs() + typical))


class Random:
    """Seeded tensors. A seed gives the same values each time on one kind of device."""

    def __init__(self, seed: int, device: Device) -> None:
        self.device = torch.device(device)
        self.generator = None if self.device.type == "meta" else torch.Generator(device).manual_seed(seed)

    def normal(self, *size: int, dtype: str = "fp32", spread: Tensor | float = 1.0) -> Tensor:
        values = torch.randn(size, generator=self.generator, device=self.device)
        return values.mul_(spread).to(DTYPES[dtype])

    def uniform(self, *size: int, low: float = 0.0, high: float = 1.0) -> Tensor:
        return torch.rand(size, generator=self.generator, device=self.device) * (high - low) + low

    def integers(self, *size: int, low: int = 0, high: int) -> Tensor:
        return torch.randint(low, high, size, generator=self.generator, device=self.device)

    def order(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self.generator, device=self.device)


def empty(*size: int, dtype: str, device: Device) -> Tensor:
    return torch.empty(size, dtype=DTYPES[dtype], device=device)


def cdiv(total: int, part: int) -> int:
    return -(-total // part)


def power_of_two(least: float, low: int = 1, high: int = 2**31) -> int:
    """The first power of two from `least` on, kept between `low` and `high`."""
    return min(max(1 << max(math.ceil(least) - 1, 0).bit_length(), low), high)


def options(warps: int, stages: int = 1) -> dict[str, int]:
    return {"num_warps": warps, "num_stages": stages, "enable_fp_fusion": True}


def strided(tensor: Tensor | None) -> tuple[Tensor | None, tuple[int, ...] | None]:
    """A tensor as two arguments of a kernel. Triton compiles a stride of 1 in, so it costs nothing."""
    return tensor, None if tensor is None else tensor.stride()


def quantised(values: Tensor, quant: Quant, group: int) -> Tensors:
    """The reference for `quantise`: a scale for each `group` columns, or for each row if that is 0."""
    groups = values.unflatten(1, (-1, group or values.shape[1]))
    scales = groups.abs().amax(-1).clamp_min(1e-10) / LARGEST[quant]
    scaled = (groups / scales[..., None]).clamp(-LARGEST[quant], LARGEST[quant]).flatten(1)
    return {"out": (scaled.round() if quant == "int8" else scaled).to(DTYPES[quant]), "scales": scales}


def restored(values: Tensor, scales: Tensor | None, group: int = 0, rows: int = 1) -> Tensor:
    """A matrix in fp32, where a scale covers `rows` rows and `group` columns, or all columns if that is 0."""
    if scales is None:
        return values.float()
    scales = scales.repeat_interleave(rows, 0)[: len(values)]
    return values.float() * (scales.repeat_interleave(group, 1) if group else scales)


def compare_quantised(results: Tensors, exact: Tensor, quant: Quant, dtype: Float) -> list[Comparison]:
    """Allows half a step of the format, and three roundings to `dtype` that unfused kernels make first."""
    group = exact.shape[1] // results["scales"].shape[1]
    scales = quantised(exact, quant, group)["scales"]
    slack = 1.5 * torch.finfo(DTYPES[dtype]).eps + 2e-5
    scale = scales.repeat_interleave(group, 1)
    half_step = scale / 2 if quant == "int8" else torch.maximum(exact.abs() / 16, scale / 1024)
    out = restored(results["out"], results["scales"], group)
    return [
        Comparison("out", out, exact, half_step * (1 + 2 * slack) + exact.abs() * slack),
        Comparison("scales", results["scales"], scales, scales * slack),
    ]


@triton.jit
def span(start, SIZE: tl.constexpr):
    """`SIZE` indices from `start`, in 64 bits so that no product with a stride overflows."""
    return start + tl.arange(0, SIZE).to(tl.int64)


@triton.jit
def grouped(group, GROUP: tl.constexpr):
    """The columns of each group. Runs of 8 let a thread store what it loaded, with no exchange between."""
    return tl.max_contiguous(group[:, None] * GROUP + tl.arange(0, GROUP)[None, :], [1, min(GROUP, 8)])


@triton.jit
def nearest(x):
    """Rounds to a whole number, ties to even: beside 1.5 * 2**23 a float has no bits for a fraction."""
    return (x + 12582912.0) - 12582912.0


@triton.jit
def narrow(x, dtype: tl.constexpr):
    """Rounds fp32 to `dtype`. The interpreter rounds bf16 and fp8 wrongly, so it is handed their bits."""
    if dtype == tl.int8:
        result = nearest(x).to(dtype)
    elif INTERPRETED and dtype == tl.bfloat16:
        bits = x.to(tl.int32, bitcast=True)
        result = ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).to(tl.int16).to(dtype, bitcast=True)
    elif INTERPRETED and dtype == tl.float8e4nv:
        size = tl.minimum(tl.abs(x), 448.0)
        bits = size.to(tl.int32, bitcast=True)
        normal = ((bits + 0x7FFFF + (bits >> 20 & 1)) >> 20) - (120 << 3)
        code = tl.where(size < 2.0**-6, nearest(size * 512).to(tl.int32), normal)
        result = (code + tl.where(x < 0, 128, 0)).to(tl.uint8).to(dtype, bitcast=True)
    else:
        result = x.to(dtype)
    return result


@triton.jit
def quantise(groups, dtype: tl.constexpr):
    """Returns each row of `groups` in `dtype`, and its scale."""
    largest: tl.constexpr = 127.0 if dtype == tl.int8 else 448.0
    peak = tl.maximum(tl.max(tl.abs(groups), 1), 1e-10)  # a row of zeros must not divide by zero
    return narrow(groups * (largest / peak)[:, None], dtype), peak / largest


@triton.jit
def dot(a, b, total):
    """`total + a @ b` in full precision. The interpreter multiplies bf16 wrongly, so it is handed fp32."""
    if INTERPRETED:
        a, b = a.to(tl.float32), b.to(tl.float32)
    # sm_90 sums fp8 products in fewer bits than fp32 has, so those sums are kept to one tile.
    return tl.dot(a, b, total, input_precision="ieee", max_num_imprecise_acc=a.shape[1] * a.dtype.is_fp8())
