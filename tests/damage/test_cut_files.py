"""Files that stop too soon. The traces are made up, in the orders in which profilers write."""

import gzip
import json
from pathlib import Path

import pyarrow as pa
import pytest

from horus_rules.errors import InputError
from horus_rules.ingest.files import open_content
from horus_rules.ingest.readers.kineto import read_kineto
from tests.conftest import ROOT
from tests.records.reading import read_written
from tests.records.test_metric_dumps import dump
from tests.records.test_server_logs import READY, launch, load
from tests.traces import ALL_REDUCE, DECODE, GEMM, PICK, Trace, graph_of

STEPS, STEP_NS = 12, 150_000
PACKINGS = {"gzip": gzip.compress, "zstd": lambda data: pa.compress(data, "zstd", asbytes=True)}


def serving(rank=0):
    """A GPU that is never idle, with work from two streams, two threads and a copy engine."""
    trace = Trace(100 + rank, rank)
    for start in range(1000, 1000 + 150 * STEPS, 150):
        trace.copy("Memcpy HtoD", start, 10, launched=start - 30)
        trace.host("cpu_op", "aten::mm", start - 27, 4, tid=2)
        trace.gpu("kernel", GEMM, start + 10, 20, trace.call("cudaLaunchKernel", start - 26, tid=2), stream=9)
        trace.step(start + 30, DECODE, layers=2, launched=start - 20, sampler=(ALL_REDUCE, PICK))
    return trace.events


def correlation(event):
    return event["args"].get("correlation", 0)


def on_gpu(event):
    return "stream" in event["args"]


def on_side(event):
    return event["tid"] in (2, 9) and correlation(event) > 0


ORDERS = {
    "by launch": correlation,
    "calls first": lambda event: (on_gpu(event), correlation(event)),
    "by stream": lambda event: (on_gpu(event), on_side(event), correlation(event)),
    "by thread": lambda event: (on_side(event), correlation(event)),
    "copies last": lambda event: (event["cat"] == "gpu_memcpy", correlation(event)),
}


def written(events, order="by launch", **trailer):
    return json.dumps({"traceEvents": sorted(events, key=ORDERS[order]), **trailer}).encode()


def cut(path, content, share):
    path.unlink(missing_ok=True)  # some file systems flush a file that is written over
    path.write_bytes(content[: int(len(content) * share)])
    return path


@pytest.mark.parametrize("order", ORDERS)
def test_missing_work_never_passes_for_an_idle_gpu(tmp_path, order):
    content, judged = written(serving(), order), []
    for share in (0.02, 0.45, 0.8, 0.93, 0.995):
        graph = graph_of(cut(tmp_path / "t.json", content, share))
        judged.append(steps := len(graph["steps"]))
        assert graph["devices"].busy.sum() == graph["devices"].window.sum() == steps * STEP_NS
        assert graph.notes.partial == [str(tmp_path / "t.json")]
        assert graph.notes.warnings[0].startswith("The file is cut short, after ")
    assert judged == sorted(judged) and judged[0] == 0 and judged[-1] >= STEPS - 4


def test_a_buffer_that_is_lost_from_the_middle(tmp_path):
    trace = Trace()
    for start in range(1000, 1000 + 110 * 24, 110):
        trace.step(start, DECODE, layers=2)
    launches = [event for event in trace.events if event["cat"] == "cuda_runtime"]
    operators = [call | {"cat": "cpu_op", "name": "aten::mm", "args": {}} for call in launches]
    kept = [event for event in trace.events if not 6 * 11 < correlation(event) <= 18 * 11]
    graph = graph_of(cut(tmp_path / "t.json", written(operators + kept), 0.999))
    assert (len(graph["steps"]), len(graph["gaps"])) == (5, 0)


def test_the_warning_says_how_much(tmp_path):
    content = written(serving())
    assert graph_of(cut(tmp_path / "t.json", content, 0.5)).notes.warnings[0] == (
        "The file is cut short, after 26 KiB of JSON. Of its 79 GPU events, the first 56 were judged, "
        "which cover 600 us; after them, work may be missing."
    )
    (warning,) = graph_of(cut(tmp_path / "t.json", content, 0.02)).notes.warnings
    assert warning.endswith("which the profiler writes last, so nothing was judged.")


def test_a_cut_at_any_byte_gives_the_events_before_it(tmp_path):
    event = (
        '{"ph": "X", "cat": "cpu_op", "name": "é"q", "ts": 1.5e1, "dur": 1, "args": {"a": [{}, {"b": true}]}}'
    )
    content = f"[{event},\n{event},\n{event}]".encode()
    for size in range(len(event) + 2, len(content)):
        trace = read_kineto(cut(tmp_path / "t", content[:size] + bytes(size % 2 * 100), 1), lambda _: None)
        assert trace.cut and len(trace.spans) == content[:size].count(b"]}}"), content[:size]


def test_a_cut_after_the_events_loses_none(tmp_path):
    content = written(serving(), traceName="x" * 20)
    for damaged in (content[:-9], gzip.compress(content + b" " * 99)[:-4]):
        graph = graph_of(cut(tmp_path / "t", damaged, 1))
        assert (len(graph["steps"]), graph.notes.partial) == (STEPS, [])
        assert "so every event was read" in graph.notes.warnings[0]


def test_ranks_are_compared_only_as_far_as_the_cut_one_goes(tmp_path):
    for rank, share in enumerate((0.5, 1)):
        cut(tmp_path / f"rank-{rank}.json", written(serving(rank), baseTimeNanoseconds=10**18), share)
    graph = graph_of(tmp_path, window="auto")
    assert graph["devices"].focus_end.tolist() == [4 * STEP_NS] * 2
    assert graph["devices"].last.tolist() == [4 * STEP_NS, STEPS * STEP_NS]
    assert (graph["kernels"].collective >= 0).sum() == 2 * 4
    assert graph.notes.warnings[0].startswith("rank-0.json: The file is cut short")


def test_a_cut_copy_is_not_another_rank(tmp_path):
    cut(tmp_path / "t.json", written(serving()), 1)
    cut(tmp_path / "t.json.gz", gzip.compress(written(serving())), 0.8)
    graph = graph_of(tmp_path)
    assert (graph["devices"].busy.tolist(), graph.notes.partial) == ([STEPS * STEP_NS], [])


def test_a_dump_that_may_stop_inside_a_number_is_warned_of(tmp_path):
    text = dump(1234).partition("34")[0]
    assert "may be cut short" in read_written(tmp_path, text)[0].warnings[0]


def test_merged_ranks_before_the_cut_are_whole(tmp_path):
    content = written(serving(0))[:-2] + b", " + written(serving(1)).partition(b"[")[2]
    assert graph_of(cut(tmp_path / "t", content, 0.75))["devices"].busy.tolist() == [
        STEPS * STEP_NS,
        4 * STEP_NS,
    ]


def test_a_real_trace_of_a_cpu_keeps_its_whole_steps(tmp_path):
    source = ROOT / "fixtures/traces/vllm-cpu.json.gz"
    whole, part = graph_of(source)["steps"], graph_of(cut(tmp_path / "t", source.read_bytes(), 0.7))["steps"]
    assert 3 <= len(part) < len(whole)
    assert part.host_duration.tolist() == whole.host_duration[: len(part)].tolist()


def test_a_public_trace_keeps_its_first_kernels_and_all_of_them(tmp_path, corpus):
    source = corpus / "kineto/sglang-dsr1-h200-tp8-decode-graph-rank4.json.gz"
    whole, part = graph_of(source), graph_of(cut(tmp_path / "t", source.read_bytes(), 0.95))
    kernels = part["kernels"]
    assert len(part["steps"]) == 3 and kernels.end.tolist() == whole["kernels"].end[: len(kernels)].tolist()


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_stream_gives_all_that_it_holds_before_the_cut(tmp_path, packing):
    data = b"".join(b"%d\n" % (number**3 % 99991) for number in range(100_000))
    packed, given = PACKINGS[packing](data), []
    with open_content(cut(tmp_path / "whole", packed * 2, 1)) as content:
        assert content.whole() == data * 2
    with pytest.raises(InputError, match="cut short"), open_content(cut(tmp_path / "t", packed, 0.9)) as part:
        while True:
            given.append(part.read(100_001))
    assert data.startswith(kept := b"".join(given)) and len(kept) > 0.6 * len(data)


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_packed_trace_is_the_plain_one(tmp_path, packing):
    (folder := tmp_path / "mes données (2)").mkdir()
    graph = graph_of(cut(folder / "tracé 1", PACKINGS[packing](written(serving())), 1).parent)
    assert (graph["devices"].busy.tolist(), graph.notes.warnings) == ([STEPS * STEP_NS], [])


def test_a_log_and_a_recording_give_their_whole_lines(tmp_path):
    log = launch() + READY + "".join(load(running=n, at=f"03-01 10:{n:02}:00") for n in range(1, 60))
    graph = graph_of(cut(tmp_path / "log.gz", gzip.compress(log.encode()), 0.8))
    running = graph["samples"].running.tolist()
    assert 10 < len(running) < 59 and running == list(range(1, len(running) + 1))
    assert graph.notes.partial and "the gzip stream is cut short after" in graph.notes.warnings[0]

    recording = max((ROOT / "fixtures/captures/vllm/server-0/recorder").iterdir(), key=Path.read_bytes)
    graph = graph_of(cut(tmp_path / "recording.gz", gzip.compress(recording.read_bytes()), 0.8))
    assert graph.notes.partial and "cut short" in graph.notes.warnings[0]


def test_a_fragment_cannot_pass_a_gate(cli, tmp_path):
    path = cut(tmp_path / "t.json.gz", gzip.compress(written(serving())), 0.8)
    for _ in ("read", "cached"):
        result = cli("check", path, "--select", "launch_bound", "--fail-above", "5%", "--format", "json")
        assert result.exit_code == 2 and "only a part could be read" in result.stderr
        assert json.loads(result.stdout)["partial"] == [str(path)]
    result = cli("check", path, "--select", "launch_bound")
    assert result.exit_code == 0 and "cut short" in result.stdout
    assert "CUT SHORT" in " ".join(result.stdout.split())


def test_nor_can_a_whole_run_beside_a_cut_baseline(cli, tmp_path):
    whole, part = (cut(tmp_path / f"{share}.json", written(serving()), share) for share in (1, 0.8))
    gate = ("--select", "launch_bound", "--fail-above", "5%", "--format", "json")
    result = cli("check", whole, "--baseline", part, *gate)
    report = json.loads(result.stdout)
    assert (result.exit_code, report["partial"]) == (2, [str(part)])
    assert any(each.startswith("In the baseline: The file is cut short") for each in report["warnings"])
