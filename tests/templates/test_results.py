import random

import pytest
import torch

from .harness import DEVICE, ON_ONE_GPU, cases, check, faults, load


@pytest.mark.parametrize(("template", "shape"), cases("REGULAR", *["AWKWARD"] * (DEVICE == "cuda")))
def test_the_kernel_is_right(template, shape):
    """Under the interpreter, test_memory.py runs the awkward shapes."""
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


@pytest.mark.parametrize("interleaved", [False, True])
def test_rope_allows_the_roundings_of_unfused_kernels_and_no_more(interleaved):
    template = load("rope_kv_write")
    shape = template.Shape(256, 32, 1, 128, qk_norm=True, interleaved=interleaved)
    inputs = template.make_inputs(shape, 3, DEVICE)
    right, q = template.reference(shape, **inputs), inputs["q"].float()
    q = (q * torch.rsqrt(q.square().mean(2, keepdim=True) + shape.eps)).bfloat16() * inputs["q_weight"]
    cos, sin = inputs["cos_sin"][inputs["positions"], None].chunk(2, 2)
    a, b = (q[..., ::2], q[..., 1::2]) if interleaved else q.chunk(2, 2)
    unfused = torch.stack([a * cos - b * sin, b * cos + a * sin], 3 if interleaved else 2).flatten(2)
    assert faults(template, shape, inputs, right | {"q": unfused}) == []
    assert faults(template, shape, inputs, right | {"q": (right["q"].float() + 0.01).bfloat16()})


@pytest.mark.parametrize(
    ("name", "rows"), [("norm_scale_quant", "normalised"), ("silu_mul_quant", "activated")]
)
def test_rows_that_are_kept_are_compared(name, rows):
    template = load(name)
    shape = template.Shape(2, 256, keep=True)
    inputs = template.make_inputs(shape, 3, DEVICE)
    results = check(template, shape, inputs=inputs)
    assert faults(template, shape, inputs, results | {rows: results[rows] * 1.03})


def test_a_cached_value_must_be_an_exact_copy():
    template = load("rope_kv_write")
    shape = template.REGULAR[0]
    inputs = template.make_inputs(shape, 3, DEVICE)
    one_bit_less = (inputs["v"].view(torch.int16) & ~1).view(torch.bfloat16)
    assert faults(template, shape, inputs, template.reference(shape, **inputs | {"v": one_bit_less}))
