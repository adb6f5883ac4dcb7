import re
import shutil
import subprocess
import sys

import pytest

from .harness import NAMES, ROOT, load

Unsupported = load("_shared").Unsupported


@pytest.mark.parametrize(
    ("name", "change", "complaint"),
    [
        ("norm_scale_quant", {"rows": 0}, "rows must be a positive whole number below 2**31, not 0"),
        ("norm_scale_quant", {"rows": 1.5}, "rows must be a positive whole number"),
        ("norm_scale_quant", {"rows": True}, "rows must be a positive whole number"),
        ("norm_scale_quant", {"eps": "small"}, "eps must be a positive number"),
        ("norm_scale_quant", {"residual": 1}, "residual must be true or false"),
        ("norm_scale_quant", {"quant": "fp4"}, "quant must be one of fp8, int8, not 'fp4'"),
        ("norm_scale_quant", {"width": 20000}, "width 20000 is above 16384"),
        ("norm_scale_quant", {"width": 100, "group": 64}, "group 64 does not divide"),
        ("norm_scale_quant", {"colour": 1}, "a shape has no colour"),
        ("silu_mul_quant", {"width": 53248}, "give a group"),
        ("silu_mul_quant", {"group": 7}, "group 7 is not a power of two"),
        ("rope_kv_write", {"head_size": 63}, "head_size 63 is odd"),
        ("topk_topp_sample", {"vocabulary": 2**21}, "vocabulary 2097152 is above"),
        ("skinny_gemm", {"m": 4096}, "m 4096 is above 256"),
        ("skinny_gemm", {"dtype": "int4"}, "dtype must be one of"),
        ("skinny_gemm", {"group": 128}, "group 128 needs dtype fp8"),
        ("skinny_gemm", {"dtype": "fp8", "group": 128.0}, "group must be one of 0, 128, not 128.0"),
        ("decode_attention", {"kv_heads": 3}, "kv_heads 3 does not divide"),
        ("decode_attention", {"head_size": 576}, "head_size 576 is above 256"),
        ("moe_gemm", {"top_k": 9}, "top_k 9 is above experts 4"),
        ("overlap_gemm_allreduce", {"ranks": 1}, "ranks 1 leaves nothing to send"),
        ("overlap_moe_dispatch", {"ranks": 3}, "ranks 3 does not divide experts 8"),
    ],
)
def test_a_shape_is_refused_by_name(name, change, complaint):
    template = load(name)
    with pytest.raises(Unsupported, match=f"^{name}: .*{re.escape(complaint)}"):
        template.Shape.parse(vars(template.REGULAR[0]) | change)


@pytest.mark.parametrize(
    ("name", "given", "missing"),
    [
        ("skinny_gemm", {"m": 1}, "n, k"),
        ("rope_kv_write", {"rows": 1}, "heads, kv_heads, head_size"),
        ("decode_attention", {"requests": 1, "context": 8}, "heads, kv_heads, head_size"),
        ("moe_gemm", {"m": 1, "n": 8, "k": 8}, "experts, top_k"),
        ("overlap_moe_dispatch", {"rows": 1, "width": 8, "inner": 8}, "experts, top_k, ranks"),
        ("overlap_gemm_allreduce", {"rows": 1, "width": 8, "k": 8}, "ranks"),
    ],
)
def test_a_size_of_the_model_is_never_assumed(name, given, missing):
    with pytest.raises(Unsupported, match=f"the shape lacks {missing}$"):
        load(name).Shape.parse(given)


def test_an_architecture_is_refused_by_name():
    shape = load("skinny_gemm").Shape(1, 8, 8, "fp8")
    shape.require_arch(89)
    for arch, complaint in ((80, "sm_80 has no fp8"), (75, "sm_75 is not supported")):
        with pytest.raises(Unsupported, match=complaint):
            shape.require_arch(arch)


@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith("overlap_")])
def test_the_cost_is_near_the_size_of_the_tensors_and_never_above(name):
    """A cost that is too high would make an honest kernel seem to pass the roofline."""
    template = load(name)
    shape = max(template.BENCHMARK, key=lambda shape: template.cost(shape).flops)
    tensors = template.make_inputs(shape, 0, "meta") | template.make_outputs(shape, "meta")
    twice = {"residual", "q", "k"} & set(template.UPDATES)
    size = sum(tensor.nbytes * (1 + (name in twice)) for name, tensor in tensors.items())
    assert 0.98 * size <= template.cost(shape).bytes <= size


def test_the_least_dispatch_sends_a_token_only_where_its_experts_are():
    template = load("overlap_moe_dispatch")
    there_and_back = 2 * 800 * 64 * 2
    assert template.cost(template.Shape(800, 64, 8, 8, 1, 8)).sent_bytes == there_and_back * 7 / 8
    assert template.cost(template.Shape(800, 64, 8, 8, 8, 8)).sent_bytes == there_and_back * 7


def test_a_template_needs_only_the_shared_file_and_its_reference_no_triton(tmp_path):
    for name in NAMES:
        (tmp_path / name).mkdir()
        for file in (f"{name}.py", "_shared.py"):
            shutil.copy(ROOT / "kernels" / file, tmp_path / name)
    script = f"""
import importlib, sys, torch
sys.modules["triton"] = None
for name in {NAMES}:
    template = importlib.import_module(name + "." + name)
    if not hasattr(shape := template.REGULAR[0], "ranks"):
        print(sorted(template.reference(shape, **template.make_inputs(shape, 0, "cpu"))))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).count("\n") == 7
