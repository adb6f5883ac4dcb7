"""A row-parallel multiply and its all-reduce, which sends one chunk of rows while it computes the next.

Each rank holds `k` of the input's columns and of the weight's. Under NCCL a send waits on the GPU for its own
chunk only, and the caller's stream waits for the sends at the end; the host waits for nothing.
"""

from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor

from ._shared import DTYPES, BaseShape, Comparison, Cost, Device, Float, Random, Tensors, cdiv, empty, rounded


@dataclass(frozen=True)
class Shape(BaseShape):
    template = "overlap_gemm_allreduce"
    rows: int
    width: int
    k: int  # on each rank
    ranks: int
    dtype: Float = "bf16"

    def validate(self) -> None:
        self.require(self.ranks > 1, "ranks 1 leaves nothing to send")


@dataclass(frozen=True)
class Config:
    chunks: int


UPDATES = ()
REGULAR = (Shape(256, 128, 64, 2),)
AWKWARD = (Shape(7, 33, 19, 2, "fp16"), Shape(1, 5, 1, 2, "fp32"))
BENCHMARK = (Shape(8192, 4096, 7168, 2), Shape(8192, 8192, 14336, 2))


def default_config(shape: Shape) -> Config:
    """The last chunk's send is not hidden, but small chunks slow both the multiply and the link."""
    return Config(4 if shape.rows >= 4096 else 2)


def search_space(shape: Shape) -> list[Config]:
    return [Config(chunks) for chunks in (2, 3, 4, 6, 8, 16) if chunks <= max(shape.rows // 128, 2)]


def cost(shape: Shape) -> Cost:
    size, values = DTYPES[shape.dtype].itemsize, shape.rows * shape.width
    moved = ((shape.rows + shape.width) * shape.k + values) * size
    return Cost(
        moved, 2 * values * shape.k, shape.dtype, 2 * values * size * (shape.ranks - 1) // shape.ranks
    )


def make_inputs(shape: Shape, seed: int, device: Device) -> Tensors:
    random = Random(seed * shape.ranks + dist.get_rank(), device)
    return {
        "x": random.normal(shape.rows, shape.k, dtype=shape.dtype),
        "weight": random.normal(shape.width, shape.k, dtype=shape.dtype),
    }


def make_outputs(shape: Shape, device: Device) -> Tensors:
    return {"out": empty(shape.rows, shape.width, dtype=shape.dtype, device=device)}


def _summed(part: Tensor, group: dist.ProcessGroup | None = None) -> Tensor:
    dist.all_reduce(part, group=group)
    return part


def reference(shape: Shape, x: Tensor, weight: Tensor, group: dist.ProcessGroup | None = None) -> Tensors:
    return {"out": _summed(x @ weight.T, group)}


def compare(shape: Shape, inputs: Tensors, results: Tensors) -> list[Comparison]:
    """Each rank's part is rounded, and so is each sum on the way, however much of them cancels."""
    part = inputs["x"].float() @ inputs["weight"].float().T
    close = rounded("out", results["out"], _summed(part.clone()), noise=1)
    on_the_way = _summed(part.abs()) * (shape.ranks - 1) * torch.finfo(results["out"].dtype).eps / 2
    return [close._replace(allowed=close.allowed + on_the_way)]


def launch(
    shape: Shape,
    config: Config,
    *,
    x: Tensor,
    weight: Tensor,
    out: Tensor,
    group: dist.ProcessGroup | None = None,
) -> None:
    ranks = dist.get_world_size(group)
    shape.require(ranks == shape.ranks, f"ranks is {shape.ranks}, but the group has {ranks}")
    rows = cdiv(shape.rows, config.chunks)
    rows = cdiv(rows, 128) * 128 if rows > 128 else rows  # whole tiles of the multiply
    dense = out if out.is_contiguous() else out.new_empty(out.shape)  # a collective takes no strides
    sends = []
    for chunk, product in zip(x.split(rows), dense.split(rows), strict=True):
        torch.mm(chunk, weight.T, out=product)
        sends.append(dist.all_reduce(product, group=group, async_op=True))
    for send in sends:
        send.wait()
    if dense is not out:
        out.copy_(dense)
