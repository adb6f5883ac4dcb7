"""The rules and the kernel templates must agree, though neither imports the other."""

import ast
import re
from importlib.machinery import PathFinder

import pytest

from fixtures.synthetic import Scenario, simulate, write_config, write_kineto, write_log
from horus_rules.authoring.testing import find_tests, run_test, runner
from horus_rules.diagnose.check import attempt
from horus_rules.diagnose.pipeline import load_program
from horus_rules.resources import KERNELS
from horus_rules.settings import Settings
from tests.traces import Trace, asking


def shape_fields(path):
    """Each field's name, and whether it must be given."""
    (shape,) = (node for node in ast.parse(path.read_bytes()).body if getattr(node, "name", "") == "Shape")
    return {node.target.id: node.value is None for node in shape.body if isinstance(node, ast.AnnAssign)}


TEMPLATES = {path.stem: shape_fields(path) for path in KERNELS.glob("[a-z]*.py")}


def test_each_template_is_proposed_with_the_fields_of_its_shape():
    rules = load_program([]).rules
    proposed = [remedy.kernel for rule in rules.values() for remedy in rule.remedies if remedy.kernel]
    assert {kernel.name for kernel in proposed} == TEMPLATES.keys() and len(TEMPLATES) == 9
    for kernel in proposed:
        fields, given = TEMPLATES[kernel.name], kernel.arguments.keys()
        assert given - {"shapes"} <= fields.keys(), kernel.name
        assert "shapes" in given or given >= {name for name in fields if fields[name]}, kernel.name


SERVED = """
  given model(
      layers: 4, hidden_size: 4096, attention_heads: 32, kv_heads: 2, head_size: 64, vocabulary: 1000,
      experts: 16, experts_per_token: 4, expert_size: 512, shared_expert_size: 512,
      precision: "bf16", weight_precision: "bf16", kv_precision: "fp8"
    )
    server(tp: 4, attention_tp: 4, ep: EP) { flag(name: "page_size", effective: 64) }
    device(name: "NVIDIA H100 80GB HBM3")
"""
DECODE, SLOW = "step(tokens: 256, running: 256, kv_tokens: 25600)", "bytes: 335MB, duration: 400us"
HEADS = {"heads": 8, "kv_heads": 1, "head_size": 64, "page": 64, "dtype": "bf16", "cache": "fp8"}
FP8 = {"dtype": "fp8", "group": 128}
GROUPS = 'kernel(name: "per_token_group_quant_kernel")'
FUSED = {"rows": 256, "width": 512, "group": 128, "quant": "fp8", "share": 1}
PROPOSALS = {
    "unfused_norm_quant": (
        f'{DECODE} {{ kernel(name: "fused_add_rms_norm_kernel", m: 256, n: 512) {GROUPS} }}',
        {"shapes": [FUSED | {"residual": True}], "dtype": "bf16"},
    ),
    "unfused_activation": (
        f'{DECODE} {{ kernel(family: "activation", m: 256, n: 1024) {GROUPS} }}',
        {"shapes": [FUSED], "dtype": "bf16"},
    ),
    "unfused_rope_kv_write": (
        f'{DECODE} {{ kernel(family: "rope") kernel(family: "kv_write") }}',
        {"rows": 256} | HEADS,
    ),
    "slow_attention": (
        f'{DECODE} {{ kernel(family: "attention", precision: "bf16", flops: 1000, {SLOW}) }}',
        {"requests": 256, "context": 100} | HEADS,
    ),
    "vocabulary_sort": (
        f'{DECODE} {{ kernel(op: "sort", in_sampler: true) }}',
        {"rows": 256, "vocabulary": 1000},
    ),
    "slow_gemm": (
        f'{DECODE} {{ {GROUPS} kernel(family: "gemm", precision: "fp8", m: 8, n: 512, k: 256, {SLOW}) }}',
        {"m": 8, "n": 512, "k": 256} | FP8,
    ),
    "slow_moe": (  # the shared expert has no kernels of its own, so it is one more
        f'{DECODE} {{ {GROUPS} kernel(family: "gemm", role: "router") '
        'kernel(name: "fused_moe_kernel", role: "expert_gate_up", precision: "fp8", '
        f"m: 1280, n: 256, k: 4096, {SLOW}) }}",
        {"m": 256, "n": 256, "k": 4096, "experts": 17, "top_k": 5, "gated": False} | FP8,
    ),
    "exposed_collectives": (
        'step(phase: "prefill", tokens: 2048) { kernel(family: "gemm", role: "down", k: 3584) '
        'kernel(op: "all_reduce", duration: 40us) }',
        {"rows": 2048, "width": 4096, "k": 3584, "ranks": 4, "dtype": "bf16"},
    ),
    "unhidden_all_to_all": (
        f'{DECODE} {{ kernel(family: "moe") kernel(op: "all_to_all") }}',
        {"rows": 256, "width": 4096, "inner": 512, "experts": 16, "top_k": 4, "ranks": 4},
    ),
}


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    path = tmp_path_factory.mktemp("rules") / "trials.horus"
    path.write_text(
        "".join(
            f'test "fires" for {rule} {{ {SERVED.replace("EP", "4" if "ranks" in shape else "1")}'
            f"repeat 4 {step} expect finding }}\n"
            for rule, (step, shape) in PROPOSALS.items()
        )
    )
    return find_tests([path], Settings())


@pytest.mark.parametrize("rule", PROPOSALS)
def test_a_finding_gives_the_shape_on_one_gpu(trials, monkeypatch, rule):
    program, tests = trials
    answers = []
    monkeypatch.setattr(runner, "attempt", lambda *given: answers.append(attempt(*given)) or answers[-1])
    assert run_test(next(test for test in tests if test.rule == rule), program).misses == []
    assert [remedy.kernel.arguments for remedy in answers[0].remedies if remedy.kernel] == [
        PROPOSALS[rule][1]
    ]


def test_the_sizes_on_one_gpu_come_from_the_config_and_the_log(tmp_path):
    run = simulate(Scenario(ranks=2, decode_steps=8, layers=2))
    inputs = [*write_kineto(run, tmp_path), write_config(run, tmp_path / "config.json")]
    ask, model = asking(*inputs, write_log(run, tmp_path / "server.log")), run.scenario.shape
    sizes = ask("(heads: gpu_heads(), kv: gpu_kv_heads(), size: model_head_size(), cache: cache_format())")
    assert sizes == {"heads": model.heads / 2, "kv": model.kv_heads / 2, "size": model.head, "cache": "same"}


def test_traces_put_the_templates_kernels_in_their_families(tmp_path):
    families = {
        "_rms_norm_scale_quant": "norm",
        "_silu_mul_quant": "activation",
        "_top_k_summaries": "sampling",
        "_topk_topp_sample": "sampling",
        "_skinny_gemm": "gemm",
        "_gemm_splitk_reduce": "gemm",
        "_decode_attention": "attention",
        "_merge_attn_states": "attention",
        "_moe_sort_pairs": "moe_routing",
        "_moe_gemm": "moe",
        "_fused_rope_store_kv": "kv_write",
    }
    launched = {
        name for path in KERNELS.glob("*.py") for name in re.findall(r" (_\w+)\[.*\]\(", path.read_text())
    }
    assert launched == families.keys()
    trace = Trace()
    for index, name in enumerate(families):
        trace.kernel(name, 1000 + index, 1)
    assert asking(trace.write(tmp_path / "t.json"))("[k.family for k in kernels]") == [*families.values()]


def test_a_checkout_does_not_hide_another_package_named_kernels(tmp_path):
    (tmp_path / "kernels").mkdir()
    (theirs := tmp_path / "kernels/__init__.py").touch()
    assert PathFinder.find_spec("kernels", [str(KERNELS.parent), str(tmp_path)]).origin == str(theirs)
