"""An expert-parallel MoE layer that dispatches chunk B while the experts compute A, and returns A during B.

Every message has a fixed size: each token goes to every rank once, with its routing, and one row comes back
from each. So no token is dropped, the host never learns the routing, and every rank must have as many rows.
Rank r holds the r-th run of experts. A negative id is no expert.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import comb
from typing import Literal

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import functional

from ._shared import BaseShape, Comparison, Cost, Device, Random, Tensors, cdiv, empty, rounded

Experts = Callable[[Tensor, Tensor, Tensor], Tensor]  # rows, local ids or -1, gates -> the gated sum, a row


@dataclass(frozen=True)
class Shape(BaseShape):
    template = "overlap_moe_dispatch"
    rows: int  # on each rank
    width: int
    inner: int  # an expert's intermediate size
    experts: int  # on all ranks together
    top_k: int
    ranks: int
    dtype: Literal["bf16"] = "bf16"

    def validate(self) -> None:
        self.require(self.ranks > 1, "ranks 1 leaves nothing to send")
        self.require(
            self.experts % self.ranks == 0, f"ranks {self.ranks} does not divide experts {self.experts}"
        )
        self.require(self.top_k <= self.experts, f"top_k {self.top_k} is above experts {self.experts}")
        for name, size in (("width", self.width), ("inner", self.inner)):
            self.require(size % 8 == 0, f"{name} {size} is not a multiple of 8")

    def require_arch(self, arch: int) -> None:
        self.require(arch in (90, 100, 103), f"on sm_{arch} PyTorch's grouped multiply waits for the host")

    @property
    def local(self) -> int:
        return self.experts // self.ranks


@dataclass(frozen=True)
class Config:
    chunks: int = 2


UPDATES = ()
REGULAR = (Shape(32, 64, 32, 8, 2, 2),)
AWKWARD = (Shape(7, 24, 40, 6, 3, 2), Shape(1, 16, 8, 2, 1, 2))
BENCHMARK = (Shape(256, 4096, 14336, 8, 2, 2), Shape(4096, 4096, 14336, 8, 2, 2))


def default_config(shape: Shape) -> Config:
    """Each further chunk reads the experts' weights once more."""
    return Config()


def search_space(shape: Shape) -> list[Config]:
    return [Config(chunks) for chunks in (2, 3, 4, 8) if chunks <= max(shape.rows // 32, 2)]


def cost(shape: Shape) -> Cost:
    """Under an even router. With few rows not every expert is read, and no token need go to every rank."""
    expert, pairs, values = 3 * shape.width * shape.inner, shape.rows * shape.top_k, shape.rows * shape.width
    busy = shape.local * (1 - (1 - shape.top_k / shape.experts) ** (shape.rows * shape.ranks))
    reach = 1 - comb(shape.experts - shape.local, shape.top_k) / comb(shape.experts, shape.top_k)
    sent = int(4 * values * (shape.ranks - 1) * reach)
    return Cost(2 * (int(busy * expert) + 2 * values), 2 * pairs * expert, "bf16", sent)


def make_inputs(shape: Shape, seed: int, device: Device) -> Tensors:
    random = Random(seed * shape.ranks + dist.get_rank(), device)
    gates, expert_ids = random.normal(shape.rows, shape.experts).softmax(1).topk(shape.top_k)
    return {
        "x": random.normal(shape.rows, shape.width, dtype="bf16"),
        "expert_ids": expert_ids.int(),
        "gates": gates,
        "up": random.normal(
            shape.local, 2 * shape.inner, shape.width, dtype="bf16", spread=shape.width**-0.5
        ),
        "down": random.normal(shape.local, shape.width, shape.inner, dtype="bf16", spread=shape.inner**-0.5),
    }


def make_outputs(shape: Shape, device: Device) -> Tensors:
    return {"out": empty(shape.rows, shape.width, dtype="bf16", device=device)}


def _exact(shape: Shape, inputs: Tensors, group: dist.ProcessGroup | None = None) -> Tensor:
    def gathered(name: str) -> Tensor:
        parts = [inputs[name].new_empty(inputs[name].shape) for _ in range(shape.ranks)]
        dist.all_gather(parts, inputs[name].contiguous(), group=group)
        return torch.cat(parts)

    x, expert_ids, gates = gathered("x").float(), gathered("expert_ids"), gathered("gates")
    rank = dist.get_rank(group)
    out = torch.zeros_like(x)
    for index, (up, down) in enumerate(zip(inputs["up"], inputs["down"], strict=True)):
        token, choice = torch.where(expert_ids == rank * shape.local + index)
        gate, value = (x[token] @ up.float().T).chunk(2, 1)
        out.index_add_(
            0, token, (functional.silu(gate) * value) @ down.float().T * gates[token, choice, None]
        )
    dist.all_reduce(out, group=group)
    return out.split(shape.rows)[rank]


def reference(shape: Shape, group: dist.ProcessGroup | None = None, **inputs: Tensor) -> Tensors:
    return {"out": _exact(shape, inputs, group).bfloat16()}


def compare(shape: Shape, inputs: Tensors, results: Tensors) -> list[Comparison]:
    """Values are rounded to bf16 five times on the way, which `noise` allows for."""
    return [rounded("out", results["out"], _exact(shape, inputs), 2, noise=10)]


def grouped_experts(x: Tensor, ids: Tensor, gates: Tensor, *, up: Tensor, down: Tensor) -> Tensor:
    """Pairs for other ranks sort last, past the end of the last group, and so are not multiplied."""
    ranked, order = torch.where(ids < 0, len(up), ids).flatten().sort()
    ends = torch.searchsorted(ranked, torch.arange(len(up), device=x.device), right=True, out_int32=True)
    gate, value = functional.grouped_mm(x[order // ids.shape[1]], up.mT, offs=ends).chunk(2, 1)
    answers = functional.grouped_mm(functional.silu(gate) * value, down.mT, offs=ends)
    answers = torch.empty_like(answers).index_copy_(0, order, answers).unflatten(0, ids.shape)
    return torch.where(ids[..., None] < 0, 0, answers * gates[..., None]).sum(1).to(x.dtype)


def launch(
    shape: Shape,
    config: Config,
    *,
    x: Tensor,
    expert_ids: Tensor,
    gates: Tensor,
    up: Tensor,
    down: Tensor,
    out: Tensor,
    group: dist.ProcessGroup | None = None,
    experts: Experts | None = None,
) -> None:
    """`experts` computes this rank's share in place of `grouped_experts`: pass the engine's fused kernel."""
    ranks, first = dist.get_world_size(group), dist.get_rank(group) * shape.local
    shape.require(ranks == shape.ranks, f"ranks is {shape.ranks}, but the group has {ranks}")
    experts = experts or partial(grouped_experts, up=up.contiguous(), down=down.contiguous())

    def send(rows: Tensor) -> tuple[Tensor, dist.Work]:
        received = torch.empty_like(rows)
        return received, dist.all_to_all_single(received, rows, group=group, async_op=True)

    # One message a chunk: the bits of each row, its ids and its gates side by side, as 32-bit words.
    words, size = (shape.width // 2, shape.top_k, shape.top_k), cdiv(shape.rows, config.chunks)
    packed = x.new_empty(shape.rows, sum(words), dtype=torch.int32)

    def fields(message: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows, ids, weights = message.split(words, 1)
        return rows.view(x.dtype), ids, weights.view(torch.float32)

    for field, values in zip(fields(packed), (x, expert_ids, gates), strict=True):
        field.copy_(values)
    chunks = packed.split(size)

    dispatches, returns = [send(chunks[0].repeat(ranks, 1))], []
    for index in range(len(chunks)):
        if index + 1 < len(chunks):
            dispatches.append(send(chunks[index + 1].repeat(ranks, 1)))
        message, dispatch = dispatches[index]
        dispatch.wait()
        rows, ids, weights = (field.contiguous() for field in fields(message))
        ids = torch.where((ids >= first) & (ids < first + shape.local), ids - first, -1)
        returns.append(send(experts(rows, ids, weights)))
    for (answers, returned), rows in zip(returns, out.split(size), strict=True):
        returned.wait()
        torch.sum(answers.unflatten(0, (ranks, -1)), 0, out=rows)
