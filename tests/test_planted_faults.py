"""Synthetic runs, whose faults have a known cost, through the real readers and rules."""

import pytest
from pytest import approx

import horus_rules
from fixtures.synthetic import Fault, Scenario, simulate, write_kineto, write_nsight
from tests.traces import answer_of

RULES = {
    Fault.LAUNCH_BOUND: "launch_bound",
    Fault.HOST_SYNC: "host_sync",
    Fault.SLOW_SCHEDULER: "scheduler_gaps",
    Fault.PAGEABLE_COPIES: "pageable_copies",
    Fault.ALLOCATION: "allocation_after_warm_up",
    Fault.SLOW_COLLECTIVES: "exposed_collectives",
    Fault.LATE_RANK: "rank_skew",
    Fault.UNFUSED_NORM_QUANT: "unfused_norm_quant",
    Fault.VOCABULARY_SORT: "vocabulary_sort",
    Fault.GC_PAUSES: "interpreter_pauses",
    Fault.LATE_COMPILATION: "late_compilation",
}
# Between them: both formats and both engines, with step ranges and without, with set-up and without.
CAPTURES = {"kineto": {"engine": "sglang"}, "nsight": {"engine": "vllm", "annotated": False, "setup": True}}


def checked(folder, form, **scenario):
    run = simulate(Scenario(decode_steps=24, layers=4, **(CAPTURES[form] | scenario)))
    written = write_kineto(run, folder) if form == "kineto" else [write_nsight(run, folder / "trace.sqlite")]
    return run, horus_rules.check(*written)


@pytest.mark.parametrize("form", CAPTURES)
@pytest.mark.parametrize("fault", Fault)
def test_a_fault_is_the_only_finding_and_its_bound_is_its_cost(tmp_path, fault, form):
    run, report = checked(tmp_path, form, fault=fault, ranks=3 if fault.needs_peers else 1, seed=len(fault))
    (finding,) = report.findings
    assert finding.rule == RULES[fault]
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
    kineto = horus_rules.check(*write_kineto(run, tmp_path))
    nsight = horus_rules.check(write_nsight(run, tmp_path / "trace.sqlite"))
    assert kineto.devices[0].ledger_ns == nsight.devices[0].ledger_ns
