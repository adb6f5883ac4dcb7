"""Whatever happens to the cache, the graph that comes back is the one in the input."""

import json
import os
import subprocess
import sys
import tempfile
from random import Random

import pytest

from horus_rules import cache
from horus_rules.diagnose import pipeline
from horus_rules.ingest.inputs import Inputs, list_inputs
from tests.conftest import ROOT
from tests.traces import GEMM, Trace

# Each fills one entry again and again with a letter of its own, while the other evicts, clears and reads.
RIVAL = """
import sys
from horus_rules import cache
letter = sys.argv[1].encode()
print(flush=True), input()
for turn in range(150):
    cache.store("shared", lambda file: [(file.write(letter * 5000), file.flush()) for _ in range(4)])
    cache.store(f"{letter}{turn}", lambda file: file.write(bytes(15000)))
    found = cache.load("shared", lambda file: file.read())
    assert found in (None, b"a" * 20000, b"b" * 20000)
    if turn % 20 == 0:
        cache.clear()
"""


def contents(graph):
    columns = {
        (name, column): (values.dtype, values.tobytes())
        for name, table in graph.tables.items()
        for column, values in table.columns.items()
    }
    return columns, graph.texts, json.dumps(vars(graph.notes))


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    trace = Trace()
    for index in range(900):  # enough that a column is not read in one piece
        trace.gpu("kernel", GEMM, 1000 + 10 * index, 5, index)
    trace.write(tmp_path / "t.json")

    def read():
        with pipeline.loading(Inputs(list_inputs([tmp_path / "t.json"])), lambda *_: None) as graph:
            return contents(graph)

    return read


def test_a_damaged_entry(read):
    expected, random = read(), Random(1)
    ((entry, _),) = cache.entries()
    whole = entry.read_bytes()
    assert b"[900]" in whole
    damaged = [
        b"",
        whole[: len(whole) // 2],
        whole + b"\0",
        whole.replace(b"[900]", b"[100]", 1),
        whole.replace(b"[900]", b"[900000000000000]", 1),  # more than any memory
        whole.replace(b'"<i8"', b'"|O8"', 1),  # numbers as pointers
        *(
            whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
            for at in random.sample(range(len(whole)), 4)
        ),
    ]
    for content in damaged:
        entry.write_bytes(content)
        assert read() == expected


def test_an_entry_of_another_release_is_not_read(read, monkeypatch):
    expected = read()
    monkeypatch.setattr(cache, "_build", lambda: "another release")
    monkeypatch.setattr(pipeline.Graph, "read", lambda file: pytest.fail("it was read"))
    assert read() == expected and len(cache.entries()) == 2


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")  # noqa: PTH110
def test_a_full_disk(read, monkeypatch):
    expected, make = read(), tempfile.mkstemp
    cache.clear()

    def with_no_room(**where):
        descriptor, name = make(**where)
        os.close(descriptor)
        return os.open("/dev/full", os.O_WRONLY), name

    monkeypatch.setattr(tempfile, "mkstemp", with_no_room)
    assert read() == read() == expected and cache.entries() == []


def test_a_folder_where_the_entry_should_be(read):
    expected = read()
    ((entry, _),) = cache.entries()
    entry.unlink()
    entry.mkdir()
    assert read() == read() == expected and cache.entries() == []


def test_two_processes_at_once(tmp_path):
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "HORUS_CACHE_LIMIT": "60KB"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": environment, "cwd": ROOT}
    with (
        subprocess.Popen([sys.executable, "-c", RIVAL, "a"], **pipes) as one,
        subprocess.Popen([sys.executable, "-c", RIVAL, "b"], **pipes) as other,
    ):
        for rival in (one, other):
            rival.stdout.readline()
        for rival in (one, other):
            os.write(rival.stdin.fileno(), b"\n")
    assert (one.returncode, other.returncode) == (0, 0)
    assert sum(entry.stat().st_size for entry in (tmp_path / "horus-rules").iterdir()) <= 60_000


def test_the_command_shows_and_clears_it(read, cli):
    assert "0 entries, 0 B of 4 GiB" in cli("cache").stdout
    read()
    (history := cache.folder() / "query.history").write_text("count(kernels)")
    shown = json.loads(cli("cache", "--format", "json").stdout)
    assert (shown["folder"], shown["entries"]) == (str(cache.folder()), 1)
    assert json.loads(cli("cache", "--clear", "--format", "json").stdout)["freed_bytes"] == shown["bytes"] > 0
    assert list(cache.folder().iterdir()) == [history]


def test_the_limit_is_the_users(read, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HORUS_CACHE_LIMIT", "0")
    read()
    assert not cache.folder().exists()
    monkeypatch.setenv("HORUS_CACHE_LIMIT", "lots")
    for result in (cli("cache"), cli("check", tmp_path / "t.json")):
        assert result.exit_code == 2 and "HORUS_CACHE_LIMIT: `lots` is not a size" in result.stderr
