import json
import shutil

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from fixtures.synthetic import Fault, Scenario, simulate, write_nsight
from horus_rules.cli.diff import diff as command
from horus_rules.diagnose.diff import compare
from horus_rules.diagnose.diff.noise import margin, mean_of
from tests.conftest import ROOT
from tests.traces import DECODE, GEMM, Trace, graph_of


def diff(a, b, window="auto"):
    return compare(graph_of(a, window=window), graph_of(b, window=window), ("a", "b"))


def run_command(*arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def phase_of(result, name="decode"):
    return next(phase for phase in result.phases if phase.phase == name)


def named(moves):
    return {move.name: move for move in moves}


def states(result):
    return {condition.name: condition.state for condition in result.conditions}


def planted(folder, fault, **options):
    runs = [simulate(Scenario(fault=each, decode_steps=24, layers=3, **options)) for each in (None, fault)]
    return runs[1], *(
        write_nsight(run, folder / f"{name}.sqlite") for name, run in zip("ab", runs, strict=True)
    )


def steps(path, *batches):
    """Decode steps, each of a number of requests and of 21 kernels that last a number of microseconds."""
    trace, end = Trace(), 1000
    for running, each in batches:
        end = trace.step(end, DECODE.replace("4", str(running)), each=each)
    return trace.write(path)


@pytest.mark.parametrize(
    ("fault", "bucket"),
    [
        (Fault.LAUNCH_BOUND, "idle.launch"),
        (Fault.SLOW_SCHEDULER, "idle.schedule"),
        (Fault.GC_PAUSES, "idle.gc"),
    ],
)
def test_a_planted_fault_is_recovered_with_its_cost(tmp_path, fault, bucket):
    run, healthy, faulty = planted(tmp_path, fault)
    result = diff(healthy, faulty)
    decode = phase_of(result)
    assert result.overall.change / result.overall.b == pytest.approx(run.cost, abs=0.03)
    assert decode.buckets[0].name == bucket and decode.buckets[0].outcome in ("moved", "appeared")
    assert sum(each.change for each in decode.buckets) == pytest.approx(decode.time.change)
    assert named(decode.buckets)["gemm"].outcome == "noise"


def test_kernels_appear_and_vanish(tmp_path):
    _, fused, unfused = planted(tmp_path, Fault.UNFUSED_NORM_QUANT)
    for pair, outcome in (((fused, unfused), "appeared"), ((unfused, fused), "vanished")):
        assert any("quant" in k.name for k in phase_of(diff(*pair)).kernels if k.outcome == outcome)


def test_the_rank_that_changed_is_named(tmp_path):
    run, healthy, faulty = planted(tmp_path, Fault.LATE_RANK, ranks=2)
    decode = phase_of(diff(healthy, faulty))
    assert [rank.name for rank in decode.ranks if rank.outcome == "moved"] == [f"rank {run.late_rank}"]
    assert decode.b_steps < 25


def test_noise_is_seldom_called_movement():
    random = np.random.default_rng(1)
    for count in (3, 8, 500):
        pairs = [[mean_of(random.normal(100, 20, count)) for _ in "ab"] for _ in range(300)]
        assert sum(abs(a.value - b.value) > margin(a, b) for a, b in pairs) <= 8


def test_scatter_and_drift_are_noise_and_two_steps_are_untested(tmp_path):
    def outcome(a, b):
        paths = (
            steps(tmp_path / f"{n}.json", *((4, t) for t in times))
            for n, times in zip("ab", (a, b), strict=True)
        )
        return phase_of(diff(*paths)).time.outcome

    assert outcome([100] * 6, [110] * 6) == "moved"
    assert outcome([100] * 6, [102] * 6) == "noise"
    assert outcome([100, 60, 140, 70, 130, 100], [110, 150, 70, 140, 80, 110]) == "noise"
    assert outcome([100] * 3, [150] * 3) == "untested"  # the first is cold


def test_a_change_in_the_mix_of_sizes_is_not_a_change_in_speed(tmp_path):
    a = steps(tmp_path / "a.json", *[(4, 10)] * 9, *[(32, 30)] * 3)
    b = steps(tmp_path / "b.json", *[(4, 10)] * 4, *[(32, 30)] * 8, *[(64, 90)] * 4)
    decode = phase_of(diff(a, b))
    assert decode.sizes == "matched" and "mix of step sizes" in decode.notes[0]
    assert decode.time.change == pytest.approx(0, abs=1)
    assert named(decode.kernels)[GEMM].a_count == pytest.approx(8)


def test_unlike_steps_are_said_to_be(tmp_path):
    result = diff(steps(tmp_path / "a.json", *[(4, 10)] * 6), steps(tmp_path / "b.json", *[(32, 30)] * 6))
    assert phase_of(result).sizes == "different" and result.overall is None
    assert states(result)["batch"] == "differs" and states(result)["model"] == "unknown"
    assert "differ in batch" in result.warnings[0]


def test_the_command(tmp_path):
    a, b = (steps(tmp_path / f"[{each}]\x1b.json", *[(4, each)] * 9) for each in (10, 20))
    document = json.loads(run_command(a, b, "--format", "json", "--window", ":1.7ms").stdout)
    assert (document["schema"], document["status"], document["phases"][0]["b_steps"]) == (1, "DRAFT", 3)
    text = run_command(a, b).stdout
    assert "DRAFT" in text and "+100%" in text and "Cannot tell: model" in text and "\x1b" not in text
    for bad in ([a, tmp_path / "absent"], [a, b, "--window", "soon"], [a, ROOT / "LICENSE"]):
        result = run_command(*bad)
        assert result.exit_code == 2 and result.stderr.startswith("error: ")


def test_captures_of_the_two_engines():
    result = diff(ROOT / "fixtures/captures/vllm", ROOT / "fixtures/captures/sglang")
    assert [states(result)[name] for name in ("model", "cache size", "engine")] == [
        "same",
        "differs",
        "differs",
    ]
    assert phase_of(result).time.a > 0 and named(result.benchmarks)["output_rate"].noise is None


def test_graphs_remove_the_launch_gaps_of_a_public_pair(corpus):
    (phase,) = diff(
        *(corpus / f"kineto/pair-launch-bound-{name}.json" for name in ("eager", "graphed"))
    ).phases
    assert phase.time.outcome == "moved" and phase.buckets[0].name == "idle.launch"
    assert phase.buckets[0].change == pytest.approx(phase.time.change, rel=0.05)


def test_kernels_in_opaque_replays_have_not_vanished(corpus):
    result = diff(*(corpus / f"nsys/vllm-rtx3090-{name}.sqlite.gz" for name in ("eager", "graph-b")))
    decode = phase_of(result)
    assert not decode.kernels and named(decode.buckets)["gpu_work"].outcome == "noise"
    assert states(result)["engine"] == "unknown"  # they are two builds, and neither file says so


def test_logs_of_unlike_servers(corpus):
    a, b = (corpus / f"logs/vllm-0.24-{name}.log" for name in ("kv-stress", "speculative"))
    result = diff(a, b)
    assert {n for n, state in states(result).items() if state == "differs"} == {
        "model",
        "batch",
        "speculation",
        "cache size",
    }
    assert (named(result.flags)["max_model_len"].b, named(result.load)["running"].outcome) == (
        "4096",
        "moved",
    )
    assert "nothing to compare" in run_command(a, corpus / "kineto/pair-launch-bound-eager.json").stderr


def test_repeats_are_paired_by_workload(corpus, tmp_path):
    for size in "12":
        (tmp_path / size).mkdir()
        for result in corpus.glob(f"bench/vllm-a40-tp{size}-rep*"):
            shutil.copy(result, tmp_path / size)
    rate = named(diff(tmp_path / "1", tmp_path / "2").benchmarks)["output_rate"]
    assert rate.outcome == "moved" and rate.b / rate.a == pytest.approx(1.44, abs=0.01)
