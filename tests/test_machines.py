"""What is unique on one machine need not be on two."""

import json
import shutil
import sqlite3
from contextlib import closing
from functools import cache

import pytest

import horus_rules
from fixtures.synthetic import Fault, Scenario, simulate, write_kineto, write_nsight, write_recording
from fixtures.synthetic.server_log import ServerLog
from horus_rules.ingest.server import schedule
from tests.traces import NO_RULES, asking

COLLECTIONS = 'count(p for p in pauses if p.kind == "gc")'


@cache
def collecting():
    return simulate(Scenario(fault=Fault.GC_PAUSES, layers=2))


def write_trace(folder, **header):
    """It shows no collection by itself."""
    (path,) = write_kineto(collecting(), folder)
    path.write_text(json.dumps(header | json.loads(path.read_text().replace("Python GC", "other"))))


def write_process(path, host, pauses, later=0):
    """A recording with the trace's process id, and the first of the run's pauses."""
    (whole,) = write_recording(collecting(), path.parent / ".whole")
    header, *records = map(json.loads, whole.read_text().splitlines())
    own = [[kind, *(t + later for t in rest[:2]), 2] for kind, *rest in records if kind == "pause"][:pauses]
    path.write_text("".join(f"{json.dumps(line)}\n" for line in [header | {"host": host}, *own]))


def test_the_host_name_says_whose_collections_a_trace_has(tmp_path):
    write_trace(tmp_path, host_name="one.example")
    write_process(tmp_path / "two.jsonl", "two", 2)
    assert asking(tmp_path)(COLLECTIONS) == 0
    write_process(tmp_path / "one.jsonl", "one", 1)
    assert asking(tmp_path)(COLLECTIONS) == 1


def test_nsight_gives_its_host_name_too(tmp_path):
    write_nsight(collecting(), tmp_path / "t.sqlite", dated=True)
    with closing(sqlite3.connect(tmp_path / "t.sqlite")) as database:
        database.executescript(
            "CREATE TABLE IF NOT EXISTS TARGET_INFO_SYSTEM_ENV (name, value);"
            "INSERT INTO TARGET_INFO_SYSTEM_ENV (name, value) VALUES ('Hostname', 'one')"
        )
    own = asking(tmp_path)(COLLECTIONS)
    write_process(tmp_path / "one.jsonl", "one", 1)
    write_process(tmp_path / "two.jsonl", "two", 2)
    assert asking(tmp_path)(COLLECTIONS) == own + 1


def test_with_no_host_name_the_nearest_recording_counts_or_none(tmp_path):
    write_trace(tmp_path / "one")
    write_process(tmp_path / "one/r.jsonl", "one", 1)
    write_process(tmp_path / "two/r.jsonl", "two", 2)
    assert asking(tmp_path)(COLLECTIONS) == 1
    shutil.move(tmp_path / "two/r.jsonl", tmp_path / "one/other.jsonl")
    assert asking(tmp_path)(COLLECTIONS) == 0
    warnings = horus_rules.check(tmp_path, settings=NO_RULES).warnings
    assert any("2 recordings have the process id" in each for each in warnings)


def test_an_earlier_start_with_the_same_id_is_no_rival(tmp_path):
    write_trace(tmp_path)
    write_process(tmp_path / "now.jsonl", "one", 2)
    write_process(tmp_path / "before.jsonl", "one", 2, later=-(10**12))
    assert asking(tmp_path)(COLLECTIONS) == 2


def test_a_copy_of_a_recording_counts_once(tmp_path):
    write_trace(tmp_path)
    (path,) = write_recording(collecting(), tmp_path)
    counts = f"count(batches) + {COLLECTIONS}"
    once = asking(tmp_path)(counts)
    shutil.copy(path, tmp_path / "copy.jsonl")
    assert asking(tmp_path)(counts) == once


def test_an_id_that_two_machines_have_does_not_put_a_worker_on_the_schedulers_clock(tmp_path, monkeypatch):
    def match(*tables, same_clock):
        claims.append(same_clock)
        return original(*tables, same_clock=same_clock)

    claims, original = [], schedule.match_steps
    monkeypatch.setattr(schedule, "match_steps", match)
    write_trace(tmp_path)
    write_recording(collecting(), tmp_path)
    asking(tmp_path)("count(steps)")
    write_process(tmp_path / "a.jsonl", "two", 0)
    asking(tmp_path)("count(steps)")
    assert claims == [True, False]


@pytest.mark.parametrize(("second", "gpus"), [("one:5000", 16), ("other:5000", 32)])
def test_the_logs_of_one_servers_nodes_count_its_gpus_once(tmp_path, second, gpus):
    for node, meeting in enumerate(("one:5000", second)):
        flags = {"tp_size": 16, "nnodes": 2, "node_rank": node, "dist_init_addr": meeting}
        ServerLog(Scenario(engine="sglang"), **flags).write(tmp_path / f"node-{node}.log")
    assert horus_rules.check(tmp_path, settings=NO_RULES).run.gpus == gpus
