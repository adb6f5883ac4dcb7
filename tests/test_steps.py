import pytest

import horus_rules
from tests.conftest import ROOT
from tests.traces import (
    ATTENTION,
    DECODE,
    GEMM,
    KV_WRITE,
    NORM,
    PICK,
    PREFILL,
    Trace,
    answer_of,
    asking,
    findings,
)


def test_a_kernel_belongs_to_the_step_that_launched_it(tmp_path):
    trace = Trace()
    end = trace.step(1000, PREFILL, layers=6)
    trace.step(end, DECODE, launched=1010)  # its range lies wholly inside the prefill's GPU time
    ask = asking(trace.write(tmp_path / "t.json"))
    assert ask("[s.phase for s in steps]") == ["prefill", "decode"]
    assert ask("[count(s.kernels) for s in steps]") == [31, 21]  # with the sampler, launched after the range
    assert ask("[s.duration for s in steps]") == [310_000, 210_000]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("execute_context_2(300)_generation_5(5)", ["mixed", 7, 305]),
        ("execute_9_context_0(sq0sk0sqsq0sqsk0)_generation_3(sq9sk70sqsq27sqsk210)", ["decode", 3, 9]),
        ("execute_new_2_cached_0", ["prefill", 2, None]),
        ("step[EXTEND bs=2 toks=4096]", ["prefill", 2, 4096]),
        ("step[DECODE bs=16 g_sq=16 forward_id=3]", ["decode", 16, 16]),
        ("step[VERIFY bs=4]", ["decode", 4, None]),
    ],
)
def test_range_names(tmp_path, name, expected):
    trace = Trace()
    trace.step(1000, name)
    (step,) = asking(trace.write(tmp_path / "t.json"))("steps")
    assert [step["phase"], step["running"], step["tokens"]] == expected
    assert not step["inferred"]


def test_a_speculative_iteration_is_one_step_and_opens_with_its_draft(tmp_path):
    trace, end = Trace(), 1000
    for _ in range(4):
        end = trace.step(end + 50, "draft", layers=1)
        end = trace.step(end, "step[VERIFY bs=4]", layers=12)
    ask = asking(trace.write(tmp_path / "marked.json"))
    assert ask("[count(s.kernels) for s in steps]") == [67] * 4

    trace.events = [event for event in trace.events if event["cat"] != "user_annotation"]
    assert asking(trace.write(tmp_path / "bare.json"))("count(steps)") == 4


def test_with_no_sampler_steps_come_from_the_period(tmp_path):
    trace, end = Trace(), 1000
    for _ in range(6):
        end = trace.step(end + 200, sampler=["embedding_kernel"])
    ask = asking(trace.write(tmp_path / "t.json"))
    assert ask("[count(s.kernels) for s in steps]") == [21] * 6
    assert ask('all(s.inferred and s.phase == "decode" for s in steps)')


def test_layers_are_not_taken_for_steps(tmp_path):
    trace = Trace()
    for index, name in enumerate([NORM, GEMM, KV_WRITE, ATTENTION, GEMM, "argmax_router", GEMM] * 20):
        trace.kernel(name, 1000 + 10 * index, 10)
    assert asking(trace.write(tmp_path / "t.json"))("count(steps)") == 0


def test_an_inferred_prefill_stands_out_by_its_compute(tmp_path):
    trace, end = Trace(), 1000
    for each in (10, 10, 10, 40, 11, 11, 11):
        end = trace.step(end + 20, each=each)
    assert asking(trace.write(tmp_path / "t.json"))('[s.index for s in steps if s.phase == "prefill"]') == [3]


def test_a_routers_sort_is_not_the_samplers(tmp_path):
    trace, sort = Trace(), "cub::DeviceRadixSortOnesweepKernel"
    trace.step(1000, DECODE, sampler=[sort, GEMM, sort, PICK])
    assert asking(trace.write(tmp_path / "t.json"))('[k.in_sampler for k in kernels if k.op == "sort"]') == [
        False,
        True,
    ]


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_a_real_host_only_trace_has_its_steps_and_its_idle_time_is_no_finding(engine):
    report = horus_rules.check(ROOT / f"fixtures/traces/{engine}-cpu.json.gz")
    assert (report.run.engine, report.devices, report.findings) == (engine, [], [])
    assert report.hosts[0].steps.model_dump() == {"prefill": 2, "decode": 6, "mixed": 0}
    assert answer_of(report, "time_between_steps") == "cleared"
    assert answer_of(report, "launch_bound") == "needs"


def test_a_host_only_trace_gets_host_findings(tmp_path):
    trace = Trace()
    for start in range(0, 100_000, 10_000):
        trace.range(DECODE, start, 6000)
        trace.host("cpu_op", "aten::argmax", start + 6000, 1000)
    trace.host("python_function", "Python GC", 47_000, 2880)
    found = findings(horus_rules.check(trace.write(tmp_path / "t.json")))
    assert {rule: finding.bound for rule, finding in found.items()} == {
        "time_between_steps": 27 / 96,
        "host_pauses": 0.03,
    }


def test_a_run_of_prefills_is_not_decode(tmp_path):
    trace, end = Trace(), 1000
    for rows in [512] * 12 + [8] * 8:
        begun = len(trace.events)
        end = trace.step(end + 20, each=100 if rows == 512 else 10)
        for event in trace.events[begun:]:
            event["args"]["grid"] = [rows, 1, 1]
    assert (
        asking(trace.write(tmp_path / "t.json"))("[s.phase for s in steps]")
        == ["prefill"] * 12 + ["decode"] * 8
    )


def test_one_replay_is_never_cut_into_steps(tmp_path):
    trace = Trace()
    launch = trace.call("cudaGraphLaunch", 990)
    for index, name in enumerate([*[NORM, GEMM, KV_WRITE, ATTENTION] * 2, "sliding_window_attention"] * 12):
        trace.gpu("kernel", name, 1000 + 10 * index, 10, launch)
    assert asking(trace.write(tmp_path / "t.json"))("count(steps)") == 0


def test_the_sort_inside_top_k_is_not_of_the_vocabulary(tmp_path):
    trace = Trace()
    trace.step(1000, DECODE, sampler=["mbtopk::gatherTopK<float>", "bitonicSortKVInPlace<2, -1>", PICK])
    assert answer_of(horus_rules.check(trace.write(tmp_path / "t.json")), "vocabulary_sort") == "cleared"
