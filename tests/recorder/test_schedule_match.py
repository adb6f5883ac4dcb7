from random import Random

import numpy as np
import pytest

from fixtures.synthetic import Fault, Scenario, simulate, write_kineto, write_nsight, write_recording
from horus_rules.graph.table import Table
from horus_rules.ingest.derive.assemble import assemble
from horus_rules.ingest.readers.kineto import read_kineto
from horus_rules.ingest.readers.nsight import read_nsight
from horus_rules.ingest.readers.recording import read_recording
from horus_rules.ingest.schedule_match import match_steps

MS = 1_000_000
EPOCH = 1_700_000_000 * 10**9
WINDOW = np.arange(100, 200)


def served(loop, seed=0, steady=False, steps=300):
    """A recording, and a trace of all of it. In `backlog` the worker is a whole step behind the scheduler."""
    random = Random(seed)
    running = np.array([8 if steady else 8 + (step // 23 * 7 + seed) % 5 for step in range(steps)])
    edges = EPOCH + np.cumsum([round(random.gauss(5, 0.2) * MS) for _ in range(steps + 2)])
    jitter = np.array([random.randrange(20_000) for _ in range(steps)])
    start, end = edges[:-2], (edges[1:-1] if loop == "serial" else edges[2:]) - 50_000
    began = (edges[1:-1] - 200_000 if loop == "backlog" else start + 200_000) + jitter
    shape = {"running": running, "tokens": running}
    return Table(start=start, end=end, **shape), Table(host_start=began, **shape)


def unnamed(traced):
    return Table(host_start=traced.host_start, running=traced.running * 0 - 1, tokens=traced.tokens * 0 - 1)


loops = pytest.mark.parametrize("loop", ["serial", "overlap", "backlog"])


@loops
@pytest.mark.parametrize("skew_ms", [0, -7, 12, 30])
def test_changing_batches_match_whatever_the_skew(loop, skew_ms):
    recorded, traced = served(loop)
    traced.host_start += skew_ms * MS
    assert match_steps(recorded, traced[WINDOW]).tolist() == WINDOW.tolist()


@pytest.mark.parametrize("skew_ms", [0, -7, 12])
def test_equal_batches_match_by_their_rhythm_without_overlap(skew_ms):
    recorded, traced = served("serial", steady=True)
    traced.host_start += skew_ms * MS
    assert match_steps(recorded, unnamed(traced[WINDOW])).tolist() == WINDOW.tolist()


@pytest.mark.parametrize("loop", ["overlap", "backlog"])
def test_equal_batches_under_overlap_need_one_clock(loop):
    recorded, traced = served(loop, steady=True)
    assert (match_steps(recorded, traced[WINDOW]) == -1).all()
    assert match_steps(recorded, traced[WINDOW], same_clock=True).tolist() == WINDOW.tolist()


@loops
@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("same_clock", [True, False])
def test_a_trace_with_holes_is_never_matched_wrongly(loop, named, same_clock):
    matched = []
    for seed in range(20):
        recorded, traced = served(loop, seed, steady=seed % 4 == 0)
        hole = Random(seed).randrange(100)
        truth = np.delete(WINDOW, slice(hole, hole + 1 + seed % 3))
        traced.host_start += 0 if same_clock else (seed - 10) * MS
        rows = match_steps(recorded, (traced if named else unnamed(traced))[truth], same_clock=same_clock)
        assert ((rows == truth) | (rows == -1)).all(), seed
        matched.append((rows == truth).mean())
    if named or same_clock:
        assert np.mean(matched) > 0.5


@loops
def test_another_schedulers_recording_matches_nothing(loop):
    recorded, _ = served(loop, seed=1)
    assert (match_steps(recorded, served(loop, seed=2)[1][WINDOW]) == -1).all()


def test_steps_beyond_the_recording_and_filler_steps_match_nothing():
    recorded, traced = served("overlap")
    traced = traced[np.insert(WINDOW, 10, 109)]
    traced.running[10] = 0
    expected = [*range(100, 110), -1, *range(110, 170), *[-1] * 30]
    assert match_steps(recorded[:170], traced).tolist() == expected
    assert (match_steps(recorded[:0], traced) == -1).all()
    assert len(match_steps(recorded, traced[:0])) == 0


@pytest.mark.parametrize(
    ("nsight", "options"),
    [
        (False, {"ranks": 2, "idle_server": True}),
        (True, {"engine": "sglang", "fault": Fault.GC_PAUSES, "setup": True}),
        (True, {"annotated": False}),
        (False, {"annotated": False, "engine": "sglang", "fault": Fault.SLOW_SCHEDULER}),
    ],
)
def test_a_synthetic_gpu_trace_joins_its_recording(nsight, options, tmp_path):
    run = simulate(Scenario(**options))
    if nsight:
        traces = [read_nsight(write_nsight(run, tmp_path / "t.sqlite", dated=True), "nsys", lambda _: None)]
    else:
        traces = [read_kineto(path, lambda _: None) for path in write_kineto(run, tmp_path)]
    recording = read_recording(write_recording(run, tmp_path / "recorder")[0])
    matches = [match_steps(recording.steps, assemble(trace)["steps"], same_clock=True) for trace in traces]
    assert [rows.tolist() for rows in matches] == [list(range(len(run.schedule)))] * run.scenario.ranks
