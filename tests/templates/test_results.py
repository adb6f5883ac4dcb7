import pytest

from .harness import DEVICE, ON_ONE_GPU, check, faults, load, scattered


def cases(*kinds):
    return [
        pytest.param(template, shape, id=f"{name}-{'-'.join(map(str, vars(shape).values()))}")
        for name in ON_ONE_GPU
        for template in [load(name)]
        for kind in kinds
        for shape in getattr(template, kind)
    ]


@pytest.mark.parametrize(("template", "shape"), cases("REGULAR", "AWKWARD"))
def test_the_kernel_is_right(template, shape):
    check(template, shape)


@pytest.mark.parametrize(("template", "shape"), cases("AWKWARD"))
def test_every_stride_is_honoured(template, shape):
    check(template, shape, layout=scattered)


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
