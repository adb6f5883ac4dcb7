import gzip
import json

import pytest
from pytest import approx

from horus_rules.ingest.records.settings import parse_settings
from horus_rules.ingest.records.text import blocks
from horus_rules.units import SECOND
from tests.records.reading import GIB, figures, read_written

READY = "INFO:     Application startup complete.\n"


def vllm(message, at="03-01 10:00:00", process="APIServer pid=1", level="INFO"):
    return f"\x1b[1;36m({process})\x1b[0m {level} {at} [file.py:1] {message}\n"


def launch(arguments="", config="", **where):
    return vllm(f"non-default args: {{'model': 'm', {arguments}}}", **where) + vllm(
        f"Initializing a V1 LLM engine (v0.30.0) with config: model='m', {config}", **where
    )


def load(engine=0, running=3, more="", **where):
    return vllm(
        f"Engine {engine:03}: Avg prompt throughput: 1.5 tokens/s, Avg generation throughput: 20.0 tokens/s, "
        f"Running: {running} reqs, Waiting: 2 reqs, {more}"
        "GPU KV cache usage: 99.9%, Prefix cache hit rate: 10.0%",
        **where,
    )


def drafts(accepted, drafted, rates):
    return vllm(
        f"SpecDecoding metrics: Accepted: {accepted} tokens, Drafted: {drafted} tokens, "
        f"Per-position acceptance rate: {rates}"
    )


def sglang(message, rank="", second=0):
    return f"[2026-03-01 10:00:{second:02}{rank}] {message}\n"


def decode(running=4, usage="token usage: 0.50", **where):
    return sglang(
        f"Decode batch, #running-req: {running}, {usage}, cuda graph: False, "
        "gen throughput (token/s): 9.5, #queue-req: 1",
        **where,
    )


def each_line(change):
    return lambda log: "".join(change(line) for line in log.splitlines(keepends=True))


@pytest.mark.parametrize(
    "saved",
    [
        lambda log: "\ufeff" + log.replace("\n", "\r\n"),
        lambda log: log.encode("utf-16"),
        lambda log: gzip.compress(log.encode()),
        each_line(lambda line: "2026-03-01T10:00:00.123456789Z stdout F " + line),
        each_line(lambda line: "[pod/server-0/main] " + line),
        each_line(lambda line: "server-1  | " + line),
        each_line(
            lambda line: f"(ServeReplica:llm pid=7, ip=10.0.0.1) {line[:-1]} [repeated 2x across cluster]\n"
        ),
        each_line(lambda line: json.dumps({"log": line, "stream": "stdout"}, separators=(",", ":")) + "\n"),
        each_line(lambda line: "Loading:  50%|#####     | 1/2\r" + line),
    ],
)
@pytest.mark.parametrize(
    "log",
    [launch() + READY + load(), sglang("server_args={'tp_size': 2}") + decode()],
    ids=["vllm", "sglang"],
)
def test_how_a_log_was_saved_changes_nothing(tmp_path, log, saved):
    (expected,) = read_written(tmp_path, log)
    assert len(expected.samples) == 1
    assert read_written(tmp_path, saved(log)) == [expected]


def test_a_line_may_straddle_blocks(tmp_path):
    (tmp_path / "log").write_bytes("é1\r\né22\r\nend".encode())
    assert [block for block in blocks(tmp_path / "log", size=4) if block] == ["é1\n", "é22\n", "end"]


@pytest.mark.parametrize(
    ("before", "after"), [("12-31", "01-01"), ("02-28", "03-01"), ("02-28", "02-29"), ("02-29", "03-01")]
)
def test_midnight_with_no_year(tmp_path, before, after):
    (facts,) = read_written(tmp_path, load(at=f"{before} 23:59:55") + load(at=f"{after} 00:00:05"))
    assert facts.samples[1].time - facts.samples[0].time == 10 * SECOND


def test_each_start_is_a_run(tmp_path):
    log = launch("'max_num_seqs': 1") + launch("'max_num_seqs': 2", at="03-01 10:05:00") + load(running=2)
    log += (
        launch("'max_num_seqs': 3", at="03-01 10:09:00")
        + load(running=3)
        + sglang("server_args={'tp_size': 1}")
    )
    cut, second, third, other = read_written(tmp_path, log)
    assert [facts.requested["max_num_seqs"] for facts in (cut, second, third)] == ["1", "2", "3"]
    assert "cut short" in cut.warnings[0]
    assert (second.samples[0].running, third.samples[0].running, second.warnings) == (2, 3, [])
    assert other.engine == "sglang"


def test_servers_that_share_a_file_are_warned_of(tmp_path):
    both = read_written(tmp_path, launch("'port': 1") + load() + launch("'port': 2") + load())
    assert all("log of its own" in facts.warnings[0] for facts in both)


def test_data_parallel_engines_are_one_run(tmp_path):
    config = "tensor_parallel_size=2, pipeline_parallel_size=2, data_parallel_size=2"
    log = launch("'kv_transfer_config': KVTransferConfig(kv_role='kv_producer')", config)
    log += vllm(
        f"Initializing a V1 LLM engine (v0.30.0) with config: model='m', {config}",
        "03-01 10:00:02",
        "EngineCore_DP1 pid=3",
    )
    (facts,) = read_written(tmp_path, log + load(0) + load(1, more="Preemptions: 4, "))
    assert (facts.gpus, facts.role, figures(facts)["preemptions"]) == (8, "prefill", 4)
    assert [(s.replica, s.preemptions, s.kv_usage) for s in facts.samples] == [(0, 0, 0.999), (1, 4, 0.999)]


def test_later_lines_settle_a_flag(tmp_path):
    log = launch(
        "'api_key': ['hunter2hunter2']", "compilation_config={'cudagraph_mode': <CUDAGraphMode.FULL: 2>}"
    )
    for rank in range(2):
        log += vllm(
            "Not supported; setting cudagraph_mode=PIECEWISE",
            process=f"Worker_TP{rank} pid=9",
            level="WARNING",
        )
    (facts,) = read_written(tmp_path, log + READY)
    assert facts.effective["compilation_config.cudagraph_mode"] == "PIECEWISE"
    assert facts.notices == ["Not supported; setting cudagraph_mode=PIECEWISE"]
    assert "hunter2" not in repr(facts)


def test_stages_that_differ_keep_their_own_memory(tmp_path):
    log = launch(config="pipeline_parallel_size=2")
    for stage, size in ((1, 5), (0, 3)):
        log += vllm(
            f"Model loading took {size}.0 GiB and {size}.5 seconds", process=f"Worker_PP{stage} pid=9"
        )
    (facts,) = read_written(tmp_path, log)
    assert [(use.rank, use.bytes) for use in facts.memory] == [(0, 3 * GIB), (1, 5 * GIB)]
    assert figures(facts)["model_load_time"] == 5.5 * SECOND


def test_acceptance_is_weighted_by_drafts(tmp_path):
    # The second line's 90 drafts were not all two tokens long.
    (facts,) = read_written(
        tmp_path, load() + drafts(20, 20, "1.000, 1.000") + load() + drafts(9, 100, "0.100, 0.000")
    )
    found = figures(facts)
    assert (found["drafts"], found["acceptance", "1"], found["acceptance", "2"]) == (100, 0.19, 0.1)
    assert [sample.acceptance_length for sample in facts.samples] == [3, 1.1]


def test_a_failed_start_gives_its_first_cause(tmp_path):
    errors = ("EngineCore failed to start.", "torch.OutOfMemoryError: CUDA out of memory.")
    log = launch() + "".join(vllm(error, level="ERROR") for error in errors)
    (facts,) = read_written(
        tmp_path, log + "RuntimeError: Engine core initialization failed. See root cause above.\n"
    )
    assert facts.warnings[0].startswith("The server failed to start: `torch.OutOfMemoryError")
    assert "`. It ran out of memory. Free the GPU" in facts.warnings[0]


def test_a_crash_is_told_from_a_shutdown(tmp_path):
    crash = sglang("Scheduler hit an exception: Traceback", " TP0") + "RuntimeError: NCCL error\n"
    assert (
        "crashed while serving: `RuntimeError: NCCL"
        in read_written(tmp_path, decode() + crash)[0].warnings[0]
    )
    assert read_written(tmp_path, decode() + sglang("SIGTERM received.") + crash)[0].warnings == []


def test_an_error_that_the_server_survived_is_not_the_cause(tmp_path):
    (facts,) = read_written(tmp_path, decode() + "ValueError: bad request\n" + decode() + "Killed\n")
    assert "`Killed`. It was killed" in facts.warnings[0]


def test_what_every_rank_prints_counts_once(tmp_path):
    log = sglang(
        "server_args=ServerArgs(tp_size=4, dp_size=2, enable_dp_attention=True, disaggregation_mode='decode')"
    )
    for rank in (" DP0 TP0", " DP0 TP1", " DP1 TP2", " DP1 TP3"):
        log += sglang(
            "KV cache pool is full. Retract requests. #retracted_reqs: 3, #new_tokens_gained: 9", rank
        )
        log += decode(usage="full token usage: 0.20, mamba usage: 0.90", rank=rank)
    (facts,) = read_written(tmp_path, log)
    assert (facts.gpus, facts.role, figures(facts)["preemptions"]) == (4, "decode", 6)
    assert [(s.replica, s.preemptions, s.kv_usage, s.in_graph) for s in facts.samples] == [
        (0, 3, 0.9, False),
        (1, 3, 0.9, False),
    ]


def test_prefills_count_towards_the_next_decode_line(tmp_path):
    prefill = sglang(
        "Prefill batch. #new-seq: 1, #new-token: 30, #cached-token: 10, token usage: 0.1, #queue-req: 7, "
    )
    (facts,) = read_written(
        tmp_path, decode() + prefill + decode(second=2) + sglang("Decode batch, #running-req: 1")
    )
    assert [(s.prompt_rate, s.prefix_hit_rate) for s in facts.samples] == [(None, None), (approx(20), 0.25)]
    assert read_written(tmp_path, prefill)[0].samples[0].waiting == 7


def test_a_warning_before_the_arguments_belongs_to_the_new_start(tmp_path):
    log = (
        decode()
        + sglang("Cuda graph is disabled", second=9)
        + sglang("server_args={'tp_size': 1}", second=10)
    )
    assert read_written(tmp_path, log)[1].notices == ["Cuda graph is disabled"]


def test_settings_that_are_not_python():
    text = "a=auto, b=C(x='p, (q', y=[1, 2], z={'m': <M.ON: 'on'>}), c=True d=torch.half, e={\"level\":3}"
    assert parse_settings(text) == {
        "a": "auto", "b.x": "p, (q", "b.y": "[1, 2]", "b.z.m": "on", "c": "true", "d": "half", "e.level": "3",
    }  # fmt: skip
    assert parse_settings("Args(tp_size=2, max_running_requests=20") == {"tp_size": "2"}
