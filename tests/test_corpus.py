"""Real traces that others captured, against a separate reader's totals and a careful engineer's reading."""

import json

import pytest
from pytest import approx

import horus_rules
from horus_rules.diagnose import totals
from horus_rules.settings import Settings
from tests.conftest import ROOT
from tests.traces import answer_of, findings

EXPECTED_FILE = ROOT.parent / "shared" / "corpus" / "expected.json"
EXPECTED = json.loads(EXPECTED_FILE.read_text()) if EXPECTED_FILE.exists() else {"no corpus": []}
DSR1 = "kineto/sglang-dsr1-h200-tp8-decode-graph-rank4.json.gz"
MS = 1e6


@pytest.mark.parametrize("name", EXPECTED)
def test_totals_agree_and_each_ledger_adds_up(corpus, name):
    with horus_rules.open_run(corpus / name) as run:  # which leaves the graph in the cache for those below
        devices = totals.devices(run.analysis.graph)
    found = sorted(tuple(device.trace.model_dump().values()) for device in devices)
    assert found == [approx(row, rel=1e-4) for row in sorted(tuple(d.values()) for d in EXPECTED[name])]
    for device in devices:
        idle = sum(time for bucket, time in device.ledger_ns.items() if bucket.startswith("idle."))
        assert sum(device.ledger_ns.values()) == device.focus.window_ns == device.focus.busy_ns + idle


def serving_report(path):
    report = horus_rules.check(path)
    assert report.metrics["unclassified_share"].value < 0.03
    return report


def test_eager_vllm_is_judged_on_its_serving_part(corpus):
    report = serving_report(corpus / "nsys/vllm-rtx3090-eager.sqlite.gz")
    (device,) = report.devices
    assert device.focus.window_ns == approx(363 * MS, rel=0.005)
    assert device.focus.busy_ns / device.focus.window_ns == approx(0.78, abs=0.005)
    assert device.steps.model_dump() == {"prefill": 1, "decode": 15, "mixed": 0}
    assert report.metrics["decode_busy_share"].value == approx(0.93, abs=0.005)
    assert report.metrics["decode_matmul_share"].value == approx(0.86, abs=0.005)
    assert report.metrics["decode_step_time"].basis == "inferred"
    assert all(finding.bound < 0.07 for finding in report.findings)
    assert "at most 7.3%" in next(each.message for each in report.cleared if each.rule == "launch_bound")


def test_opaque_replays_are_busy_and_asked_about(corpus):
    report = serving_report(corpus / "nsys/vllm-rtx3090-graph-b.sqlite.gz")
    assert report.devices[0].steps.decode == 15
    assert report.metrics["decode_busy_share"].value == approx(0.93, abs=0.01)
    assert report.metrics["decode_replay_share"].value == approx(0.89, abs=0.01)
    needs = {need.rule: need.how for need in report.needs}
    assert "--cuda-graph-trace=node" in needs["opaque_replays"]
    assert "unfused_norm_quant" in needs


def test_four_ranks_name_the_late_one(corpus):
    folder = corpus / "kineto/sglang-qwen3-30b-gb300-tp4"
    report = serving_report(folder)
    assert [(d.rank, d.steps.prefill, d.steps.decode) for d in report.devices] == [
        (r, 8, 8) for r in range(4)
    ]
    assert report.devices[0].collectives.transfer_ns == approx(42 * MS, rel=0.02)
    assert report.devices[0].focus.busy_ns / report.devices[0].focus.window_ns == approx(0.68, abs=0.01)
    skew = findings(report)["rank_skew"]
    assert report.findings[0] == skew and "hot_experts" not in findings(report)
    assert skew.ranks == [1]
    assert "59% of all waiting" in skew.message and "prefill" in skew.message
    assert findings(report)["scheduler_gaps"].confidence == "low"
    assert any("Python stacks" in warning for warning in report.warnings)
    by_rank = '[sum(k.duration for k in d.kernels if k.op == "all_reduce") for d in devices]'
    assert horus_rules.query(folder, expression=by_rank).value == approx([93e6, 73e6, 122e6, 114e6], abs=MS)


def test_the_first_two_steps_do_not_blame_the_wrong_rank(corpus):
    settings = Settings(select=("rank_skew", "rank_jitter"))
    report = horus_rules.check(
        corpus / "kineto/sglang-qwen3-30b-gb300-tp4", window="0:70ms", settings=settings
    )
    assert list(findings(report)) == ["rank_jitter"]  # rank 0 causes 61% there, and rank 1 59% of the whole


def test_the_profilers_start_is_no_finding(corpus):
    report = serving_report(corpus / DSR1)
    (device,) = report.devices
    assert (device.rank, device.steps.decode) == (4, 5)
    assert 1 - device.focus.busy_ns / device.focus.window_ns == approx(0.071, abs=0.001)
    assert device.ledger_ns["comm"] / device.focus.window_ns == approx(0.075, abs=0.002)
    assert set(findings(report)) == {"slow_gemm", "unfused_all_reduce_norm", "unfused_norm_quant"}
    assert not any("stacks" in warning for warning in report.warnings)  # though its header says so
    assert set(findings(horus_rules.check(corpus / DSR1, window="all"))) == set(findings(report))


def test_the_example_rules_run_as_written(corpus):
    examples = [
        corpus.parent / "examples" / f"{name}.horus" for name in ("short-kernels", "unfused-norm-quant")
    ]
    found = findings(horus_rules.check(corpus / DSR1, window="all", rules=examples))
    assert found["short_kernels"].message == "5,611 kernels under 5 us cover 10.7 ms of 61.9 ms."
    assert found["unfused_norm_quant"].message.startswith("625 norm kernels")
    assert found["unfused_norm_quant"].bound == approx(0.014, abs=0.0005)


def test_merged_ranks_keep_their_own_correlation_ids(corpus):
    path = corpus / "kineto/sglang-dsr1-h200-tp8-eager-merged-8ranks.json.gz"
    report = serving_report(path)
    assert [device.rank for device in report.devices] == list(range(8))
    assert report.devices[1].trace.busy_ns / report.devices[1].trace.window_ns == approx(0.36, abs=0.005)
    assert (report.findings[0].rule, report.findings[0].ranks) == ("rank_skew", [1])
    assert horus_rules.query(path, expression="all(k.launch.host == k.device.host for k in kernels)").value


def test_the_sampler_that_sorts(corpus):
    report = serving_report(corpus / "kineto/vllm-rtx3090-run-b.pt.trace.json.gz")
    (device,) = report.devices
    assert device.steps.model_dump() == {"prefill": 1, "decode": 15, "mixed": 1}
    assert "marlin_moe" in device.top_kernels[0].name
    assert device.top_kernels[0].time_ns / device.focus.window_ns == approx(0.44, abs=0.005)
    assert "apply_top_k_top_p" in findings(report)["vocabulary_sort"].evidence[0].where


def test_graphs_clear_a_launch_bound_loop(corpus):
    eager, graphed = (
        horus_rules.check(corpus / f"kineto/pair-launch-bound-{s}.json") for s in ("eager", "graphed")
    )
    assert (eager.findings[0].rule, eager.findings[0].bound) == ("launch_bound", approx(0.65, abs=0.02))
    assert graphed.findings == []
    assert answer_of(graphed, "launch_bound") == "cleared"


@pytest.mark.parametrize("window", ["auto", "all"])
def test_a_cut_is_a_warning_and_no_finding(corpus, window):
    report = horus_rules.check(corpus / "kineto/sglang-qwen3-8b-mi300x-decode-1step.json.gz", window=window)
    assert (report.run.engine, report.findings) == ("sglang", [])
    assert any("463 ms" in warning and "cut" in warning for warning in report.warnings)


def test_overlapped_communication_is_cleared(corpus):
    report = horus_rules.check(corpus / "kineto/deepseek-v3-train-h800-ep64.json.gz")
    assert answer_of(report, "exposed_collectives") == "cleared"
    assert report.devices[0].steps.model_dump() == {"prefill": 0, "decode": 0, "mixed": 0}


def test_a_copy_bound_run_is_not_called_idle(corpus):
    report = horus_rules.check(corpus / "nsys/h100-2gpu-1s.sqlite")
    assert [(finding.rule, finding.ranks) for finding in report.findings] == [("exposed_copies", [0, 1])]


@pytest.mark.parametrize("name", ["decode-full-graph", "mixed-piecewise"])
def test_amd_kernels_have_families(corpus, name):
    report = serving_report(corpus / f"kineto/vllm-amd-{name}-1step.json.gz")
    assert (report.run.engine, report.findings, report.devices[0].name) == ("vllm", [], None)


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("kineto/sglang-qwen3-8b-mi300x-graph-capture.json.gz", "graph capture, not of serving"),
        ("nsys/a10-sglang-empty-capture.sqlite", "--trace-fork-before-exec"),
        ("nsys/rtx3080-cpu-only.sqlite", "no GPU activity"),
    ],
)
def test_a_capture_of_nothing_is_never_healthy(corpus, name, says):
    report = horus_rules.check(corpus / name)
    assert report.findings == report.cleared == []
    assert says in report.warnings[0]


def test_a_burst_in_an_idle_hour_is_warned_of(corpus):
    log, settings = corpus / "logs/sglang-2025-llama3-8b.log", Settings(select=("under_loaded",))
    (warning,) = horus_rules.check(log, settings=settings).warnings
    assert "requests for only 0.2% of the server's window" in warning  # 6 s of 3,187
    assert not horus_rules.check(log, settings=settings, window="0:5s").warnings
