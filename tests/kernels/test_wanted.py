import json
import re
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
from pytest import approx

from horus_rules.diagnose.report import KernelTemplate, Remedy
from horus_rules.errors import HorusError
from horus_rules.lab.kernels.wanted import as_typed, from_finding
from horus_rules.render import wording


def report(**proposals):
    findings = [
        SimpleNamespace(
            rule=rule, bound=0.1, remedies=[SimpleNamespace(kernel=each) for each in (None, kernel)]
        )
        for rule, kernel in proposals.items()
    ]
    return SimpleNamespace(findings=findings, run=SimpleNamespace(engine="vllm"))


def proposing(template, **arguments):
    return KernelTemplate(template=template, arguments=arguments)


def test_the_list(cli):
    listed = {each["name"]: each for each in json.loads(cli("kernels", "list", "--format", "json").stdout)}
    assert len(listed) == 9
    assert listed["skinny_gemm"]["required"] == ["m", "n", "k"]
    assert listed["skinny_gemm"]["engines"] == ["vllm", "sglang"]
    assert all(name in cli("kernels", "list").stdout for name in listed)


@pytest.mark.parametrize(
    ("kernel", "shapes"),
    [
        (proposing("skinny_gemm", m=1, n=8.0, k=16, dtype=None), [({"m": 1, "n": 8, "k": 16}, None)]),
        (proposing("skinny_gemm", shapes=["[[1, 16], [16, 8]]"]), [({"m": 1, "n": 8, "k": 16}, None)]),
        (proposing("norm_scale_quant", shapes=["[[1, 1536]]"]), [({"rows": 1, "width": 1536}, None)]),
        (proposing("silu_mul_quant", shapes=["[[1, 512]]"]), [({"rows": 1, "width": 256}, None)]),
        (
            proposing("silu_mul_quant", width=8, shapes=[{"rows": 1, "share": 0.5}, {"rows": 2}]),
            [({"rows": 1, "width": 8}, 0.5), ({"rows": 2, "width": 8}, None)],
        ),
    ],
)
def test_a_remedys_arguments_are_shapes(kernel, shapes):
    assert from_finding(report(mine=kernel), None).shapes == shapes


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"rows": 1, "width": 4096.0, "dtype": None, "share": 0.25}, ", at rows=1 width=4096 (25%)."),
        (
            {"keep": True, "shapes": [{"rows": 1, "width": 8, "share": 0.5}, {"rows": 1, "width": 16}]},
            ", at keep=true rows=1 with width=8 (50%), width=16.",
        ),
        ({"shapes": [{"rows": rows} for rows in range(1, 6)]}, ", at rows=1, rows=2, rows=3, 2 more."),
        ({"shapes": []}, "."),
    ],
)
def test_a_remedy_is_worded_with_its_shapes_and_the_next_command(arguments, text):
    remedy = Remedy.model_construct(
        changes=[], patches=[], advice=None, risk=None, cost="low", answers="unknown"
    )
    remedy = remedy.model_copy(update={"kernel": proposing("mine", **arguments)})
    whole = report()
    whole.findings = [SimpleNamespace(rule="a_rule", remedies=[remedy])]
    whole.inputs = [SimpleNamespace(path="my trace.json", kind="kineto")]
    assert wording.remedy(remedy, whole, verbose=False) == (
        f"A kernel from the mine template{text} "
        "Next: `horus-rules kernels tune 'my trace.json' --rule a_rule`. Low cost."
    )


def test_only_the_traced_value_keeps_its_share():
    wanted = from_finding(report(mine=proposing("silu_mul_quant", rows=2, width=8, share=0.3)), "mine")
    assert wanted.changed(["rows=1,2", "dtype=FP16"]).shapes == [
        ({"rows": 1, "width": 8, "dtype": "fp16"}, None),
        ({"rows": 2, "width": 8, "dtype": "fp16"}, approx(0.3)),
    ]


def test_a_typed_shape_may_list_values():
    assert [
        shape for shape, _ in as_typed("norm_scale_quant", [" rows=1,2  residual=False eps=1e-5"]).shapes
    ] == [{"rows": rows, "residual": False, "eps": 1e-5} for rows in (1, 2)]


@pytest.mark.parametrize(
    ("proposals", "rule", "message"),
    [
        ({"a": None}, None, "no finding on these inputs has a kernel"),
        (dict.fromkeys("ab", proposing("skinny_gemm")), None, "Give --rule one of: a, b"),
        ({"a": proposing("skinny_gemm")}, "b", "`b` proposes no kernel"),
        ({"a": proposing("norm_scale_quant", shapes=[])}, None, "Add the model's config.json"),
        ({"a": proposing("rope_kv_write", shapes=["[[1, 2]]"])}, None, "is not a shape of rope_kv_write"),
    ],
)
def test_a_finding_that_gives_no_shapes_says_why(proposals, rule, message):
    with pytest.raises(HorusError, match=re.escape(message)):
        from_finding(report(**proposals), rule)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "skiny_gemm"], "did you mean `skinny_gemm`?"),
        (["check", "--candidate", __file__], "name the one template"),
        (["check", "skinny_gemm", "--candidate", "absent.py"], "absent.py: cannot be read"),
        (["check", "--python", "/absent/python"], "/absent/python cannot run kernels: No such file"),
        (["tune"], "give either a run's files, or --template and --shape"),
        (["tune", "--template", "skinny_gemm", "--shape", "m=1,n=2"], "`m=1,n=2` is not NAME=VALUE"),
        (["tune", "--template", "skinny_gemm", "--shape", "m=1 n=2"], "lacks k"),
        (["tune", "--template", "skinny_gemm", "--shape", "m=1 n=2 k=3 type=fp8"], "did you mean `dtype`?"),
        (["tune", "--budget", "soon"], "`soon` is not a duration"),
        (["export", "-o", "new", "--template", "skinny_gemm", "--shape", "m=1 n=2 k=3"], "Give --engine"),
    ],
)
def test_bad_usage_is_explained(cli, arguments, message):
    result = cli("kernels", *arguments)
    assert result.exit_code == 2 and message in result.stderr


@pytest.mark.skipif(bool(find_spec("torch")), reason="torch is installed")
def test_without_torch_the_error_names_the_extra(cli):
    result = cli("kernels", "check")
    assert result.exit_code == 2 and "no torch" in result.stderr and "horus-rules[kernels]" in result.stderr
