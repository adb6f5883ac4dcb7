import gzip
import sqlite3
from contextlib import closing

import msgspec
import pytest

from horus_rules.errors import InputError
from horus_rules.ingest.records.capture import FORMATS
from horus_rules.ingest.records.capture_files import Gil, Period
from horus_rules.lab.capture.gil import holders
from horus_rules.lab.capture.scrub import copy_masked
from horus_rules.masking import Masker
from horus_rules.units import SECOND


def read(path):
    (reader,) = (each for each in FORMATS if each.recognises(path.read_text()))
    return reader.read(path)[0]


@pytest.mark.parametrize("name", ["capture", "flags", "metrics", "nvml", "gil"])
@pytest.mark.parametrize(("rest", "said"), [('"version": 2}', "Upgrade"), ('"version": 1, "sta', "damaged")])
def test_a_newer_or_damaged_file_is_refused(tmp_path, name, rest, said):
    (tmp_path / "file").write_text(f'{{"format": "horus-{name}", {rest}')
    with pytest.raises(InputError, match=said):
        read(tmp_path / "file")


def test_a_single_scrape_is_not_taken_for_the_load(tmp_path):
    dump = '{"time": 1, "text": "vllm:generation_tokens_total{model_name=\\"m\\"} 9\\n"}'
    (tmp_path / "file").write_text(f'{{"format": "horus-metrics", "version": 1}}\n{dump}\n{dump[:20]}')
    facts = read(tmp_path / "file")
    assert (facts.figures, facts.warnings) == ([], ["Damaged lines were skipped: 1 of 2."])


def test_gil_waits_are_bounded_by_what_other_threads_hold(tmp_path):
    (tmp_path / "stacks").write_text(
        'process 1:"serve --api-key k";process 2:"core";thread (2): MainThread;step (core.py:1) 60\n'
        'process 1:"serve --api-key k";process 2:"core";thread (7): output;send (core.py:2) 15\n'
        'process 1:"serve --api-key k";process 2:"core";thread (0x7F): input;poll (core.py:3) 5\n'
    )
    gil = Gil(period=Period(0, 2 * SECOND), rate=100, holders=holders(tmp_path / "stacks", {2: "core"}))
    (tmp_path / "gil.json").write_bytes(msgspec.json.encode(gil))
    assert {(f.name, f.label): f.value for f in read(tmp_path / "gil.json").figures} == {
        ("gil_held", "core (2)"): 0.4,
        ("gil_wait_bound", "core (2)"): 0.1,
    }


def test_gil_samples_survive_an_argument_of_several_lines(tmp_path):
    parent = 'process 1:"serve --config {\n"a": 1\n}"'
    (tmp_path / "stacks").write_text(
        f"{parent};thread (1): MainThread;serve (api.py:1) 7\n"
        f'{parent};process 2:"core";thread (2): MainThread;step (core.py:1) 6\n'
    )
    assert [(each.pid, each.samples) for each in holders(tmp_path / "stacks", {})] == [(1, 7), (2, 6)]


def test_gil_samples_with_no_frame_are_their_own_threads(tmp_path):
    (tmp_path / "stacks").write_text(
        'process 1:"serve";process 2:"core";thread (2) 3\n'
        'process 1:"serve";thread (8): output 4\n'
        'process 1:"serve";thread (1): MainThread;serve (api.py:1) 7\n'
    )
    found = [(each.pid, each.thread, each.samples) for each in holders(tmp_path / "stacks", {})]
    assert found == [(1, "MainThread", 7), (1, "output", 4), (2, "2", 3)]


@pytest.mark.parametrize(("pack", "unpack"), [(bytes, bytes), (gzip.compress, gzip.decompress)])
def test_an_nsight_export_loses_its_environment_and_keeps_its_names(tmp_path, pack, unpack):
    with closing(sqlite3.connect(tmp_path / "raw.sqlite")) as database:
        database.executescript("""
            CREATE TABLE StringIds (id, value);
            CREATE TABLE ProcessStreams (contentId);
            CREATE TABLE TARGET_INFO_SYSTEM_ENV (name, value);
            CREATE TABLE META_DATA_CAPTURE (name, value);
            INSERT INTO ProcessStreams VALUES (3);
            INSERT INTO TARGET_INFO_SYSTEM_ENV VALUES ('DeviceEnvironment', 'HOME=/;ODD=hunter2');
            INSERT INTO META_DATA_CAPTURE VALUES ('PROCESS_0:ARGUMENT_10', 'hunter2'),
                ('PROCESS_0:ARGUMENT_9', '--api-key'), ('PROCESS_0:ENVIRONMENT_VARIABLE', 'ODD="hunter2"');
        """)
        strings = ["gemm<key=1>", "HOME=/\0ODD=hunter2\0", "the log said hunter2"]
        database.executemany("INSERT INTO StringIds VALUES (?, ?)", enumerate(strings, start=1))
        database.commit()

    (tmp_path / "fetched").write_bytes(raw := pack((tmp_path / "raw.sqlite").read_bytes()))

    copy_masked(tmp_path / "fetched", tmp_path / "clean", Masker())

    clean = unpack((tmp_path / "clean").read_bytes())
    assert b"hunter2" not in clean and b"gemm<key=1>" in clean
    assert (tmp_path / "fetched").read_bytes() == raw


def test_a_trace_that_was_cut_short_is_not_stored_as_whole(tmp_path):
    (tmp_path / "raw.gz").write_bytes(gzip.compress(bytes(range(256)) * 9)[:-20])
    with pytest.raises(InputError, match="cut short"):
        copy_masked(tmp_path / "raw.gz", tmp_path / "copy.gz", Masker())
    assert not (tmp_path / "copy.gz").exists()
