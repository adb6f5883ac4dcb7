"""Synthetic runs, whose faults have a known cost, through the real readers and rules."""

from itertools import cycle

import pytest
from pytest import approx

import horus_rules
from benchmarks.planted_faults import CAUSES, Trial, summary, try_one
from fixtures.synthetic import Fault, Scenario, simulate, write_kineto, write_nsight
from tests.traces import NO_RULES, answer_of

# Those whose bounds are made of measured intervals. `benchmarks.planted_faults` scores the rest too.
MEASURED = list(Fault)[: list(Fault).index(Fault.SLOW_GEMM)]
# Between them: both formats and both engines, with step ranges and without, with set-up and without.
CAPTURES = {"kineto": {"engine": "sglang"}, "nsight": {"engine": "vllm", "annotated": False, "setup": True}}


def checked(folder, form, **scenario):
    run = simulate(Scenario(decode_steps=20, layers=8, **(CAPTURES[form] | scenario)))
    written = write_kineto(run, folder) if form == "kineto" else [write_nsight(run, folder / "trace.sqlite")]
    return run, horus_rules.check(*written)


@pytest.mark.parametrize(("fault", "form"), list(zip(MEASURED, cycle(CAPTURES))))
def test_a_fault_is_the_only_finding_and_its_bound_is_its_cost(tmp_path, fault, form):
    run, report = checked(tmp_path, form, fault=fault, ranks=2 if fault.needs_peers else 1, seed=len(fault))
    (finding,) = report.findings
    assert finding.rule in CAUSES[fault]
    assert run.cost - 0.01 <= finding.bound <= run.cost * 1.2
    assert finding.evidence and finding.remedies and finding.status == "DRAFT"
    assert "unknown" not in finding.message
    if fault == Fault.LATE_RANK:
        assert finding.ranks == [run.late_rank]


@pytest.mark.parametrize("form", CAPTURES)
@pytest.mark.parametrize("idle_server", [False, True])
def test_a_healthy_server_has_no_finding(tmp_path, form, idle_server):
    run, report = checked(tmp_path, form, ranks=2, idle_server=idle_server)
    assert report.findings == []
    assert report.run.synthetic and "synthetic" in report.warnings[0]
    for device in report.devices:
        assert device.steps.decode == run.steps["decode"]
        assert device.steps.prefill + device.steps.mixed == run.steps["prefill"] + run.steps["mixed"]
        assert device.focus.window_ns == approx(run.serving_ns, rel=0.02)
        assert device.ledger_ns.get("idle.no_requests", 0) == approx(2e9 * idle_server, rel=0.02)


def test_a_fault_hidden_in_opaque_replays_is_never_cleared(tmp_path):
    run, report = checked(tmp_path, "nsight", fault=Fault.UNFUSED_NORM_QUANT, opaque_graphs=True)
    assert report.devices[0].steps.decode == run.steps["decode"]
    assert answer_of(report, "unfused_norm_quant") == answer_of(report, "opaque_replays") == "needs"


def test_both_formats_give_the_same_ledger(tmp_path):
    run = simulate(Scenario(fault=Fault.HOST_SYNC, decode_steps=8, layers=2))
    kineto = horus_rules.check(*write_kineto(run, tmp_path), settings=NO_RULES)
    nsight = horus_rules.check(write_nsight(run, tmp_path / "trace.sqlite"), settings=NO_RULES)
    assert kineto.devices[0].ledger_ns == nsight.devices[0].ledger_ns


def test_the_trial_scores_a_run(tmp_path):
    trial = try_one(1, Fault.HOST_SYNC, tmp_path)
    assert trial.is_first and not trial.failed
    assert set(CAUSES) == set(Fault)


def test_the_trial_counts_each_way_to_fail():
    trials = [
        Trial(0, Fault.HOST_SYNC, 0.2, [("host_sync", 0.21)]),
        Trial(1, Fault.HOST_SYNC, 0.2, [("launch_bound", 0.3), ("host_sync", 0.21)]),
        Trial(2, Fault.HOST_SYNC, 0.2, [("host_sync", 0.19)]),
        Trial(3, Fault.HOST_SYNC, 0.2, [("host_sync", 0.31)]),
        Trial(4, Fault.HOST_SYNC, 0.2, [("host_sync", None)]),
        Trial(5, None, 0, [("host_sync", 0.02)]),
        Trial(6, None, 0, [("host_sync", 0.009)]),
    ]
    assert [trial.seed for trial in trials if trial.failed] == [1, 2, 3, 4, 5]
    assert summary(trials).splitlines()[1].split() == ["host_sync", "5", "80%", "1", "1", "60%"]
