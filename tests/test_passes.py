"""Layers, roles, shapes, speculation and the critical path, on small traces that are spelt out here."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

from horus_rules.graph.vocabulary import Role
from horus_rules.ingest.derive.passes.spelling import parse_step
from tests.traces import ATTENTION, DECODE, GEMM, PICK, QUANT, Trace, asking, graph_of

NAMES = {
    "G": GEMM,
    "M": "fused_moe_kernel",
    "A": ATTENTION,
    "P": "flash::flash_fwd_kernel<128>",
    "D": "flashinfer::BatchDecodeWithPagedKVCacheKernel<2u>",
    "N": "vllm::fused_add_rms_norm_kernel<half>",
    "a": "vllm::act_and_mul_kernel<half>",
    "q": QUANT,
    "C": "vllm::cross_device_reduce_1stage<half, 2>",
    "S": PICK,
    "r": "moe_align_block_size_kernel",
    "B": "flash_bwd_kernel",
}
LAYER = "NGAGNGaG"
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "num_hidden_layers": 3,
    "hidden_size": 512,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "intermediate_size": 2048,
    "vocab_size": 1000,
}


def run(trace, letters, start, name=None, rows=4):
    """Back-to-back kernels of 10 us, launched in a range. Returns their end."""
    if name:
        trace.range(name, start - 4, 10 * len(letters) - 1)
    for index, letter in enumerate(letters):
        trace.kernel(NAMES[letter], start + 10 * index, 10, grid=[rows, 1, 1])
    return start + 10 * len(letters)


def served(folder, letters, name=DECODE, rows=4, **config):
    trace = Trace(deviceProperties=[{"id": 0, "name": "NVIDIA H100 80GB HBM3"}])
    run(trace, letters, 1000, name, rows)
    (folder / "config.json").write_text(json.dumps(CONFIG | config))
    return trace.write(folder / "t.json"), folder / "config.json"


def roles_of(letters, latent=False):
    roles = parse_step(letters, bytes(len(letters)), latent).role
    return [
        Role(r).name.lower() if r >= 0 else "?" for r, x in zip(roles, letters, strict=True) if x in "GHM"
    ]


@pytest.mark.parametrize(
    ("layer", "roles"),
    [
        ("NGNNAGNNGaG", "qkv output gate_up down"),
        ("NGGGAGNGaGG", "query key value output gate up down"),
        ("NGAGNGSMaM", "qkv output router expert_gate_up expert_down"),
        ("NGAGNGaGGM", "qkv output shared_gate_up shared_down router experts"),
        ("NGAGNHGMaHM", "qkv output shared_gate_up router expert_gate_up shared_down expert_down"),
        ("NGNGGAGGNGaG", "qkv_down q_up k_absorb v_absorb output gate_up down"),
        # An adapter's multiplies, a gate on the shared expert, and linear attention fit no form.
        ("NGGAGGNGaG", "? ? ? ? gate_up down"),
        ("NGAGNGaGGaGMM", "qkv output ? ? ? ? expert_gate_up expert_down"),
        ("NGLNLNGNGaG", "? ? gate_up down"),
        ("NGNGNGAGNGaG", "? ? ? ? gate_up down"),
    ],
)
def test_roles_by_the_form_of_a_layer(layer, roles):
    assert roles_of(layer * 3 + "NGS") == [*roles.split() * 3, "head"]


def test_latent_attention_expands_its_cache_for_prompts():
    assert roles_of("NGNGNGAGNGaG" * 2, latent=True)[:4] == ["qkv_down", "q_up", "kv_up", "output"]


def test_shapes_from_the_config_and_the_grid(tmp_path):
    ask = asking(*served(tmp_path, "NqGAGCNGaGC" * 3 + "NGS", rows=8))
    assert ask("[s.padded_tokens - s.tokens for s in steps]") == [4]
    assert ask("[k.layer for k in kernels]") == [0] * 11 + [1] * 11 + [2] * 11
    # Two ranks, by the all-reduce kernel's name.
    assert ask("[k.shape for k in kernels if k.layer == 1]") == [
        *["[[8, 512]]"] * 2,
        "[[8, 512], [512, 384]]",
        "[[8, 256], [256, 512]]",
        "[[8, 512]]",
        "[[8, 512], [512, 2048]]",
        "[[8, 2048]]",
        "[[8, 1024], [1024, 512]]",
    ]
    head = '[{} for k in kernels if k.role == "head" and k.shape_inferred]'.format
    moved = 2 * (512 * 500 + 4 * 512 + 4 * 500)
    assert (ask(head("k.flops")), ask(head("k.bytes"))) == ([2 * 4 * 500 * 512], [moved])
    assert ask(head("roofline_time(k)")) == [pytest.approx(moved / 3350, abs=1)]
    assert ask(head("on_roofline(k) and memory_bound(k) and reachable_time(k) > roofline_time(k)")) == [True]


def test_experts_read_the_weights_that_their_tokens_reach(tmp_path):
    experts = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 128}
    files = served(tmp_path, "NGAGNGMaM" * 3 + "NGS", quantization_config={"quant_method": "fp8"}, **experts)
    down = '[k.{} for k in kernels if k.role == "expert_down" and k.layer == 0]'.format
    ask = asking(*files)
    assert [ask(down(field))[0] for field in ("m", "n", "k", "precision")] == [8, 512, 128, "fp8"]
    assert ask(down("bytes")) == [round(8 * (1 - 0.75**4) * 512 * 128 + 8 * 128 + 2 * 8 * 512)]


@pytest.mark.parametrize(("layer", "roles"), [("NGAGNGrGaG", {"qkv", "output", "head"}), ("NGBGNGaG", set())])
def test_unknown_experts_and_backward_passes_get_no_roles(tmp_path, layer, roles):
    assert set(asking(*served(tmp_path, layer * 3 + "NGS"))("[k.role for k in kernels]")) == roles


def test_another_models_config_gives_no_shapes(tmp_path):
    graph = graph_of(*served(tmp_path, LAYER * 3 + "NGS", num_hidden_layers=5))
    assert (graph["kernels"].flops == -1).all()
    assert any("gives 5 layers a GPU, but the traced steps run 3" in line for line in graph.notes.warnings)


@pytest.mark.parametrize(
    "name",
    [
        "execute_13_context_1(sq10sk30sqsq100sqsk300)_generation_3(sq3sk900sqsq3sqsk900)",
        "step[MIXED bs=4 c_sq=10 c_sqsq=100 c_sqsk=300 c_sk=30 g_sq=3 g_sqsq=3 g_sqsk=900 g_sk=900]",
    ],
)
def test_attention_from_a_detailed_range(tmp_path, name):
    ask = asking(*served(tmp_path, "NGPDGNGaG" * 3 + "NGS", name, rows=13))
    prompt_pairs = sum(range(21, 31))
    sums = [ask(f"sum(s.{field} for s in steps)") for field in ("tokens", "kv_tokens", "attention_pairs")]
    assert sums == [13, 930, prompt_pairs + 900]
    first = '[k.{} for k in kernels if k.family == "attention" and k.layer == 0]'.format
    assert ask(first("flops")) == [4 * 512 * prompt_pairs, 4 * 512 * 900]
    assert ask(first("bytes")) == [30 * 512 + 10 * 2048, 900 * 512 + 3 * 2048]


@pytest.mark.parametrize(
    ("dimensions", "flops"),
    [
        ([[4, 8], [8, 2]], [128]),
        ([[4, 8], [9, 2]], []),
        ([[4, "x"], ["x", 2]], []),
        ([[10**30, 8], [8, 2]], []),
        (7, []),
    ],
)
def test_recorded_shapes_are_not_inferred(tmp_path, dimensions, flops):
    trace = Trace()
    trace.host("cpu_op", "aten::mm", 990, 20, **{"Input Dims": dimensions})
    trace.kernel(GEMM, 1000, 10)
    assert (
        asking(trace.write(tmp_path / "t.json"))("[k.flops for k in kernels if not k.shape_inferred]")
        == flops
    )


DRAFT, TARGET = "GN" + LAYER[1:] + "NGS", LAYER * 8 + "NGS"
ITERATIONS = {
    "sglang": [(DRAFT * 2, "draft"), (TARGET, "step[VERIFY bs=2]"), (DRAFT[:-1], "draft_extend")],
    "vllm": [(TARGET, "execute_context_0(0)_generation_2(8)"), (DRAFT * 3, "gpu_model_runner: draft")],
    "no draft range": [(TARGET, "execute_context_0(0)_generation_2(8)"), (DRAFT * 3, None)],
    "no ranges": [(DRAFT * 3, None), (TARGET, None)],
}


@pytest.mark.parametrize("marks", ITERATIONS)
def test_a_speculative_iteration_is_one_step(tmp_path, marks):
    trace, time = Trace(), 1000
    for letters, name in ITERATIONS[marks] * 5:
        if name == "draft":  # some releases name a drafter's passes as they name the served model's
            trace.range("step[DECODE bs=2]", time - 3.5, 50)
        time = run(trace, letters, time, name, rows=8 if letters == TARGET else 2)
    ask = asking(trace.write(tmp_path / "t.json"))
    assert ask("[s.draft_passes for s in steps]")[1:] == [3] * 4
    assert ask("[s.layers * 100 + s.tokens for s in steps]") == [808] * 5
    assert ask("[target_time(s) for s in steps]") == [10_000 * (len(TARGET) - 1)] * 5
    drafted = sum(len(letters) for letters, _ in ITERATIONS[marks]) - len(TARGET)
    assert ask("[draft_time(s) for s in steps]")[1:] == [10_000 * drafted] * 4
    assert set(ask('[k.role for k in kernels if k.stage == "draft"]')) == {
        "qkv",
        "output",
        "gate_up",
        "down",
        "head",
    }


def test_only_the_longer_of_two_branches_is_critical(tmp_path):
    trace = Trace()
    for start, side in ((1000, 30), (2000, 35), (3000, 40)):
        trace.range(DECODE, start - 10, 200)
        trace.kernel("fork", start, 10)
        trace.kernel("long", start + 10, 100)
        trace.kernel("short_1", start + 11, 9, stream=9)
        trace.kernel("short_2", start + 20, side, stream=9)
        trace.kernel("join", start + 110, 10)
    ask = asking(trace.write(tmp_path / "t.json"))
    assert ask("[k.name for k in kernels if k.critical]") == ["fork", "long", "join"] * 3
    # The least of the three steps' slack, less the microsecond that is allowed for.
    assert ask("[k.slack for k in kernels if not k.critical]") == [49_000] * 6


def schedule(work):
    """The ends of kernels that each start once their stream, and the kernel that they wait for, are done."""
    ends, free = [], {}
    for stream, waits_for, length in work:
        free[stream] = max(free.get(stream, 0), 0 if waits_for is None else ends[waits_for]) + length
        ends.append(free[stream])
    return ends


def test_removing_all_that_is_off_the_critical_path_saves_nothing(tmp_path):
    draw, trace, works = random.Random(1), Trace(), []
    for step in range(20):
        waits = [draw.randrange(i) if i and draw.random() < 0.4 else None for i in range(30)]
        works.append([(draw.randrange(3), wait, draw.randint(2, 60)) for wait in waits])
        start = 3000 * (step + 1)
        trace.range(DECODE, start - 50, 40)
        for i, ((stream, _, length), end) in enumerate(zip(works[-1], schedule(works[-1]), strict=True)):
            trace.kernel(f"k{step}_{i}", start + end - length, length, start - 45 + i, stream=stream)
    hidden = set(asking(trace.write(tmp_path / "t.json"))("[k.name for k in kernels if not k.critical]"))
    assert len(hidden) > 200
    for step, work in enumerate(works):
        without = [(s, w, 0 if f"k{step}_{i}" in hidden else n) for i, (s, w, n) in enumerate(work)]
        assert max(schedule(without)) == max(schedule(work))


def test_kv_lengths_from_the_recorder_match_the_requests():
    graph = graph_of(Path(__file__).parents[1] / "fixtures/captures/vllm")
    steps = graph["steps"]
    same_requests = (steps.phase[1:] == 1) & (steps.running[1:] == steps.running[:-1])
    assert same_requests.any()
    assert (np.diff(steps.kv_tokens) == steps.running[1:])[same_requests].all()


def test_roles_in_deepseek_r1(corpus):
    ask = asking(corpus / "kineto/sglang-dsr1-h200-tp8-decode-graph-rank4.json.gz")
    assert ask("[k.role for k in kernels if k.step.index == 2 and k.layer == 30]") == [
        *("qkv_down", "q_up", "k_absorb", "v_absorb", "output", "router", "expert_gate_up", "expert_down")
    ]
    norms = 'count(k for k in kernels if k.family == "norm" and k.next.family == "quant" and k.shape == "{}")'
    assert [ask(norms.format(f"[[1, {width}]]")) for width in (1536, 7168)] == [305, 320]
