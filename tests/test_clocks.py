from dataclasses import replace
from functools import cache

import pytest

import horus_rules
from fixtures.synthetic import Fault, Scenario, simulate, write_recording
from fixtures.synthetic.machines import Machine, write_on_machines
from horus_rules.ingest.collectives import match_collectives
from horus_rules.settings import Settings
from horus_rules.units import MS, SECOND
from tests.test_ranks import rank
from tests.traces import findings, graph_of

SMALL = Scenario(ranks=2, layers=2, decode_steps=12)


@cache
def late_rank():
    return simulate(replace(SMALL, fault=Fault.LATE_RANK))


def spread(folder, run=None, **second):
    write_on_machines(run or late_rank(), [Machine(folder), Machine(folder, **second)])
    return folder


def waits(graph, device):
    kernels = graph["kernels"]
    return kernels.wait[(kernels.device == device) & (kernels.collective >= 0)].tolist()


@pytest.mark.parametrize("ahead", [3 * MS, -3600 * SECOND])
def test_a_clock_that_is_off_changes_no_figure(tmp_path, ahead):
    options = {"window": "5ms:30ms", "settings": Settings(select=["rank_skew"])}
    true = horus_rules.check(spread(tmp_path), **options)
    skewed = horus_rules.check(spread(tmp_path, ahead_ns=ahead), **options)
    assert findings(true)["rank_skew"].ranks == [late_rank().late_rank]
    assert skewed.model_dump(exclude={"warnings"}) == true.model_dump(exclude={"warnings"})
    (said,) = set(skewed.warnings) - set(true.warnings)
    assert f"clocks differ by up to {'3 ms' if ahead > 0 else '3,600 s'}" in said.replace(".00", "")


@pytest.mark.parametrize("ahead", [0, 7 * MS, -90 * SECOND])
def test_a_profiler_that_began_later_is_lined_up_at_the_right_step(tmp_path, ahead):
    true = waits(graph_of(spread(tmp_path)), 1)
    found = waits(graph_of(spread(tmp_path, ahead_ns=ahead, begins_ns=late_rank().serving_ns // 2)), 1)
    assert 16 < len(found) < len(true)
    assert found == true[-len(found) :]


@pytest.mark.parametrize(("drift", "peers"), [(150e-6, True), (-150e-6, True), (2000e-6, False)])
def test_clocks_may_drift_as_far_as_quartz_does(tmp_path, drift, peers):
    rank(0, lambda _: 100, period=400_000).write(tmp_path / "a.json")
    other = rank(1, lambda _: 480, clock=5000, period=400_000 * (1 + drift))
    for event in other.events:
        event["args"]["device"] = 0
    other.write(tmp_path / "b.json")
    assert waits(graph_of(tmp_path), 0) == [380_000] * 20 * peers


def test_replicas_on_two_machines_are_neither_peers_nor_moved(tmp_path):
    spread(tmp_path / "one")
    spread(tmp_path / "two", simulate(replace(SMALL, seed=2)), ahead_ns=SECOND)
    graph = graph_of(tmp_path / "one/rank-0.pt.trace.json", tmp_path / "two/rank-1.pt.trace.json")
    assert waits(graph, 0) == []
    assert graph["devices"].first[1] > 0.9 * SECOND


def test_a_trace_that_was_moved_still_joins_the_recorder_on_its_machine(tmp_path):
    """Here the scheduler is on the second machine, so the first one's trace is an hour off it."""
    write_on_machines(late_rank(), [Machine(tmp_path, ahead_ns=3600 * SECOND), Machine(tmp_path)])
    write_recording(late_rank(), tmp_path)
    steps = graph_of(tmp_path)["steps"]
    assert steps.batch[steps.device == 1].tolist() == list(range(len(late_rank().schedule)))


def test_real_ranks_find_their_own_peers_despite_offset_drift_and_a_late_start(corpus):
    kernels = graph_of(corpus / "kineto/sglang-dsr1-h200-tp8-eager-merged-8ranks.json.gz")["kernels"]
    kept = kernels[(kernels.collective >= 0) & ((kernels.device < 4) | (kernels.end > 30 * MS))]
    true, far = kept.collective.copy(), kept.device >= 4
    kept.end = kept.end + far * (17 * SECOND + kept.end // 10_000)
    kept.start = kept.end - kept.duration
    match_collectives(kept, several_clocks=True)
    across = far & (kept.collective >= 0) & ~far[kept.collective]
    assert across.sum() > 0.98 * far.sum()
    assert (true[kept.collective[across]] == true[across]).all()
