import gzip
import sqlite3
import tempfile
from contextlib import closing

import pytest

from fixtures.synthetic import Scenario, simulate, write_nsight
from horus_rules.diagnose import totals
from horus_rules.errors import InputError
from horus_rules.ingest.readers import nsight_database
from tests.traces import asking, graph_of

KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"


@pytest.fixture(scope="module")
def run():
    return simulate(Scenario(ranks=2, decode_steps=8, layers=2))


@pytest.fixture
def database(run, tmp_path):
    return write_nsight(run, tmp_path / "a trace?#%é.sqlite")


def edit(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def test_slices_and_gzip_change_nothing(database, tmp_path, monkeypatch):
    whole = totals.devices(graph_of(database))
    (packed := tmp_path / "packed").write_bytes(gzip.compress(database.read_bytes()))
    monkeypatch.setattr(nsight_database, "_SLICE_ROWS", 37)
    assert totals.devices(graph_of(packed)) == whole


def test_only_a_packed_database_needs_a_temporary_folder(database, tmp_path, monkeypatch):
    (packed := tmp_path / "packed").write_bytes(gzip.compress(database.read_bytes(), 1))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert len(graph_of(database)["devices"]) == 2
    with pytest.raises(InputError, match=r"packed: cannot be unpacked .* TMPDIR"):
        graph_of(packed)


def test_ranks_that_each_call_their_gpu_zero(database):
    before = totals.devices(graph_of(database))
    edit(
        database,
        f"""DROP TABLE IF EXISTS TARGET_INFO_CUDA_DEVICE;
        CREATE TABLE TARGET_INFO_CUDA_DEVICE AS
          SELECT DISTINCT deviceId AS gpuId, 0 AS cudaId, globalPid >> 24 & 0xFFFFFF AS pid FROM {KERNELS};
        UPDATE {KERNELS} SET deviceId = 0; UPDATE CUPTI_ACTIVITY_KIND_MEMCPY SET deviceId = 0;""",
    )
    assert totals.devices(graph_of(database)) == before


def test_the_largest_grid_survives_packing(database):
    edit(database, f"UPDATE {KERNELS} SET gridX = 2147483647, gridY = 65535, gridZ = 65535, blockY = 3")
    kernel = asking(database)("longest(kernels)")
    assert [kernel[size] for size in ("grid_x", "grid_y", "grid_z", "block_y")] == [
        2**31 - 1,
        65535,
        65535,
        3,
    ]


def test_odd_ranges_are_counted_and_bad_text_is_kept(database):
    edit(
        database,
        """UPDATE NVTX_EVENTS SET end = NULL WHERE rowid = 1;
        UPDATE NVTX_EVENTS SET text = CAST(x'41ff' AS TEXT), textId = NULL WHERE rowid = 2""",
    )
    graph = graph_of(database)
    assert "1 NVTX range with no end skipped." in graph.notes.warnings
    assert "A\ufffd" in graph.texts


def test_absent_tables(database, run):
    edit(database, "DROP TABLE CUPTI_ACTIVITY_KIND_RUNTIME; DROP TABLE TARGET_INFO_GPU")
    devices = totals.devices(graph_of(database))
    assert [(device.name, device.steps.decode) for device in devices] == [(None, run.steps["decode"])] * 2
    assert "idle.launch" not in devices[0].ledger_ns


def test_an_empty_capture_is_explained_by_a_warning_and_not_by_a_verbose_note(tmp_path):
    script = """
        CREATE TABLE StringIds (id, value);
        CREATE TABLE DIAGNOSTIC_EVENT (severity, text);
        INSERT INTO DIAGNOSTIC_EVENT VALUES (2, 'No CUDA events collected.'), (4, 'CUDA injection is ready.');
    """
    warnings = graph_of(edit(tmp_path / "empty.sqlite", script)).notes.warnings
    assert 'Nsight said: "No CUDA events collected."' in " ".join(warnings)
