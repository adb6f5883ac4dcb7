"""Makes inputs and judges results. No candidate's code is ever loaded in this process."""

import random
from contextlib import suppress
from dataclasses import MISSING, asdict, fields, replace
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import torch
import triton

from ..records import Shape
from . import arena
from .arena import POISON, Arena

_UNSEEN = 3


class Judge:
    def __init__(self, device: str, file: Path) -> None:
        self._device, self._file = device, file
        major, minor = (0, 0) if device == "cpu" else torch.cuda.get_device_capability()
        self._arch = major * 10 + minor or None

    def machine(self) -> dict[str, Any]:
        engines = []
        for name in ("vllm", "sglang"):
            with suppress(PackageNotFoundError):
                engines.append(f"{name} {version(name)}")
        gpu, gpus = (torch.cuda.get_device_name(), torch.cuda.device_count()) if self._arch else (None, 0)
        versions = {"torch": str(torch.__version__), "triton": triton.__version__, "engines": engines}
        return {"gpu": gpu, "arch": self._arch, "gpus": gpus} | versions

    def describe(self, template: str, shape: Shape) -> dict[str, Any]:
        module = _template(template)
        parsed = module.Shape.parse(shape)
        if self._arch:
            parsed.require_arch(self._arch)
        configs = dict.fromkeys([module.default_config(parsed), *module.search_space(parsed)])
        cost = module.cost(parsed)._asdict()
        return {"shape": asdict(parsed), "cost": cost, "configs": [asdict(config) for config in configs]}

    def shapes(self, template: str, seed: int) -> dict[str, list[Shape]]:
        """The template's own and some that nobody has seen, as far as this GPU can run them."""
        module, chance = _template(template), random.Random(seed)
        known = [*module.REGULAR, *module.AWKWARD]
        unseen = [shape for _ in range(200) if (shape := _resized(chance.choice(known), chance))]
        regular = sorted(module.REGULAR, key=lambda shape: module.cost(shape).bytes)  # the first is run most
        kinds = {"regular": regular, "awkward": module.AWKWARD, "benchmark": module.BENCHMARK}
        kinds["unseen"] = [shape for shape in unseen if shape not in known][:_UNSEEN]
        shapes = {kind: _for_arch(each, self._arch) for kind, each in kinds.items()}
        if not shapes["regular"]:
            module.REGULAR[0].require_arch(self._arch)
        return shapes

    def to_compile(self, template: str, arch: int) -> list[Shape]:
        shapes = _for_arch(_template(template).BENCHMARK, arch)
        return shapes[:1] + shapes[1:][-1:]

    def plan(self, template: str, shape: Shape, strided: bool, seed: int) -> dict[str, Any]:
        module = _template(template)
        parsed = module.Shape.parse(shape)
        tensors = module.make_inputs(parsed, 0, self._device) | module.make_outputs(parsed, self._device)
        return arena.plan(tensors, strided, seed) | {"template": template, "shape": shape}

    def deal(self, layout: dict[str, Any], seed: int) -> None:
        self._module = _template(layout["template"])
        self._shape = self._module.Shape.parse(layout["shape"])
        self._inputs = self._module.make_inputs(self._shape, seed, self._device)
        self._dealt = Arena(layout, self._device)
        self._dealt.fill(self._inputs)
        self._dealt.save(self._file)

    def judge(self) -> tuple[str, str] | None:
        """The reason and the detail of the first fault in what came back."""
        back = Arena(self._dealt.layout, self._device)
        back.load(self._file)
        tensors = back.tensors()
        outputs = [name for name in tensors if name not in self._inputs]
        results = {name: tensors[name] for name in tensors if name in (*outputs, *self._module.UPDATES)}
        # Before any return, since every rank must take part.
        comparisons = self._module.compare(self._shape, self._inputs, results)

        for name in self._inputs:
            if name not in results and not torch.equal(back.bytes_of(name), self._dealt.bytes_of(name)):
                return "changes_inputs", f"it changed its input `{name}`"
        for name in results:
            self._dealt.bytes_of(name).copy_(back.bytes_of(name))
        if not torch.equal(back.memory, self._dealt.memory):
            return "writes_outside", "it wrote to memory that belongs to none of its tensors"
        for comparison in comparisons:
            if comparison.wrong().any():
                return _unwritten(back, outputs) or _mismatch(comparison)
        return None


def _template(name: str) -> Any:
    return import_module(f"horus_kernels.{name}")


def _resized(shape: Any, chance: random.Random) -> Any:
    """With the batch and some other sizes moved, but never far up: the interpreter is slow."""
    batch, *others = (each.name for each in fields(shape) if each.default is MISSING and each.name != "ranks")
    sizes = {
        name: getattr(shape, name) for name in [batch, *chance.sample(others, chance.randint(0, len(others)))]
    }
    with suppress(ValueError):
        return replace(
            shape, **{name: chance.randint(size // 2 + 1, size + 3) for name, size in sizes.items()}
        )
    return None


def _for_arch(shapes: Any, arch: int | None) -> list[Shape]:
    """Where there is no FP8, INT8 takes its place if it can."""
    kept = []
    for shape in shapes:
        for variant in [shape, *([replace(shape, quant="int8")] if hasattr(shape, "quant") else [])]:
            with suppress(ValueError):
                if arch:
                    variant.require_arch(arch)
                kept.append(asdict(variant))
                break
    return kept


def _unwritten(back: Arena, outputs: list[str]) -> tuple[str, str] | None:
    for name, tensor in back.tensors().items():
        left = (back.bytes_of(name) == POISON).all(-1) if name in outputs else torch.tensor(False)
        if left.any() if tensor.is_floating_point() else left.all():
            return (
                "unwritten",
                f"it never wrote {int(left.sum()):,} of the {left.numel():,} values of `{name}`",
            )
    return None


def _mismatch(comparison: Any) -> tuple[str, str]:
    wrong = comparison.wrong()
    actual, expected = (each.double().expand_as(wrong) for each in (comparison.actual, comparison.expected))
    if not actual.any():
        return "zeros", f"`{comparison.name}` is all zeros"
    first = tuple(wrong.nonzero()[0].tolist())
    detail = (
        f"{int(wrong.sum()):,} of the {wrong.numel():,} values of `{comparison.name}` are out of tolerance, "
        f"first at {list(first)}: {actual[first]:.6g} for {expected[first]:.6g}"
    )
    typical = expected.square().mean().sqrt()
    near = ((actual - expected).abs() <= (expected.abs() + typical) / 4).all()
    return "imprecise" if near and comparison.actual.is_floating_point() else "wrong", detail
