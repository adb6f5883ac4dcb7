import json

import pytest
from pytest import approx

from horus_rules.errors import InputError
from horus_rules.ingest.facts import GpuSample, Total
from horus_rules.ingest.records.formats import FORMATS
from horus_rules.ingest.records.text import HEAD
from tests.records.reading import GIB, figures, read_written

RESULT = {"completed": 2, "total_output_tokens": 20, "output_throughput": 10.0, "median_ttft_ms": 1.5}
NCCL = "#  size  count  type  redop  root  time  algbw  busbw  #wrong  time  algbw  busbw  #wrong\n"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "vLLM prints `Avg prompt throughput: 1.0` and exports vllm:num_requests_running.",
        "name,time,count\na,1,2\n",
        "timestamp,prompt_tokens,generation_tokens\n1,2,3\n",
        '{"name": "package", "nested": ' + json.dumps(RESULT) + "}",
        '{"traceEvents": [{"name": "[2026-03-01 10:00:00] Load weight end. ", "args": ' + json.dumps(RESULT),
        "[2026-03-01 10:00:00] another program's log\n",
        "[" * 5000,
    ],
    ids=lambda text: text[:20],
)
def test_other_files_are_not_claimed(text):
    assert [known.kind for known in FORMATS if known.recognises(text)] == []


def test_appended_results_with_a_bare_infinity(tmp_path):
    (facts,) = read_written(tmp_path, json.dumps(RESULT | {"request_rate": float("inf")}, indent=1) * 2)
    assert [(run.median_ttft, run.p99_ttft, run.failed) for run in facts.benchmarks] == [
        (1_500_000, None, None)
    ] * 2


def test_sglangs_result_with_the_state_of_many_ranks(tmp_path):
    flags = {f"flag_{number}": None for number in range(1000)}
    info = {"model_path": "m", "startup_time": {"load_weight": 9.5}, "launch_command": "sglang serve m"}
    info["internal_states"] = [flags] * 16
    opening = {"backend": "sglang", "dataset_name": "random", "request_rate": 2, "server_info": info}
    assert len(json.dumps(opening)) > HEAD
    (facts,) = read_written(tmp_path, json.dumps(opening | RESULT))
    assert (facts.effective, facts.benchmarks[0].output_rate) == ({"model_path": "m"}, 10)


def test_one_batch_counts_the_tokens_that_came(tmp_path):
    asked = {"batch_size": 4, "input_len": 8, "output_len": 100, "latency": 2, "output_throughput": 1}
    (facts,) = read_written(tmp_path, json.dumps(asked) + json.dumps(asked | {"total_output_tokens": 120}))
    assert [(run.output_tokens, run.output_rate) for run in facts.benchmarks] == [(400, 200), (120, 60)]


def test_a_rate_that_was_ramped_up_is_said(tmp_path):
    ramp = {"ramp_up_strategy": "linear", "ramp_up_start_rps": 1, "ramp_up_end_rps": 20}
    (facts,) = read_written(tmp_path, json.dumps(RESULT | ramp | {"request_rate": "inf"}))
    assert "rose from 1 to 20 a second" in facts.warnings[0]


def test_a_benchmark_that_failed_measured_nothing(tmp_path):
    failed = RESULT | {"completed": 0, "num_prompts": 5, "output_throughput": 0, "median_ttft_ms": 0}
    (facts,) = read_written(tmp_path, json.dumps(failed))
    assert [(run.failed, run.output_rate, run.median_ttft) for run in facts.benchmarks] == [(5, None, None)]
    assert facts.warnings


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(RESULT)[:-3], "cut short"),
        (json.dumps(RESULT | {"completed": "many"}), "`completed`"),
        ("\tGPU0\tGPU1\tCPU Affinity\nGPU0\t X \tNV4\t0-7\n", "incomplete"),
        (NCCL, "measured nothing"),
        ("Total Time (ns),Instances,Name\nlong,1,k\n", "line 2: `long`"),
        ("Total Time (us);Instances;Name\n1,250;1;k\n", "decimals or for thousands"),
        ("Total Time (ns),Num Calls,Name\n5,1,poll\n", "no kernels"),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_written(tmp_path, text)


def test_the_language_model_of_a_config(tmp_path):
    text = {"num_hidden_layers": 4, "hidden_size": 64, "num_experts": 8, "num_key_value_heads": None}
    config = {
        "model_type": "x",
        "vocab_size": 99,
        "hidden_size": 1,
        "text_config": text,
        "vision_config": {"n_head": 2},
    }
    (facts,) = read_written(tmp_path, json.dumps(config))
    assert figures(facts) == {"layers": 4, "hidden_size": 64, "vocabulary": 99, "experts": 8}


def test_a_pasted_topology(tmp_path):
    (facts,) = read_written(
        tmp_path,
        "      GPU0  GPU1  NIC0  CPU Affinity\nGPU0   X    NV18  PIX  0-7\nGPU1  NV18   X    SYS  0-7\n",
    )
    assert [(link.gpu, link.peer, link.kind) for link in facts.links] == [(0, 1, "NV18"), (1, 0, "NV18")]


def test_all_reduce_is_chosen_among_nccl_tests(tmp_path):
    text = "".join(
        f"# Collective test starting: {name}_perf\n{NCCL}"
        f"  1024 256 float sum -1 9.1 1.00 {bus} 0 9.0 1.10 7.00 0\n"
        for name, bus in (("alltoall", "9.00"), ("all_reduce", "1.75"))
    )
    (facts,) = read_written(tmp_path, text + "  2048 512 float sum -1 9.1 1.00 2.00 0 9")
    assert (figures(facts), facts.warnings) == (
        {("bus_bandwidth", "1024"): 1.75e9, "peak_bus_bandwidth": 1.75e9},
        [],
    )


def test_several_nsys_reports_in_one_file(tmp_path):
    text = (
        'Processing [a.sqlite] with [nvtx_sum.py]...\nTotal Time (us),Instances,Name\n1.5,2,"k<1, 2>"\n\n'
        "Total Time (us),Instances,Style,Range\n9,9,PushPop,step\n\n"
        "Total Time (ms),Num Calls,Name\n3,4,cudaFree\n"
    )
    (facts,) = read_written(tmp_path, text)
    assert facts.totals == [Total("kernel", "k<1, 2>", 2, 1500), Total("call", "cudaFree", 4, 3_000_000)]


def test_a_table_with_decimal_commas(tmp_path):
    (facts,) = read_written(tmp_path, "Time (%);Total Time (us);Instances;Name\r\n24,3;1,250;2;k\r\n")
    assert facts.totals == [Total("kernel", "k", 2, 1250)]


def test_a_kernels_launches_are_weighted_by_time(tmp_path):
    text = (
        '==PROF== Connected\n"ID","Process ID","Kernel Name","dram__bytes.sum","gpu__time_duration.sum"\n'
        '"","","","Kbyte","usecond"\n"0","1","k","1,000","1"\n"1","1","k","1,000","9"\n'
    )
    assert figures(read_written(tmp_path, text)[0]) == {("memory_bandwidth", "k"): approx(2e6 / 10e-6)}


def exported(readings, labels=""):
    labels = f'gpu="1",modelName="NVIDIA H100 80GB HBM3"{labels}'
    return "".join(f"DCGM_FI_{name}{{{labels}}} {value}\n" for name, value in readings.items())


def test_dcgm_prefers_its_profiling_counter(tmp_path):
    readings = {"DEV_MEM_COPY_UTIL": 90, "PROF_DRAM_ACTIVE": 0.6, "DEV_GPU_UTIL": 2147483634}
    monitor = "#Entity   DRAMA   GPUTL\nID\nGPU 1     0.600   N/A\n"
    for text in (exported(readings), monitor):
        (sample,) = read_written(tmp_path, text)[0].gpu_samples
        assert (sample.gpu, sample.bandwidth_used, sample.utilisation) == (1, 0.6, None)


def test_dcgm_reads_the_same_by_the_names_before_and_after_4_9(tmp_path):
    renamed = [
        ("DEV_GPU_UTIL", 97, "DEV_GPU_UTIL_RATIO", 0.97),
        ("DEV_MEM_COPY_UTIL", 57, "DEV_MEMORY_UTIL_RATIO", 0.57),
        ("DEV_FB_USED", 70 * 1024, "DEV_FB_USED_BYTES", 70 * GIB),
        ("DEV_FB_FREE", 9 * 1024, "DEV_FB_FREE_BYTES", 9 * GIB),
        ("DEV_FB_RESERVED", 1024, "DEV_FB_RESERVED_BYTES", GIB),
        ("DEV_SM_CLOCK", 2520, "DEV_SM_CLOCK_HERTZ", 2.52e9),
        ("DEV_POWER_USAGE", 600.5, "DEV_BOARD_POWER_WATTS", 600.5),
    ]
    expected = {"memory_used": 70 * GIB, "memory_total": 80 * GIB, "sm_clock_mhz": 2520, "power_watts": 600.5}
    for readings in (dict(row[:2] for row in renamed), dict(row[2:] for row in renamed)):
        (facts,) = read_written(tmp_path, exported(readings))
        assert facts.gpu_samples == [GpuSample(None, 1, utilisation=0.97, bandwidth_used=0.57, **expected)]


def test_dcgm_keeps_mig_slices_apart_and_gives_them_no_whole_gpus_name(tmp_path):
    slices = [
        exported({"PROF_GR_ENGINE_ACTIVE": busy, "DEV_FB_USED": 1024}, f',GPU_I_ID="{number}"')
        for number, busy in ((9, 0.75), (13, 0))
    ]
    (facts,) = read_written(tmp_path, "".join(slices))
    assert [(each.gpu, each.utilisation) for each in facts.gpu_samples] == [(0, 0.75), (1, 0)]
    assert facts.gpu_name == "NVIDIA H100 80GB HBM3 MIG slice" and "2 MIG slices" in facts.warnings[0]


def test_dcgm_does_not_take_one_pods_use_for_the_gpus(tmp_path):
    pod = exported({"DEV_GPU_UTIL_RATIO": 0, "DEV_GPU_UTIL": 0}, ',pod="idle"')
    (facts,) = read_written(tmp_path, exported({"DEV_GPU_UTIL_RATIO": 0.9}) + pod)
    assert [each.utilisation for each in facts.gpu_samples] == [0.9]
