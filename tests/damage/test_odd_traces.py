"""What real profilers write that has crashed or misled other tools. The traces are made up."""

import json
import subprocess
import sys

import pytest

from fixtures.synthetic import Scenario, simulate, write_nsight
from horus_rules.diagnose import totals
from horus_rules.errors import InputError
from horus_rules.graph.vocabulary import Direction
from horus_rules.ingest.readers import nsight
from tests.test_nsight import KERNELS, edit
from tests.traces import DECODE, GEMM, NORM, Trace, asking, graph_of


def ledger(trace, tmp_path):
    graph = graph_of(trace.write(tmp_path / "t.json"))
    return totals.devices(graph)[0].ledger_ns, " ".join(graph.notes.warnings)


def test_kinetos_kinds_of_overhead_are_told_apart(tmp_path):
    kinds = {"Driver Compiler": "compile", "Lazy Function Loading": "compile", "Command Buffer Full": None}
    kinds |= dict.fromkeys(("Resource", "Instrumentation", "Buffer Flush"), "profiler")
    trace = Trace()
    trace.kernel(GEMM, 1000, 100)
    for number, name in enumerate(kinds):
        trace.host("overhead", name, 1010 + 10 * number, 5)
    assert asking(trace.write(tmp_path / "t.json"))("[p.kind for p in pauses]") == [
        *filter(None, kinds.values())
    ]


def test_kernels_that_overlap_on_one_stream_count_once(tmp_path):
    trace = Trace()
    trace.kernel(GEMM, 1000, 10)
    trace.kernel(NORM, 1006, 2)
    trace.kernel(NORM, 1007, 8)
    time, warnings = ledger(trace, tmp_path)
    assert (
        time == {"gemm": 10_000, "norm": 5_000} and "2 kernels (67%) began before the one ahead" in warnings
    )


def test_collectives_under_any_name_and_copies_called_kernels(tmp_path):
    trace = Trace()
    for index, name in enumerate(
        ("ncclKernel_AllReduce", "ncclDevKernel_AllGather", "__amd_rocclr_copyBuffer")
    ):
        trace.kernel(name, 1000 + 10 * index, 10)
    time, _ = ledger(trace, tmp_path)
    assert time.pop("comm") == 20_000 and "other" not in time


def test_an_annotation_that_crosses_python_frames(tmp_path):
    trace = Trace()
    trace.host("python_function", "a.py(1): enter", 900, 20)
    trace.range("region", 910, 100)
    trace.host("python_function", "a.py(2): leave", 1005, 20)
    trace.kernel(GEMM, 1000, 5)
    graph = graph_of(trace.write(tmp_path / "t.json"))
    assert graph.text(graph["spans"].name[graph["kernels"].span[0]]) == "region"


def test_a_trace_of_graph_capture_that_sorts_first_is_skipped(tmp_path):
    capture, serving = Trace(), Trace()
    capture.kernel(GEMM, 10, 5)
    for start, name in enumerate(
        ("cudaStreamBeginCapture", *["cudaLaunchKernel"] * 9, "cudaStreamEndCapture")
    ):
        capture.call(name, 20 + 5 * start)
    serving.step(1000, DECODE)
    capture.write(tmp_path / "a-capture.json")
    serving.write(tmp_path / "b-serving.json")
    (tmp_path / "profiler_out_0.txt").write_text("Name  Self CPU %")
    (tmp_path / "meta.json").write_text(json.dumps({"user": "someone"}))
    graph = graph_of(tmp_path)
    assert len(graph["kernels"]) == 21
    assert "Skipped 1 file (graph capture, not serving): a-capture.json." in graph.notes.warnings


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    run = simulate(Scenario(decode_steps=8, layers=2))
    return write_nsight(run, tmp_path_factory.mktemp("export") / "t").read_bytes()


@pytest.fixture
def database(export, tmp_path):
    (tmp_path / "t.sqlite").write_bytes(export)
    return tmp_path / "t.sqlite"


def test_peer_copies_and_doubled_runtime_rows(database):
    before = totals.devices(graph_of(database))
    calls = "CUPTI_ACTIVITY_KIND_RUNTIME"
    edit(database, f"INSERT INTO {calls} SELECT * FROM {calls}")
    assert totals.devices(graph_of(database)) == before
    copies = graph_of(edit(database, "UPDATE CUPTI_ACTIVITY_KIND_MEMCPY SET copyKind = 10"))["copies"]
    assert set(copies.direction) == {Direction.PEER}


@pytest.mark.parametrize(("journal", "sign"), [("WAL", "-wal"), ("DELETE", "-journal"), ("OFF", "locked")])
def test_a_database_that_is_still_being_written(database, journal, sign):
    script = f"PRAGMA journal_mode = {journal}; BEGIN EXCLUSIVE; DELETE FROM {KERNELS} WHERE rowid > 9;"
    script += "COMMIT" * (journal == "WAL")
    # In another process, since closing a file drops all of this one's locks on it.
    code = "import sqlite3, sys; (db := sqlite3.connect(sys.argv[1])).executescript(sys.argv[2]); input('.')"
    command = [sys.executable, "-S", "-c", code, database, script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.read(1)
        try:
            with pytest.raises(InputError, match=f"still being written.*{sign}"):
                graph_of(database)
        finally:
            writer.communicate(b"\n")


def test_a_database_that_grows_while_it_is_read(database, monkeypatch):
    monkeypatch.setattr(nsight, "_read_metadata", lambda *_: edit(database, "CREATE TABLE more (rows)"))
    with pytest.raises(InputError, match="changed while it was read"):
        graph_of(database)
