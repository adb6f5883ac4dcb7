"""Temperature, top-k, top-p and the draw of one token a row, with one pass over the logits and no sort.

The first kernel spreads over the GPU, and sums up each group of neighbouring tokens by its best logit and its
probability. From those the second, one program a row, finds a floor below which no token can be kept, lists
the few tokens above it, and finds both cut-offs among them by bisection.

Top-p applies to what top-k keeps, and tokens that tie with the last one kept are kept. The token drawn is
where `uniform` falls among those, in the order of their ids. A `top_k` of 0 or less and a `top_p` of 1 keep
all; a temperature below 1e-5 takes the first best token.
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
    Random,
    Tensors,
    cdiv,
    empty,
    options,
    power_of_two,
    span,
    strided,
    tl,
    triton,
)

SLACK = 2e-5  # of a sum of probabilities, for the order of adding and the GPU's approximate exp


@dataclass(frozen=True)
class Shape(BaseShape):
    template = "topk_topp_sample"
    rows: int
    vocabulary: int
    dtype: Float = "fp32"

    def validate(self) -> None:
        self.require(self.vocabulary <= 2**20, f"vocabulary {self.vocabulary} is above {2**20}")


@dataclass(frozen=True)
class Config:
    groups: int = 4096  # the most that a row is cut into
    tile: int = 1024  # candidates that the second kernel reads at a time
    warps: int = 8


UPDATES = ()
REGULAR = (Shape(5, 8192), Shape(2, 32000, "bf16"))
AWKWARD = (Shape(5, 1237, "fp16"), Shape(2, 1), Shape(6, 37, "bf16"))
BENCHMARK = tuple(Shape(rows, 128256) for rows in (1, 16, 256))


def default_config(shape: Shape) -> Config:
    return Config()


def search_space(shape: Shape) -> list[Config]:
    return [
        Config(groups, tile, warps)
        for groups in (1024, 2048, 4096)
        for tile in (1024, 2048, 4096)
        for warps in (4, 8, 16)
    ]


def cost(shape: Shape) -> Cost:
    values = shape.rows * shape.vocabulary
    return Cost(values * DTYPES[shape.dtype].itemsize + 24 * shape.rows, 4 * values, "fp32")


def make_inputs(shape: Shape, seed: int, device: Device) -> Tensors:
    """Rows take turns at both filters, top-p, top-k, neither and greedy. Logits are peaked."""
    random, rows = Random(seed, device), shape.rows
    turn = torch.arange(rows, device=device) % 5
    logits = random.normal(rows, shape.vocabulary, spread=4.0) + random.normal(rows, 1, spread=8.0)
    return {
        "logits": logits.to(DTYPES[shape.dtype]),
        "temperature": random.uniform(rows, low=0.6, high=1.2) * (turn != 4),
        "top_k": (random.integers(rows, low=2, high=100) * (turn % 2 == 0)).int(),
        "top_p": torch.where(turn < 2, random.uniform(rows, low=0.7, high=0.95), 1.0),
        "uniform": random.uniform(rows),
    }


def make_outputs(shape: Shape, device: Device) -> Tensors:
    return {"tokens": torch.empty(shape.rows, dtype=torch.int64, device=device)}


def _kept(logits: Tensor, temperature: Tensor, top_k: Tensor, top_p: Tensor, slack: float = 0) -> Tensor:
    """Each token's unnormalised probability, or 0 if it is filtered out."""
    greedy, top_k, top_p = (temperature < 1e-5)[:, None], top_k.long()[:, None], top_p[:, None]
    ranked = logits.sort(descending=True).values
    last = torch.where(top_k > 0, top_k, logits.shape[1]).clamp_max(logits.shape[1]) - 1
    heat = torch.where(greedy, 1.0, temperature[:, None])
    mass = (((ranked - ranked[:, :1]) / heat).exp() * (ranked >= ranked.gather(1, last))).cumsum(1)
    enough = (mass < (top_p + slack) * mass[:, -1:]).sum(1, keepdim=True)
    last = torch.where(top_p < 1, torch.minimum(last, enough), last)
    weights = ((logits - ranked[:, :1]) / heat).exp() * (logits >= ranked.gather(1, last))
    return torch.where(
        greedy, torch.zeros_like(weights).scatter(1, logits.argmax(1, keepdim=True), 1), weights
    )


def reference(shape: Shape, logits: Tensor, uniform: Tensor, **filters: Tensor) -> Tensors:
    weights = _kept(logits.float(), **filters)
    mass = weights.cumsum(1)
    reached = (weights > 0) & (mass - weights <= uniform[:, None] * mass[:, -1:])
    return {"tokens": (reached * torch.arange(shape.vocabulary, device=logits.device)).amax(1)}


def compare(shape: Shape, inputs: Tensors, results: Tensors) -> list[Comparison]:
    """Another token than the reference's passes only if a slip of `SLACK` in the sums would draw it."""
    filters = [inputs[name] for name in ("temperature", "top_k", "top_p")]
    fewest, most = (_kept(inputs["logits"].double(), *filters, slack) for slack in (-SLACK, SLACK))
    uniform = inputs["uniform"][:, None]
    starts = (fewest.cumsum(1) - fewest) / most.sum(1, keepdim=True)
    ends = most.cumsum(1) / fewest.sum(1, keepdim=True)
    fair = (most > 0) & (starts <= uniform + SLACK) & (uniform - SLACK <= ends)
    tokens = results["tokens"]
    known = tokens.clamp(0, shape.vocabulary - 1)
    expected = torch.where(fair.gather(1, known[:, None])[:, 0], known, fair.int().argmax(1))
    return [Comparison("tokens", tokens, expected, 0)]


def launch(
    shape: Shape,
    config: Config,
    *,
    logits: Tensor,
    temperature: Tensor,
    top_k: Tensor,
    top_p: Tensor,
    uniform: Tensor,
    tokens: Tensor,
) -> None:
    group = power_of_two(shape.vocabulary / config.groups, low=32)
    groups = power_of_two(shape.vocabulary / group)
    peaks, masses, listed = empty(3, shape.rows, groups, dtype="fp32", device=logits.device)
    values, ids = empty(2, shape.rows, shape.vocabulary, dtype="fp32", device=logits.device)
    sizes = {"VOCABULARY": shape.vocabulary, "GROUP": group, "GROUPS": groups}
    block = min(4096 // group, groups)
    _top_k_summaries[(shape.rows, cdiv(shape.vocabulary, block * group))](
        *strided(logits), *strided(temperature), peaks, masses, **sizes, BLOCK=block, **options(4)
    )
    _topk_topp_sample[(shape.rows,)](
        *strided(logits), *strided(temperature), *strided(top_k), *strided(top_p), *strided(uniform),
        *strided(tokens), peaks, masses, listed.view(torch.int32), values, ids.view(torch.int32),
        **sizes, TILE=config.tile, **options(config.warps),
        maxnreg=min(2048 // config.warps, 255),  # else ptxas may spill a few, to fit more programs on an SM
    )  # fmt: skip


@triton.jit
def _finite(places, inside):
    """Loads logits. Making them finite keeps the bisection finite, and a NaN counts as masked."""
    x = tl.load(places, inside, 0.0).to(tl.float32)
    return tl.where(inside, tl.where(x > -1e30, tl.minimum(x, 1e30), -1e30), -float("inf"))


@triton.jit
def _sharpness(heat):
    """Any hotter, and masked tokens would gain weight, and the floor could let in the padding too."""
    return 1 / tl.minimum(tl.maximum(heat, 1e-5), 1e20)


@triton.jit
def _top_k_summaries(
    logits, strides, temperature, temperature_strides, peaks, masses,
    VOCABULARY: tl.constexpr, GROUP: tl.constexpr, GROUPS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    row, group = tl.program_id(0).to(tl.int64), span(tl.program_id(1) * BLOCK, BLOCK)
    token = group[:, None] * GROUP + tl.arange(0, GROUP)[None, :]
    x = _finite(logits + row * strides[0] + token * strides[1], token < VOCABULARY)
    sharpness = _sharpness(tl.load(temperature + row * temperature_strides[0]).to(tl.float32))
    peak = tl.maximum(tl.max(x, 1), -1e30)
    tl.store(peaks + row * GROUPS + group, peak)
    tl.store(masses + row * GROUPS + group, tl.sum(tl.exp((x - peak[:, None]) * sharpness), 1))


@triton.jit
def _topk_topp_sample(
    logits, strides, temperature, temperature_strides, top_k, k_strides, top_p, p_strides,
    uniform, uniform_strides, tokens, token_strides, peaks, masses, listed, values, ids,
    VOCABULARY: tl.constexpr, GROUP: tl.constexpr, GROUPS: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0).to(tl.int64)
    peaks, masses, listed = peaks + row * GROUPS, masses + row * GROUPS, listed + row * GROUPS
    values, ids = values + row * VOCABULARY, ids + row * VOCABULARY
    heat = tl.load(temperature + row * temperature_strides[0]).to(tl.float32)
    greedy, sharpness = heat < 1e-5, _sharpness(heat)
    k = tl.where(greedy, 1, tl.load(top_k + row * k_strides[0]))
    p = tl.load(top_p + row * p_strides[0]).to(tl.float32)
    draw = tl.where(greedy, 0.0, tl.load(uniform + row * uniform_strides[0]).to(tl.float32))
    limited = (k > 0) & (k < VOCABULARY)

    group = tl.arange(0, GROUPS)
    groups: tl.constexpr = (VOCABULARY - 1) // GROUP + 1
    peak = tl.load(peaks + group, group < groups, -float("inf"))
    top = tl.max(peak)
    mass = tl.load(masses + group, group < groups, 0.0) * tl.exp((peak - top) * sharpness)
    total = tl.sum(mass)

    floor = tl.full((), -1e30, tl.float32)
    if limited:  # k groups whose best tokens reach the floor hold at least k tokens that do
        floor = _cut_off(peaks, groups, floor, top, top, 0.0, k.to(tl.float32), TILE)
        wanted = peak >= floor
    elif p < 1:
        floor = top + _nucleus_floor(mass, (1 - p) * total, GROUP) / sharpness
        wanted = peak >= floor
    else:  # with no filter, the groups' sums say which group the draw falls in
        before = tl.cumsum(mass) - mass
        wanted = group == tl.max(tl.where((mass > 0) & (before <= draw * total), group, 0))
        draw = (draw * total - tl.sum(tl.where(wanted, before, 0.0))) / tl.sum(tl.where(wanted, mass, 0.0))

    tl.store(listed + tl.cumsum(wanted.to(tl.int32)) - 1, group, wanted)
    tl.debug_barrier()
    count = _list_tokens(logits + row * strides[0], strides[1], listed, tl.sum(wanted.to(tl.int32)), floor,
                         values, ids, VOCABULARY, GROUP, TILE)  # fmt: skip
    tl.debug_barrier()
    if limited:
        floor = _cut_off(values, count, floor, top, top, 0.0, k.to(tl.float32), TILE)
        total, _, _ = _weigh(values, count, floor, top, sharpness, TILE)
    if p < 1:
        floor = _cut_off(values, count, floor, top, top, sharpness, p * total, TILE)
    place = _draw(values, count, floor, top, sharpness, draw, TILE)
    tl.store(tokens + row * token_strides[0], tl.load(ids + place))


@triton.jit
def _nucleus_floor(mass, spare, GROUP: tl.constexpr):
    """The log of a weight so low that all lighter tokens together weigh at most `spare`."""
    low, high = tl.minimum(tl.log(spare / (GROUP * mass.shape[0])), 0.0), tl.zeros((), tl.float32)
    for _ in range(8):
        middle = (low + high) / 2
        safe = tl.sum(tl.minimum(mass, GROUP * tl.exp(middle))) <= spare
        low, high = tl.where(safe, middle, low), tl.where(safe, high, middle)
    return low


@triton.jit
def _list_tokens(
    logits, stride, listed, groups, floor, values, ids,
    VOCABULARY: tl.constexpr, GROUP: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    """Copies the listed groups' tokens that reach `floor`, in order, and returns their count."""
    count = 0
    for start in range(0, groups * GROUP, TILE):
        place = start + tl.arange(0, TILE)
        inside = place < groups * GROUP
        token = tl.load(listed + place // GROUP, inside, 0) * GROUP + place % GROUP
        x = _finite(logits + token.to(tl.int64) * stride, inside & (token < VOCABULARY))
        kept = (x >= floor).to(tl.int32)
        to = count + tl.cumsum(kept) - 1
        tl.store(values + to, x, x >= floor)
        tl.store(ids + to, token, x >= floor)
        count += tl.sum(kept)
    return count


@triton.jit
def _weigh(values, count, pivot, top, sharpness, TILE: tl.constexpr):
    """The weight of the values from `pivot` up, the least of them, and the greatest of the others."""
    weight = tl.zeros((TILE,), tl.float32)
    above, below = weight + 1e30, weight - 1e30
    for start in range(0, count, TILE):
        place = start + tl.arange(0, TILE)
        x = tl.load(values + place, place < count, -1e30)
        high = (x >= pivot) & (place < count)
        weight += tl.where(high, tl.exp((x - top) * sharpness), 0.0)
        above = tl.where(high, tl.minimum(above, x), above)
        below = tl.where(high, below, tl.maximum(below, x))
    return tl.sum(weight), tl.min(above), tl.max(below)


@triton.jit
def _cut_off(values, count, low, high, top, sharpness, target, TILE: tl.constexpr):
    """The greatest value from which up the weights reach `target`, or `low`. With no sharpness each weighs 1.

    Each end moves on to a value that occurs, so it takes about log2(count) rounds, not one for each bit.
    """
    while low < high:
        middle = (low + high) / 2
        weight, above, below = _weigh(
            values, count, tl.where(middle > low, middle, high), top, sharpness, TILE
        )
        low, high = tl.where(weight >= target, above, low), tl.where(weight >= target, high, below)
    return low


@triton.jit
def _draw(values, count, floor, top, sharpness, draw, TILE: tl.constexpr):
    """The place of the last kept value whose share of the weight starts at or before `draw`."""
    total, _, _ = _weigh(values, count, floor, top, sharpness, TILE)
    left, chosen = tl.maximum(draw, 0.0) * total, 0
    for start in range(0, count, TILE):
        place = start + tl.arange(0, TILE)
        x = tl.load(values + place, place < count, -float("inf"))
        weight = tl.where(x >= floor, tl.exp((x - top) * sharpness), 0.0)
        reached = (weight > 0) & (tl.cumsum(weight) - weight <= left)
        chosen = tl.maximum(chosen, tl.max(tl.where(reached, place, 0)))
        left -= tl.sum(weight)
    return chosen
