import gzip
import json

import pytest

from horus_rules.ingest.readers import chrome_json
from tests.traces import GEMM, Trace, asking, graph_of

CARDS = [{"id": 0, "name": "Card"}, {"id": 1, "name": "Other"}]


@pytest.fixture
def trace():
    trace = Trace()
    for index in range(300):
        trace.kernel(GEMM, 1000 + 10 * index, 5, grid=[index, 2, 3], block=[4, 5, 6])
        trace.host("cpu_op", 'looks like }, {"ph": a cut', 996 + 10 * index, 4, notes=[{"a": 1}, {"b": 2}])
    return trace


SPELLINGS = {
    "compact": lambda events: json.dumps(
        {"deviceProperties": CARDS, "traceEvents": events}, separators=(",", ":")
    ),
    "indented": lambda events: json.dumps({"deviceProperties": CARDS, "traceEvents": events}, indent=2),
    "sorted keys": lambda events: json.dumps(
        {"deviceProperties": CARDS, "traceEvents": events}, sort_keys=True
    ),
    "header last": lambda events: json.dumps({"traceEvents": events, "deviceProperties": CARDS * 300}),
    "windows": lambda events: "\ufeff" + SPELLINGS["indented"](events).replace("\n", "\r\n"),
}


@pytest.mark.parametrize("chunk_bytes", [333, 2**20])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_layout_and_chunking_change_nothing(tmp_path, monkeypatch, trace, spelling, chunk_bytes):
    monkeypatch.setattr(chrome_json, "CHUNK_BYTES", chunk_bytes)  # small chunks also start the workers
    (path := tmp_path / "no suffix").write_bytes(gzip.compress(SPELLINGS[spelling](trace.events).encode()))
    graph = graph_of(path)
    assert graph["kernels"].grid_x.tolist() == list(range(300))
    assert graph["calls"].parent.tolist() == list(range(300))
    assert graph.text(graph["devices"].name[0]) == "Card"


def test_a_bare_array_of_events(tmp_path, trace):
    (tmp_path / "t.json").write_text(json.dumps(trace.events))
    assert len(graph_of(tmp_path / "t.json")["kernels"]) == 300


def test_epoch_times_keep_their_nanoseconds(tmp_path):
    kernel = (
        '{"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "tid": 7, "ts": 1790000000000%s, "dur": 0.5}'
    )
    (tmp_path / "t.json").write_text(f'{{"traceEvents": [{kernel % "000.123"}, {kernel % "001.001"}]}}')
    assert graph_of(tmp_path / "t.json")["kernels"].start.tolist() == [0, 878]


def test_invalid_json_that_kineto_writes_is_repaired_and_counted(tmp_path):
    trace = Trace()
    trace.copy("Memcpy DtoD", 1000, 0, bandwidth="INF")
    trace.host("python_function", "a.py(1): QUOTED BYTE", 900, 200)
    text = trace.write(tmp_path / "t.json").read_bytes()
    text = text.replace(b'"INF"', b"inf").replace(b"QUOTED", b'say "hi"').replace(b"BYTE", b"\xff")
    (tmp_path / "t.json").write_bytes(text)
    graph = graph_of(tmp_path / "t.json")
    assert graph.text(graph["spans"].name[0]) == 'a.py(1): say "hi" \ufffd'
    assert "3 invalid JSON values repaired (quotes, bytes or numbers)." in graph.notes.warnings


def test_odd_events_are_counted(tmp_path):
    trace, now = Trace(baseTimeNanoseconds=1_790_000_000 * 10**9), 5 * 10**12
    for index in range(5):
        trace.kernel(GEMM, now + 10 * index, 5)
    trace.kernel(GEMM, now + 60, -5)
    trace.kernel(GEMM, 0, 5, launched=now)
    trace.kernel(GEMM, now + 70, 0)
    trace.kernel(GEMM, now + 80, 5, launched=now + 90)
    trace.gpu("kernel", GEMM, now + 100, 5, correlation=999)
    trace.gpu("cuda_sync", "Stream Sync", now, 500, correlation=1)
    trace.gpu("mystery", "?", now, 5, correlation=1)
    trace.events += [{"ph": "X", "cat": "kernel", "name": "untimed"}, 17]
    graph = graph_of(trace.write(tmp_path / "t.json"))
    assert (len(graph["kernels"]), graph["devices"].busy[0]) == (8, 35_000)
    assert graph.notes.warnings[1:] == [
        "2 malformed or untimed events skipped.",
        "1 event of an unknown category skipped (mystery).",
        "1 GPU event of negative length skipped.",
        "1 GPU event with a time far outside the trace skipped.",
        "1 GPU event of zero length, kept.",
        "1 GPU event with no launch call in the file.",
        "1 GPU event timed before the launch call: the two clocks disagree.",
    ]


def test_a_reused_correlation_id_goes_to_the_latest_call(tmp_path):
    trace = Trace()
    for start in (1000, 2000, 3000):
        trace.host("cuda_runtime", "cudaLaunchKernel", start - 5, 2, correlation=1)
        trace.gpu("kernel", GEMM, start, 5, correlation=1)
    ask = asking(trace.write(tmp_path / "t.json"))
    assert ask("[k.start - k.launch.start for k in kernels]") == [5000] * 3
    assert ask("count(replays)") == 0


def test_replays_spans_and_shapes(tmp_path):
    trace = Trace()
    trace.host("python_function", "model.py(9): forward", 900, 300)
    trace.host("python_function", "torch/nn/functional.py(1): linear", 910, 100)
    trace.host("cpu_op", "aten::mm", 990, 10, **{"Input Dims": [[4, 8], [8, 2]]})
    trace.kernel(GEMM, 1000, 5)
    launch = trace.call("hipGraphLaunch", 1020)
    for start in (1030, 1040):
        trace.gpu("kernel", GEMM, start, 5, launch)
    ask = asking(trace.write(tmp_path / "t.json"))
    assert ask("[k.shape for k in kernels]") == ["[[4, 8], [8, 2]]"]
    assert ask("[k.launch.frame.name for k in kernels]") == ["model.py(9): forward"] * 3
    assert ask("[count(r.kernels) for r in replays if r.duration == 15us and not r.opaque]") == [2]
    assert ask("covered(kernels) + covered(gaps) == run.window")
