import json

import pytest

import horus_rules
from tests.traces import ALL_REDUCE, GEMM, Trace, answer_of, asking, findings, graph_of


def rank(number, arrives, clock=0, period=1000, **header):
    """Twenty collectives that end 500 us into each period, entered at `arrives(i)`."""
    trace = Trace(pid=100 + number, device=number, **header)
    for index in range(20):
        start = 1000 + clock + index * period
        trace.kernel(GEMM, start, arrives(index), launched=clock)
        trace.kernel(ALL_REDUCE, start + arrives(index), 500 - arrives(index), launched=clock)
    return trace


@pytest.mark.parametrize("clock", [0, 7_300])
def test_a_collective_costs_its_shortest_rank_whatever_the_clocks(tmp_path, clock):
    rank(0, lambda _: 100).write(tmp_path / "a.json")
    other = rank(1, lambda _: 480, clock)
    for event in other.events if clock else ():  # on another machine, where it is GPU 0 too
        event["args"]["device"] = 0
    other.write(tmp_path / "b.json")
    ask = asking(tmp_path)
    assert ask("distinct(k.transfer for k in kernels)") == [20_000]
    assert ask("[sum(k.wait for k in d.kernels) for d in devices]") == [20 * 380_000, 0]
    assert ask("distinct(k.device.rank for k in kernels if k.late)") == [1]


def test_replicas_that_never_meet_are_not_peers(tmp_path):
    rank(0, lambda _: 100).write(tmp_path / "a.json")
    rank(1, lambda _: 480, period=1070).write(tmp_path / "b.json")
    assert answer_of(horus_rules.check(tmp_path), "rank_skew") == "needs"


def test_each_group_on_one_machine_is_judged_by_itself(tmp_path):
    for number, (arrives, offset) in enumerate([(100, 0), (480, 0), (480, 300), (400, 300)]):
        rank(number, lambda _, arrives=arrives: arrives, clock=offset).write(tmp_path / f"{number}.json")
    assert asking(tmp_path)("max(count(k.peers) for k in kernels)") == 1
    assert {rule: found.ranks for rule, found in findings(horus_rules.check(tmp_path)).items()} == {
        "rank_skew": [1, 2]
    }


def test_ranks_that_take_turns_have_no_straggler(tmp_path):
    for number in range(2):
        rank(number, lambda index, n=number: 480 if index % 2 == n else 100).write(
            tmp_path / f"{number}.json"
        )
    assert list(findings(horus_rules.check(tmp_path))) == ["rank_jitter"]


def test_ranks_merged_under_plain_process_ids(tmp_path):
    events = [event for number in (1, 0) for event in rank(number, lambda _: 100).events]
    (tmp_path / "t.json").write_text(json.dumps({"traceEvents": events}))
    ask = asking(tmp_path / "t.json")
    assert ask("[d.host.pid - d.rank for d in devices]") == [100, 100]


def test_file_names_tell_ranks_apart_when_headers_do_not(tmp_path):
    for number in (2, 10):
        trace = rank(0, lambda _, n=number: 100 + n, distributedInfo={"rank": 0})
        trace.write(tmp_path / f"model-tp16-rank{number}.json")
    assert graph_of(tmp_path)["devices"].rank.tolist() == [2, 10]


def test_a_folder_may_hold_strays_and_a_merge_of_its_ranks(tmp_path):
    traces = [rank(number, lambda _: 100) for number in range(2)]
    for number, trace in enumerate(traces):
        trace.write(tmp_path / f"{number}.json")
    (tmp_path / "merged.json").write_text(json.dumps({"traceEvents": traces[0].events + traces[1].events}))
    (tmp_path / "notes.txt").write_text("ran on Tuesday")
    graph = graph_of(tmp_path)
    assert len(graph["devices"]) == 2
    assert [warning.split(":")[0] for warning in graph.notes.warnings if "Skipped" in warning] == [
        "Skipped 1 file (not a kind that is read)",
        "Skipped 2 files (the same recording as another input)",
    ]
