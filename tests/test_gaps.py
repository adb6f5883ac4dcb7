"""Why the GPU was idle."""

from random import Random

import pytest

import horus_rules
from tests.traces import DECODE, GEMM, PREFILL, Trace, asking, findings


def causes(trace, tmp_path):
    gaps = asking(trace.write(tmp_path / "t.json"))("gaps")
    return [(gap["cause"], gap["duration"] // 1000) for gap in gaps]


@pytest.mark.parametrize(
    ("gap", "launched", "cause"),
    [
        (2, 1001, "queued"),
        (30, None, "launch"),
        (5000, None, "host"),
        (400_000, 1001, "cut"),
        (400_000, 1200, "cut"),
    ],
)
def test_by_when_the_next_kernel_was_launched(tmp_path, gap, launched, cause):
    trace = Trace()
    trace.kernel(GEMM, 1000, 100)
    trace.kernel(GEMM, 1100 + gap, 100, launched)
    assert causes(trace, tmp_path) == [(cause, gap)]


def test_a_gap_before_a_kernel_with_no_launch_is_unknown(tmp_path):
    trace = Trace()
    trace.kernel(GEMM, 1000, 100)
    trace.gpu("kernel", GEMM, 1150, 100, correlation=99)
    assert causes(trace, tmp_path) == [("unknown", 50)]


def test_a_stall_is_split_out_of_its_gap(tmp_path):
    trace = Trace()
    trace.kernel(GEMM, 1000, 100)
    trace.call("cudaMalloc", 1200, 300)
    trace.kernel(GEMM, 1600, 100)
    assert causes(trace, tmp_path) == [("launch", 100), ("alloc", 300), ("launch", 100)]


def test_a_free_and_an_allocation_are_charged_the_lead_that_they_cost_the_next_step(tmp_path):
    trace = Trace()
    end = trace.step(1000, DECODE, each=200)
    trace.call("cudaFree", end - 300, 400)
    trace.call("cudaMalloc", end + 100, 100)
    trace.step(end + 450, DECODE)
    assert {cause for cause, length in causes(trace, tmp_path) if length >= 50} == {"alloc"}


def test_a_sync_is_charged_no_more_than_the_host_waited(tmp_path):
    trace = Trace()
    trace.kernel(GEMM, 1000, 300)
    trace.call("cudaStreamSynchronize", 1100, 200)
    trace.kernel(GEMM, 1450, 10)
    trace.kernel(GEMM, 1610, 10)
    assert causes(trace, tmp_path) == [("sync", 150), ("sync", 50), ("launch", 100)]


@pytest.mark.parametrize(
    ("start", "length", "thread"), [(1310, 5, 1), (1100, 200, 2)], ids=["idle GPU", "other thread"]
)
def test_a_sync_that_holds_nothing_up_is_not_blamed(tmp_path, start, length, thread):
    trace = Trace()
    trace.kernel(GEMM, 1000, 300)
    trace.call("cudaEventSynchronize", start, length, tid=thread)
    trace.kernel(GEMM, 1450, 10)
    assert causes(trace, tmp_path) == [("launch", 150)]


@pytest.mark.parametrize(
    ("wait", "following", "cause"),
    [
        (500, DECODE, "schedule"),
        (80_000, DECODE, "host"),
        (80_000, PREFILL, "no_requests"),
        (2_000_000, DECODE, "no_requests"),
    ],
)
def test_a_wait_between_steps(tmp_path, wait, following, cause):
    trace, end = Trace(), 1000
    for _ in range(5):
        end = trace.step(end + 100, DECODE)
    trace.step(end + wait, following)
    assert causes(trace, tmp_path) == [("schedule", 100)] * 4 + [(cause, wait)]


def test_the_engines_word_that_it_was_idle_holds_for_a_short_wait(tmp_path):
    trace = Trace()
    end = trace.step(1000, "step[DECODE bs=1]")
    trace.range("scheduler.idle", end + 100, 50)
    trace.step(end + 900, "step[EXTEND bs=1 toks=9]")
    assert causes(trace, tmp_path) == [("no_requests", 900)]


def test_unexplained_stalls_in_warm_steps_are_a_finding(tmp_path):
    trace, end = Trace(), 1000
    for index in range(12):
        end = trace.step(end + (50_000 if index == 6 else 5), DECODE, each=200)
    report = horus_rules.check(trace.write(tmp_path / "t.json"))
    assert list(findings(report)) == ["host_stalls"]
    assert report.findings[0].bound == 50_000_000 / report.devices[0].focus.window_ns


@pytest.mark.parametrize(("name", "mean_wait"), [(PREFILL, 15_000), (None, 100_000)])
def test_requests_that_arrive_at_random_are_no_scheduler_gaps(tmp_path, name, mean_wait):
    trace, end, random = Trace(), 1000, Random(1)
    for _ in range(40):
        end = trace.step(end + random.expovariate(1 / mean_wait), name, each=200)
    assert horus_rules.check(trace.write(tmp_path / "t.json")).findings == []


def test_without_ranges_a_pause_between_bursts_is_no_stall(tmp_path):
    trace, end = Trace(), 1000
    for index in range(21):
        end = trace.step(end + (100 if index % 7 else 200_000), each=100)
    assert [cause for cause, length in causes(trace, tmp_path) if length > 100] == ["no_requests"] * 2


def test_the_same_wait_before_every_prefill_is_the_schedulers(tmp_path):
    trace, end = Trace(), 1000
    for _ in range(6):
        end = trace.step(end + 12_000, PREFILL)
    assert causes(trace, tmp_path) == [("schedule", 12_000)] * 5


def test_a_recorded_stall_before_a_prefill_is_not_idleness(tmp_path):
    trace = Trace()
    end = trace.step(1000, DECODE)
    trace.call("cudaFree", end + 100, 30_000)
    trace.step(end + 30_200, PREFILL)
    assert ("alloc", 30_000) in causes(trace, tmp_path)


def test_a_second_of_silence_amid_decoding_is_pointed_out(tmp_path):
    trace = Trace()
    trace.step(trace.step(1000, DECODE) + 1_200_000, DECODE)
    assert any(
        "it stalled" in warning for warning in horus_rules.check(trace.write(tmp_path / "t.json")).warnings
    )
