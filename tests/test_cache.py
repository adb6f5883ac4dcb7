import os
from unittest.mock import Mock

import pytest

import horus_rules
from horus_rules import cache, packs
from horus_rules.diagnose import pipeline
from tests.rule_files import rule, write
from tests.traces import GEMM, Trace


@pytest.fixture
def path(tmp_path, monkeypatch):
    pipeline.load_program([])  # so that the rules are in memory, and not among the entries
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    trace = Trace()
    trace.kernel(GEMM, 1000, 5)
    return trace.write(tmp_path / "t.json")


def test_a_second_run_does_not_read_the_trace(path, monkeypatch):
    first = horus_rules.check(path)
    monkeypatch.setattr(pipeline, "load", None)
    assert horus_rules.check(path) == first
    assert horus_rules.check(path, window="0:2us").devices[0].ledger_ns == {"gemm": 2000}


@pytest.mark.parametrize("output", ["json", "html"])
def test_a_check_does_each_slow_thing_once(path, cli, monkeypatch, output):
    write(
        path.parent, helpers="def some(n: Count) = n > 0", mine="from .helpers import some\n" + rule("mine")
    )
    slow = [(packs, "entry_points"), (pipeline, "compile_program"), (pipeline, "loading")]
    for module, name in slow:
        monkeypatch.setattr(module, name, Mock(wraps=getattr(module, name)))
    arguments = ["--rules", path.parent / "mine.horus", "--select", "pack:built-in", "--format", output]
    assert cli("check", path, *arguments).exit_code == 0
    assert [getattr(module, name).call_count for module, name in slow] == [1, 1, 1]


def test_an_edit_that_keeps_size_and_time_is_noticed(path):
    before = path.stat()
    assert horus_rules.query(path, expression="covered(kernels)").value == 5000
    path.write_text(path.read_text().replace('"dur": 5', '"dur": 7'))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert horus_rules.query(path, expression="covered(kernels)").value == 7000


def test_damage_changes_no_answer(path):
    first = horus_rules.check(path)
    entries = list(cache.folder().iterdir())
    assert len(entries) == 2
    for entry in entries:
        entry.write_bytes(
            entry.read_bytes().replace(b"5000", b"9000").replace((5000).to_bytes(8, "little"), bytes(8))
        )
    assert horus_rules.check(path) == first


def test_an_unwritable_cache_is_no_error(path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(path))
    assert horus_rules.query(path, expression="count(kernels)").value == 1


def test_the_least_recently_used_entry_goes_first(path, monkeypatch):
    monkeypatch.setenv("HORUS_CACHE_LIMIT", "25B")
    for age, name in enumerate(("read again", "left alone")):
        cache.store(name, lambda file: file.write(bytes(10)))
        os.utime(cache.folder() / name, (age, age))
    cache.load("read again", lambda file: file.read())
    cache.store("new", lambda file: file.write(bytes(10)))
    cache.store("too large, so it displaces nothing", lambda file: file.write(bytes(26)))
    assert {entry.name for entry in cache.folder().iterdir()} == {"read again", "new"}
