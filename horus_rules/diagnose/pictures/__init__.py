"""What the HTML report's pictures show. Time is cut into bins, so their size does not grow with the trace."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from horus_rules.diagnose.frozen import Frozen
from horus_rules.diagnose.pictures.roofline import Roofline, roofline
from horus_rules.diagnose.steps import median_steps
from horus_rules.graph.intervals import Coverage, reach_before
from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Array, Table, groups, reduce_by
from horus_rules.graph.vocabulary import FAMILIES, Cause, Phase, words

_BINS, _STEP_BINS, _LOAD_BINS = 240, 720, 120
_LANES, _SERVERS, _KERNELS = 16, 4, 8
_LOAD = {"running": "number", "waiting": "number", "kv_usage": "share", "generation_rate": "tokens/s"}


class Lane(Frozen):
    """One device, or with no GPU activity one process."""

    name: str
    buckets: dict[str, list[float]]  # each ledger bucket's share of each bin
    phases: list[str | None]  # the phase that fills most of each bin


class Timeline(Frozen):
    start_ns: int
    end_ns: int
    lanes: list[Lane]
    lanes_left_out: int


class StepKernel(Frozen):
    name: str
    family: str
    count: int
    time_ns: int


class StepDetail(Frozen):
    """The median step of the phase that takes most time, on the first rank."""

    phase: str
    rank: int
    start_ns: int
    end_ns: int
    buckets: dict[str, list[float]]
    kernels: list[StepKernel]


class Series(Frozen):
    name: str
    unit: str
    values: list[float | None]  # for one scheduler, in each bin


class Load(Frozen):
    server: str
    start_ns: int
    end_ns: int
    series: list[Series]


class Pictures(Frozen):
    timeline: Timeline | None
    step: StepDetail | None
    loads: list[Load]
    roofline: Roofline | None


def pictures(graph: Graph) -> Pictures:
    """Of a graph that has a window."""
    return Pictures(
        timeline=_timeline(graph),
        step=_step(graph),
        loads=list(_loads(graph))[:_SERVERS],
        roofline=roofline(graph),
    )


def _timeline(graph: Graph) -> Timeline | None:
    devices, steps = graph["devices"], graph["steps"]
    on_gpu = bool(len(devices))
    owners, ids = (devices, np.argsort(devices.rank)) if on_gpu else (graph["hosts"], np.unique(steps.host))
    if not owners.window[ids].any():
        return None
    start, end = owners.focus_start[ids].min(), owners.focus_end[ids].max()
    edges = _edges(start, end, _BINS)
    lanes = [
        Lane(
            name=f"rank {devices.rank[owner]}" if on_gpu else graph.text(owners.name[owner]) or "host",
            buckets=_buckets(graph, owner, edges) if on_gpu else {},
            phases=_phases(steps[(steps.device if on_gpu else steps.host) == owner], edges),
        )
        for owner in ids[:_LANES].tolist()
    ]
    return Timeline(start_ns=start, end_ns=end, lanes=lanes, lanes_left_out=len(ids) - len(lanes))


def _step(graph: Graph) -> StepDetail | None:
    devices, steps, kernels = graph["devices"], graph["steps"], graph["kernels"]
    step = next(iter(median_steps(graph).values()), None)
    if step is None or steps.device[step] == MISSING or not steps.duration[step]:
        return None
    device = int(steps.device[step])
    launched = kernels.only("name", "family", "exposed")[kernels.step == step]
    names, first, name_of, counts = np.unique(launched.name, True, True, True)
    times = reduce_by(np.add, name_of, launched.exposed, len(names))
    return StepDetail(
        phase=words(Phase)[steps.phase[step]],
        rank=devices.rank[device],
        start_ns=steps.start[step],
        end_ns=steps.end[step],
        buckets=_buckets(graph, device, _edges(steps.start[step], steps.end[step], _STEP_BINS)),
        kernels=[
            StepKernel(
                name=graph.texts[names[each]],
                family=FAMILIES[launched.family[first[each]]],
                count=counts[each],
                time_ns=times[each],
            )
            for each in np.argsort(-times, kind="stable")[:_KERNELS]
        ],
    )


def _buckets(graph: Graph, device: int, edges: Array) -> dict[str, list[float]]:
    """The ledger of each bin, with overlaps settled as the ledger settles them."""

    def within(name: str, *columns: str) -> Table:
        table = graph[name]
        rows = (table.device == device) & (table.focus_end > edges[0]) & (table.focus_start < edges[-1])
        return table.only("focus_start", "focus_end", *columns)[rows & table.in_focus]

    kernels, replays, gaps = within("kernels", "family"), within("replays", "opaque"), within("gaps", "cause")
    is_comm = kernels.family == FAMILIES.index("comm")
    compute = kernels[~is_comm]
    taken = Coverage.of(compute.focus_start, compute.focus_end)
    compute.focus_start = np.clip(reach_before(compute.focus_end), compute.focus_start, compute.focus_end)
    shares = {FAMILIES[family]: _filled(compute[rows], edges) for family, rows in groups(compute.family)}
    for bucket, events in (
        ("replay", replays[replays.opaque]),
        ("comm", kernels[is_comm]),
        ("copy", within("copies")),
    ):
        more = Coverage.of(np.append(taken.start, events.focus_start), np.append(taken.end, events.focus_end))
        shares[bucket], taken = np.diff(more.until(edges) - taken.until(edges)) / np.diff(edges), more
    shares |= {
        f"idle.{words(Cause)[cause]}": _filled(gaps[rows], edges) for cause, rows in groups(gaps.cause)
    }
    return {bucket: share.round(4).tolist() for bucket, share in shares.items() if share.any()}


def _phases(steps: Table, edges: Array) -> list[str | None]:
    filled = np.array([_filled(steps[steps.phase == phase], edges) for phase in Phase])
    return [words(Phase)[bin.argmax()] if bin.sum() >= 0.5 else None for bin in filled.T]


def _loads(graph: Graph) -> Iterator[Load]:
    servers, samples = graph["servers"], graph["samples"]
    for server in np.flatnonzero(servers.window > 0):
        own = samples[(samples.server == server) & samples.in_focus]
        edges = _edges(servers.focus_start[server], servers.focus_end[server], _LOAD_BINS)
        series = [
            Series(name=name, unit=unit, values=_means(known, known.columns[name], edges))
            for name, unit in _LOAD.items()
            if len(known := own[own.columns[name] >= 0]) > 1
        ]
        if series:
            yield Load(
                server=graph.texts[servers.name[server]], start_ns=edges[0], end_ns=edges[-1], series=series
            )


def _means(samples: Table, values: Array, edges: Array) -> list[float | None]:
    """Weighted by time. Lines of a log can share a stamp, and so have no length: each counts for a moment."""
    means: list[float | None] = []
    for start, end in pairwise(edges):
        overlap = np.minimum(samples.focus_end, end) - np.maximum(samples.focus_start, start)
        weights = np.where(samples.duration == 0, overlap == 0, overlap.clip(0))
        means.append(float(np.average(values, weights=weights)) if weights.any() else None)
    return means


def _filled(events: Table, edges: Array) -> Array:
    share: Array = np.diff(Coverage.of(events.focus_start, events.focus_end).until(edges)) / np.diff(edges)
    return share


def _edges(start: int, end: int, bins: int) -> Array:
    return start + np.unique(np.linspace(0, end - start, bins + 1).round().astype(np.int64))
