"""The timeline's data, against naive computations on seeded traces."""

import json
from collections import Counter, defaultdict
from random import Random

import numpy as np
import pytest

from fixtures.synthetic import (
    Fault,
    Scenario,
    simulate,
    write_kineto,
    write_log,
    write_nsight,
    write_recording,
)
from horus_rules import HorusError
from horus_rules.diagnose.timeline import Timeline, perfetto
from horus_rules.diagnose.timeline.chart import paths
from horus_rules.diagnose.timeline.kinds import KINDS
from horus_rules.diagnose.timeline.level import Level
from horus_rules.graph.ledger import buckets
from horus_rules.graph.vocabulary import FAMILIES, Cause, SpanKind, words
from tests.traces import ALL_REDUCE, ATTENTION, GEMM, NORM, Trace, graph_of

LENGTH = 3000  # nanoseconds, each of which the naive computations visit


def tangled(folder, seed):
    """Kernels, collectives and copies that overlap, within streams too, and spans that do not all nest."""
    random, trace = Random(seed), Trace()
    for _ in range(150):
        start, length = 1 + random.randrange(LENGTH) / 1000, random.choice((0, 2, 5, 9, 14, 90)) / 1000
        name = random.choice((GEMM, NORM, ATTENTION, ALL_REDUCE, "Memcpy DtoD"))
        category = "gpu_memcpy" if name.startswith("Memcpy") else "kernel"
        trace.gpu(
            category,
            name,
            start,
            length,
            trace.call("cudaLaunchKernel", start - 0.05, 0.004),
            random.choice((7, 8)),
        )
        trace.host("cpu_op", "aten::mm", 1 + random.randrange(LENGTH) / 1000, length * 2)
    return graph_of(trace.write(folder / f"{seed}.json"))


def painted(graph):
    """The bucket of each nanosecond: what comes later here paints over what came before."""
    kernels, copies, gaps, found = graph["kernels"], graph["copies"], graph["gaps"], {}
    named = [FAMILIES[family] for family in kernels.family]
    on_gpu = list(zip(kernels.start, kernels.end, named, strict=True))
    for events in (
        zip(gaps.start, gaps.end, (f"idle.{words(Cause)[cause]}" for cause in gaps.cause), strict=True),
        ((start, end, "copy") for start, end in zip(copies.start, copies.end, strict=True)),
        (event for event in on_gpu if event[2] == "comm"),
        (event for event in on_gpu if event[2] != "comm"),
    ):
        for start, end, bucket in reversed(list(events)):
            found |= dict.fromkeys(range(start, end), bucket)
    return found


def times_of(lane, edges):
    kinds = [KINDS[kind] for kind in lane.track.kinds]
    return [
        +Counter(dict(zip(kinds, row, strict=True))) for row in lane.track.times(np.array(edges)).tolist()
    ]


def lane_named(chart, name):
    return next(path[-1] for path in paths([*chart.lanes, *chart.load]) if path[-1].name == name)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("timeline")
    run = simulate(Scenario(fault=Fault.LATE_RANK, ranks=2, decode_steps=8, layers=4))
    write_kineto(run, folder / "traces")
    write_log(run, folder / "server.log")
    return run, folder


@pytest.mark.parametrize("seed", range(2))
def test_each_column_holds_what_a_count_of_its_nanoseconds_finds(tmp_path, seed):
    graph = tangled(tmp_path, seed)
    rank, found = lane_named(Timeline(graph).run, "rank 0"), painted(graph)
    for start, step, width in ((-200, 61, 64), (0, 1, 140), (1234, 7, 140), (-5000, 4000, 3), (9000, 5, 8)):
        edges = range(start, start + step * width + 1, step)
        naive = [Counter(found[t] for t in range(edge, edge + step) if t in found) for edge in edges[:-1]]
        assert times_of(rank, edges) == naive


def test_a_ranks_lane_adds_up_to_its_ledger(served):
    graph = graph_of(served[1] / "traces", window="auto")
    chart, devices = Timeline(graph).run, graph["devices"]
    for device, rank in enumerate(devices.rank):
        window = [devices.focus_start[device], devices.focus_end[device]]
        assert times_of(lane_named(chart, f"rank {rank}"), window) == [buckets(graph, device)]


def test_the_host_shows_its_innermost_event_and_each_depth_beneath(tmp_path):
    trace = Trace()
    trace.host("python_function", "run.py(1): main", 10, 100)
    trace.range("forward", 20, 50)
    trace.host("cpu_op", "aten::mm", 30, 20)
    trace.call("cudaStreamSynchronize", 35, 5)
    trace.host("cpu_op", "aten::add", 30, 20, tid=2)
    host = lane_named(Timeline(graph_of(trace.write(tmp_path / "host.json"))).run, "host")
    expected = {"span.python": 50_000, "span.range": 30_000, "span.operator": 15_000, "call.sync": 5_000}
    assert times_of(host, [0, 10**6]) == [expected]
    assert [(lane.name, lane.event(0).name) for lane in host.children] == [
        ("depth 0", "run.py(1): main"),
        ("depth 1", "forward"),
        ("depth 2", "aten::mm"),
        ("calls", "cudaStreamSynchronize"),
        ("thread 2", "aten::add"),
    ]


@pytest.mark.parametrize("origin", [0, 3 * 10**12])
def test_a_gauge_is_the_mean_of_its_readings_over_time(origin):
    random = np.random.default_rng(5)
    start = np.append(0, origin + random.integers(0, LENGTH, 60))
    end, values = (
        np.append(origin + 1, start[1:] + random.integers(1, 90, 60)),
        random.integers(0, 900, 61) / 4,
    )
    level = Level(start, end, values)
    for step in (1, 13, 400):
        edges = origin + np.arange(0, 40 * step + 1, step)
        for edge, mean, known in zip(edges, *level.means(edges), strict=False):
            read = [
                values[held].mean()
                for t in range(edge, edge + step)
                if (held := (start <= t) & (t < end)).any()
            ]
            assert known == pytest.approx(len(read) / step)
            assert mean == pytest.approx(np.mean(read) if read else np.nan, abs=0.2, nan_ok=True)


def test_a_log_is_never_drawn_on_the_traces_clock(served):
    folder = served[1]
    both, alone = Timeline(graph_of(folder)), Timeline(graph_of(folder / "server.log"))
    assert [lane.about for lane in both.run.load] == ["running, by the trace's steps"]
    assert [lane.name for lane in both.log.load] == ["running", "queue", "KV use"]
    assert (alone.log, alone.run.lanes, len(alone.run.load), len(alone.charts)) == (None, [], 3, 1)


def test_the_recorder_gives_the_load_during_each_step(served, tmp_path):
    write_recording(served[0], tmp_path)
    graph = graph_of(served[1] / "traces", tmp_path)
    running, batches = lane_named(Timeline(graph).run, "running"), graph["batches"]
    assert running.about == "running, by the recorder"
    assert [running.levels(np.array([t, t + 1]))[0][0] for t in batches.start] == batches.running.tolist()


def test_a_block_is_one_layer_of_each_phase(served):
    timeline = Timeline(graph_of(served[1] / "traces"))
    (chart,) = (chart for chart in timeline.charts if chart.name == "Decode block")
    whole, *kernels = chart.lanes
    rows = [lane.event(0).row for lane in kernels]
    table = timeline.graph["kernels"]
    in_layer = (table.step == table.step[rows[0]]) & (table.layer == table.layer[rows[0]])
    assert sorted(rows) == np.flatnonzero(in_layer).tolist()
    assert [lane.name for lane in kernels if lane.event(0).kind == "gemm"] == [
        "qkv",
        "output",
        "gate_up",
        "down",
    ]
    assert sum(times_of(whole, [-(10**12), 10**12])[0].values()) == chart.whole[1] - chart.whole[0]


def test_before_and_after_start_their_median_steps_together(tmp_path):
    graphs = []
    for name, fault in (("after", None), ("before", Fault.LAUNCH_BOUND)):
        write_nsight(simulate(Scenario(fault=fault, decode_steps=8, layers=2)), tmp_path / name)
        graphs.append(graph_of(tmp_path / name))
    (chart,) = (chart for chart in Timeline(*graphs).charts if chart.name == "Compare")
    before, after = (lane.event(lane.track.at(np.array([chart.zero]))[0]) for lane in chart.lanes[:2])
    assert before.start == after.start == chart.home[0] and after.end < before.end == chart.home[1]
    assert [lane.side for lane in chart.path_to("kernels", 0)] == ["after"]
    assert len({lane.gauge.top for lane in chart.load}) == 1


@pytest.mark.parametrize("seed", range(2))
def test_an_export_nests_on_every_track_and_loses_no_event(tmp_path, seed):
    graph = tangled(tmp_path, seed)
    timeline, (start, end) = Timeline(graph), (-20, 2000)
    events = json.loads(timeline.export(timeline.run, (start, end), tmp_path).read_text())["traceEvents"]
    tracks = defaultdict(list)
    for event in (event for event in events if event["ph"] == "X"):
        first = round(event["ts"] * 1000)
        tracks[event["pid"], event["tid"]].append((first, first + round(event["dur"] * 1000)))
    for own in tracks.values():
        assert all(0 <= a <= b <= end - start for a, b in own)
        assert not any(a < c < b < d for a, b in own for c, d in own)
    assert tracks.keys() == {(e["pid"], e["tid"]) for e in events if e["name"] == "thread_name"}
    counts = Counter(event.get("cat") for event in events)
    for category, table in (("kernel", "kernels"), ("cpu_op", "spans"), ("cuda_runtime", "calls")):
        own = zip(graph[table].start, graph[table].end, strict=True)
        assert counts[category] == sum(a < end and (b > start or a == start) for a, b in own)


def test_an_export_reads_back_as_the_same_run(served, tmp_path):
    graph = graph_of(served[1] / "traces")
    timeline = Timeline(graph)
    again = graph_of(timeline.export(timeline.run, timeline.run.whole, tmp_path))
    assert again.notes.synthetic and sorted(again["devices"].rank) == [0, 1]
    assert [buckets(again, d) for d in again["devices"].rank.argsort()] == [buckets(graph, d) for d in (0, 1)]
    assert sorted(again["steps"].start) == sorted(graph["steps"].start)
    assert (again["spans"].kind == SpanKind.RANGE).sum() == (graph["spans"].kind == SpanKind.RANGE).sum()


def test_an_export_overwrites_nothing_and_says_why_it_cannot_be_made(tmp_path, monkeypatch):
    timeline = Timeline(tangled(tmp_path, 0))
    (tmp_path / "timeline_0ms_0.002ms.json").write_text("mine")
    assert timeline.export(timeline.run, (0, 2000), tmp_path).name == "timeline_0ms_0.002ms-2.json"
    assert (tmp_path / "timeline_0ms_0.002ms.json").read_text() == "mine"
    with pytest.raises(HorusError, match="could not be written"):
        timeline.export(timeline.run, (0, 2000), tmp_path / "absent")
    with pytest.raises(HorusError, match="no events"):
        timeline.export(timeline.run, (10**6, 10**7), tmp_path)
    monkeypatch.setattr(perfetto, "MOST_EVENTS", 10)
    with pytest.raises(HorusError, match="Zoom in"):
        timeline.export(timeline.run, (0, 2000), tmp_path)
