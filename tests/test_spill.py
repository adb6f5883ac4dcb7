import gc
import os
import resource
import stat
import tempfile
from contextlib import contextmanager

import numpy as np
import pytest

import horus_rules
from fixtures.synthetic import Fault, Scenario, simulate, write_kineto, write_nsight
from horus_rules.cli import explore
from horus_rules.errors import HorusError
from horus_rules.graph import spill, store
from horus_rules.graph.table import Table, concat
from horus_rules.ingest.readers import chrome_json, nsight_database
from tests.traces import GEMM, Trace, graph_of

MANY = "SELECT hash(range) AS value FROM range(5000000)"  # 40 MB


@pytest.fixture
def squeeze(tmp_path, monkeypatch):
    """Once called, every column goes to a file, and DuckDB has 24 MiB."""

    def squeezed():
        (folder := tmp_path / "scratch").mkdir()
        monkeypatch.setattr(tempfile, "tempdir", str(folder))
        monkeypatch.setenv(spill.BUDGET_VARIABLE, "1B")
        monkeypatch.setattr(spill, "LEAST_BYTES", 1)
        monkeypatch.setattr(store, "_FEW_ROWS", 1)
        monkeypatch.setattr(store, "_LEAST_MEMORY", 24 * 2**20)
        monkeypatch.setattr(store, "_SPILLED_BYTES_A_ROW", 2**30)
        monkeypatch.setattr(store, "cores", lambda: 1)
        return folder

    monkeypatch.setenv("HORUS_CACHE_LIMIT", "0")
    return squeezed


@pytest.fixture
def path(tmp_path):
    trace = Trace()
    trace.kernel(GEMM, 1000, 5)
    return trace.write(tmp_path / "t.json")


@contextmanager
def full_disk():
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def is_in_file(column):
    return isinstance(column.base, memoryview) or (column.base is not None and is_in_file(column.base))


def contents(graph):
    return {
        (name, column): (values.dtype, values.tobytes())
        for name, table in graph.tables.items()
        for column, values in table.columns.items()
    }


@pytest.mark.parametrize(
    ("write", "fault"), [(write_nsight, Fault.HOST_SYNC), (write_kineto, Fault.GC_PAUSES)]
)
def test_a_tiny_budget_changes_no_column(tmp_path, monkeypatch, squeeze, write, fault):
    write(simulate(Scenario(fault=fault, ranks=2, decode_steps=8, layers=2)), run := tmp_path / "run")
    monkeypatch.setattr(chrome_json, "CHUNK_BYTES", 200_000)
    roomy = graph_of(run, window="auto")
    folder = squeeze()
    monkeypatch.setattr(nsight_database, "_SLICE_ROWS", 200)
    tight = graph_of(run, window="auto")
    assert all(map(is_in_file, tight["kernels"].columns.values())) and not is_in_file(roomy["kernels"].start)
    assert contents(tight) == contents(roomy)
    assert not [*folder.iterdir()]


def test_a_tiny_budget_changes_no_answer(tmp_path, squeeze):
    scenario = Scenario(fault=Fault.LAUNCH_BOUND, decode_steps=8, layers=2)
    run = write_nsight(simulate(scenario), tmp_path / "run.sqlite")
    roomy = horus_rules.check(run)
    squeeze()
    assert horus_rules.check(run) == roomy and roomy.top[0] == "launch_bound"


def test_the_budget_is_of_the_columns_that_are_alive(monkeypatch):
    gc.collect()
    monkeypatch.setenv(spill.BUDGET_VARIABLE, f"{spill._in_memory + 1_000_000}B")
    table = Table(first=np.arange(100_000), second=np.arange(100_000))
    assert [*map(is_in_file, table.columns.values())] == [False, True]
    assert concat([table, table[:2]]).second[-3:].tolist() == [99_999, 0, 1]
    del table
    assert not is_in_file(Table(third=np.arange(100_000)).third)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_that_drops_a_column_leaves_ours(squeeze):
    squeeze()
    table = Table(start=np.arange(10_000))
    if not (child := os.fork()):
        del table
        os._exit(0)
    os.waitpid(child, 0)
    assert table.start.sum() == 49_995_000


def test_sql_spills_to_a_private_folder_that_goes_with_the_store(path, squeeze):
    graph, folder = graph_of(path), squeeze()
    tables = store.Store(graph)
    tables.prepare([], {"many": MANY})
    (scratch,) = folder.iterdir()
    assert stat.S_IMODE(scratch.stat().st_mode) == 0o700 and [*scratch.iterdir()]
    assert tables.value("SELECT count(value) FROM many") == 5_000_000
    del tables
    assert not [*folder.iterdir()]


def test_explore_leaves_no_folder_when_it_abandons_a_query(path, squeeze, monkeypatch):
    graph, folder = graph_of(path), squeeze()
    tables, left = store.Store(graph), []
    tables.prepare([], {"many": MANY})
    monkeypatch.setattr(os, "_exit", lambda code: left.append([*folder.iterdir()]))
    explore._end_at_once(0)
    assert left == [[]]


def test_what_cannot_spill_is_given_the_memory(path, squeeze):
    squeeze()
    expression = "median(a * 1000 + b for a in range(0, 4000) for b in range(0, 1000))"
    assert horus_rules.query(path, expression=expression).value in (1_999_999.5, 2_000_000)


def test_a_full_disk_names_the_folder_and_what_to_do(path, squeeze, cli, monkeypatch):
    graph, folder = graph_of(path), squeeze()
    monkeypatch.setattr(spill, "_files", type(spill._files)())
    with full_disk(), pytest.raises(HorusError, match=r"File too large.*TMPDIR"):
        store.Store(graph).prepare([], {"many": MANY})
    with full_disk():
        result = cli("check", path)
    assert result.exit_code == 2 and str(folder) in result.stderr and "TMPDIR" in result.stderr


def test_a_budget_that_is_no_size_is_refused(path, squeeze, monkeypatch):
    squeeze()
    monkeypatch.setenv(spill.BUDGET_VARIABLE, "plenty")
    with pytest.raises(HorusError, match="HORUS_SPILL_ABOVE: `plenty` is not a size"):
        horus_rules.check(path)
