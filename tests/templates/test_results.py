import random

import pytest
import torch

from .harness import DEVICE, ON_ONE_GPU, cases, check, faults, load


@pytest.mark.parametrize(("template", "shape"), cases("REGULAR", "AWKWARD"))
def test_the_kernel_is_right(template, shape):
    check(template, shape)


@pytest.mark.parametrize(("template", "shape"), cases("REGULAR", "AWKWARD"))
def test_the_reference_can_stand_in(template, shape):
    inputs = template.make_inputs(shape, 2, DEVICE)
    results = template.reference(shape, **inputs)
    updated = {name: inputs[name] for name in template.UPDATES if name in inputs}
    wanted = template.make_outputs(shape, DEVICE) | updated
    assert {name: (t.shape, t.dtype) for name, t in results.items()} == {
        name: (t.shape, t.dtype) for name, t in wanted.items()
    }
    assert faults(template, shape, template.make_inputs(shape, 2, DEVICE), results) == []


@pytest.mark.parametrize("name", ON_ONE_GPU)
def test_other_configurations_are_right(name):
    template = load(name)
    for shape in template.REGULAR + template.AWKWARD + template.BENCHMARK:
        assert template.default_config(shape) in template.search_space(shape)
    shape = template.AWKWARD[0]
    others = [config for config in template.search_space(shape) if config != template.default_config(shape)]
    for config in random.Random(0).sample(others, min(len(others), 2)):
        check(template, shape, config)


@pytest.mark.parametrize(("template", "shape"), cases("REGULAR"))
def test_the_comparison_sees_one_wrong_value_in_any_result(template, shape):
    inputs = template.make_inputs(shape, 3, DEVICE)
    right = template.reference(shape, **inputs)
    for name, tensor in right.items():
        values = tensor.double().flatten()
        largest = values.abs().argmax()
        values[largest] = values[largest] * 0.85 if tensor.is_floating_point() else values[largest] - 3
        assert faults(template, shape, inputs, right | {name: values.view(tensor.shape).to(tensor.dtype)}), (
            name
        )


@pytest.mark.parametrize("name", ["skinny_gemm", "moe_gemm", "decode_attention", "rope_kv_write"])
def test_the_comparison_sees_inputs_cut_to_fp8(name):
    template = load(name)
    shape = template.REGULAR[0]
    inputs = template.make_inputs(shape, 3, DEVICE)
    first = "x" if "x" in inputs else "q"
    coarse = inputs | {first: inputs[first].to(torch.float8_e4m3fn).bfloat16()}
    assert faults(template, shape, inputs, template.reference(shape, **coarse))
