"""What only a GPU can show."""

import pytest
import torch

from .harness import (
    DEVICE,
    ON_ONE_GPU,
    cases,
    check,
    faults,
    load,
    poisoned,
    same_bits,
    scattered,
    skip_unless_supported,
)

pytestmark = pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")


@pytest.mark.parametrize(("template", "shape"), cases("BENCHMARK"))
def test_full_sizes_are_right_and_the_same_each_time(template, shape):
    first, second = check(template, shape), check(template, shape)
    assert [name for name in first if not same_bits(first[name], second[name])] == []


@pytest.mark.parametrize("name", ON_ONE_GPU)
def test_every_stride_is_honoured(name):
    check(load(name), load(name).AWKWARD[0], layout=scattered)


@pytest.mark.parametrize("name", ON_ONE_GPU)
def test_a_captured_graph_follows_new_inputs(name):
    template = load(name)
    skip_unless_supported(shape := template.REGULAR[0])
    config, outputs = template.default_config(shape), template.make_outputs(shape, DEVICE)
    tensors = template.make_inputs(shape, 0, DEVICE) | outputs
    template.launch(shape, config, **tensors)  # compiles
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        template.launch(shape, config, **tensors)
    for seed in (1, 2):
        inputs = template.make_inputs(shape, seed, DEVICE)
        for key, tensor in tensors.items():
            tensor.copy_(inputs[key]) if key in inputs else poisoned(tensor)
        graph.replay()
        assert faults(template, shape, inputs, tensors) == []
