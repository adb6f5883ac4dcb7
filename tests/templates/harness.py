"""Loads the templates, and runs one against its reference."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

import pytest
import torch

ROOT = Path(__file__).parents[2]
NAMES = sorted(path.stem for path in (ROOT / "kernels").glob("[a-z]*.py"))
ON_ONE_GPU = [name for name in NAMES if not name.startswith("overlap_")]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

# A package named `kernels` would hide Hugging Face's.
sys.modules.setdefault("horus_kernels", ModuleType("horus_kernels")).__path__ = [str(ROOT / "kernels")]


def load(name):
    return importlib.import_module(f"horus_kernels.{name}")


def cases(*kinds):
    return [
        pytest.param(template, shape, id=f"{name}-{'-'.join(map(str, vars(shape).values()))}")
        for name in ON_ONE_GPU
        for template in [load(name)]
        for kind in kinds
        for shape in getattr(template, kind)
    ]


def poisoned(tensor):
    tensor.view(torch.uint8).fill_(0xFF if tensor.is_floating_point() else 0x80)  # NaN, or far out of range
    return tensor


def scattered(tensor):
    """The same values with the dimensions in reverse order in memory, and a gap after each value."""
    room = poisoned(tensor.new_empty(*reversed(tensor.shape), 2))
    return room[..., 1].permute(*reversed(range(tensor.dim()))).copy_(tensor)


def same_bits(a, b):
    return torch.equal(*(x.new_empty(x.shape).copy_(x).view(torch.uint8) for x in (a, b)))


def faults(template, shape, inputs, results):
    return [
        f"{c.name}: {int(wrong.sum())} of {wrong.numel()} wrong, first at {wrong.nonzero()[0].tolist()}: "
        f"{c.actual[wrong][0].item()} for {c.expected[wrong][0].item()}"
        for c in template.compare(shape, inputs, results)
        if (wrong := c.wrong()).any()
    ]


def skip_unless_supported(shape, device=DEVICE):
    if device == "cuda":
        try:
            shape.require_arch(int("{}{}".format(*torch.cuda.get_device_capability())))
        except load("_shared").Unsupported as refusal:
            pytest.skip(str(refusal))


def check(template, shape, config=None, inputs=None, layout=torch.clone, device=DEVICE):
    """Returns the results of a launch, having asserted that they are right and nothing else changed."""
    skip_unless_supported(shape, device)
    inputs = inputs or template.make_inputs(shape, 1, device)
    given = {name: layout(tensor) for name, tensor in inputs.items()}
    outputs = {
        name: layout(poisoned(tensor)) for name, tensor in template.make_outputs(shape, device).items()
    }
    template.launch(shape, config or template.default_config(shape), **given, **outputs)
    results = outputs | {name: given.pop(name) for name in template.UPDATES if name in given}
    assert [name for name in given if not same_bits(given[name], inputs[name])] == []
    assert faults(template, shape, inputs, results) == []
    return results
