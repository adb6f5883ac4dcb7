"""A call's tensors, laid out in one block of poisoned memory with a guard band round each."""

import math
import random
from pathlib import Path
from typing import Any

import torch

POISON = 0xFF  # NaN in every float type, and -1 in every signed one
_ALIGNMENT = 256


def plan(tensors: dict[str, torch.Tensor], strided: bool, seed: int) -> dict[str, Any]:
    chance, places, end = random.Random(seed), {}, 0
    for name, tensor in tensors.items():
        strides, span = list[int](), 2 if strided else 1
        for size in reversed(tensor.shape):
            strides.insert(0, span)
            span = span * size + (chance.randint(1, 5) if strided else 0)
        start = end + _ALIGNMENT * chance.randint(16, 32)
        end = start + math.ceil(span * tensor.itemsize / _ALIGNMENT) * _ALIGNMENT
        kind, offset = str(tensor.dtype).removeprefix("torch."), start // tensor.itemsize + strided
        places[name] = {"dtype": kind, "size": list(tensor.shape), "stride": strides, "offset": offset}
    return {"bytes": end + _ALIGNMENT * 32, "places": places}


class Arena:
    def __init__(self, layout: dict[str, Any], device: str) -> None:
        self.layout = layout
        self.memory = torch.full((layout["bytes"],), POISON, dtype=torch.uint8, device=device)

    def tensors(self) -> dict[str, torch.Tensor]:
        return {
            name: self.memory.view(getattr(torch, at["dtype"])).as_strided(
                at["size"], at["stride"], at["offset"]
            )
            for name, at in self.layout["places"].items()
        }

    def bytes_of(self, name: str) -> torch.Tensor:
        """The tensor's bytes, with one more dimension for those of an element."""
        at = self.layout["places"][name]
        each = getattr(torch, at["dtype"]).itemsize
        strides = [stride * each for stride in at["stride"]]
        return self.memory.as_strided([*at["size"], each], [*strides, 1], at["offset"] * each)

    def fill(self, values: dict[str, torch.Tensor]) -> None:
        tensors = self.tensors()
        for name, value in values.items():
            tensors[name].copy_(value)

    def save(self, path: Path) -> None:
        self._mapped(path).copy_(self.memory)

    def load(self, path: Path) -> None:
        self.memory.copy_(self._mapped(path))

    def _mapped(self, path: Path) -> torch.Tensor:
        return torch.from_file(str(path), shared=True, size=self.layout["bytes"], dtype=torch.uint8)
