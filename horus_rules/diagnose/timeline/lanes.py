"""The lanes of a trace: steps, and each rank with its streams and its host's threads."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from horus_rules.diagnose.timeline.chart import Lane, Stretch, around, paths
from horus_rules.diagnose.timeline.kinds import kinds_of
from horus_rules.diagnose.timeline.track import layered, pieces, pieces_of
from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Array, Table, follow, runs
from horus_rules.graph.vocabulary import FAMILIES
from horus_rules.ingest.derive.nesting import enclosing, thread_key

_ON_GPU = ("kernels", "replays", "copies")


class Lanes:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def all(self) -> list[Lane]:
        """The first steps are on top, and what ran them is open."""
        devices, hosts = self._graph["devices"], self._graph["hosts"]
        ranks = [self.rank(device) for device in np.argsort(devices.rank).tolist()]
        alone = [host for host in range(len(hosts)) if host not in devices.host]
        alone.sort(key=lambda host: host not in self._graph["steps"].host)
        owners = [*ranks, *filter(None, map(self._host_alone, alone))]
        if not owners:
            return []
        first, owners[0].is_open = owners[0], True
        return [first.children.pop(0), *owners] if first.children[0].name == "steps" else owners

    def rank(self, device: int) -> Lane:
        graph, devices = self._graph, self._graph["devices"]
        name = f"rank {devices.rank[device]}"
        used = [graph[table].stream[_on(graph, device, table)] for table in _ON_GPU]
        streams = np.unique(np.concatenate([each[np.diff(each, prepend=-2) != 0] for each in used]))
        lane = Lane(
            name,
            graph,
            partial(ledger, graph, device),
            f"{name}, {graph.text(devices.name[device]) or 'GPU'}",
            [
                *self.steps(name, device=device),
                *(self._stream(name, device, stream) for stream in streams.tolist()),
                *filter(None, [self._host(int(devices.host[device]))]),
            ],
            holds=partial(self._shows_on_rank, device),
            is_rank=True,
        )
        return self._traced(lane, int(devices.host[device]), (devices.first[device], devices.last[device]))

    def steps(self, whose: str, **owner: int) -> list[Lane]:
        steps = self._graph["steps"]
        own = np.flatnonzero(np.all([steps.columns[key] == value for key, value in owner.items()], axis=0))
        cut, holds = partial(pieces_of, self._graph, "steps", own), self._having(("steps",), **owner)
        return [Lane("steps", self._graph, cut, f"steps of {whose}", holds=holds)] if len(own) else []

    def _stream(self, rank: str, device: int, stream: int) -> Lane:
        cut, holds = (
            partial(ledger, self._graph, device, stream),
            self._having(_ON_GPU, device=device, stream=stream),
        )
        return Lane(f"stream {stream}", self._graph, cut, f"stream {stream} of {rank}", holds=holds)

    def _host_alone(self, host: int) -> Lane | None:
        if lane := self._host(host):
            lane.children[:0] = self.steps(lane.about, device=MISSING, host=host)
        return lane and self._traced(lane, host)

    def _traced(self, lane: Lane, host: int, *stretches: Stretch) -> Lane:
        hosts = self._graph["hosts"]
        if host != MISSING and hosts.last[host] > hosts.first[host]:
            stretches += ((hosts.first[host], hosts.last[host]),)
        for path in paths([lane]):
            path[-1].traced = around(*stretches)
        return lane

    def _host(self, host: int) -> Lane | None:
        """Its busiest thread, with the others inside."""
        own = {key: rows for key, rows in self._threads.items() if key >> 48 == host}
        if not own:
            return None
        hosts = self._graph["hosts"]
        process = self._graph.text(hosts.name[host]) or f"process {hosts.pid[host]}"
        by_size = sorted(own, key=lambda key: -sum(map(len, own[key].values())))
        main, *others = (self._thread(key, process) for key in by_size)
        main.name, main.about = "host", process
        main.children += others
        return main

    def _thread(self, key: int, process: str) -> Lane:
        """What it is doing at each moment, with a lane for each depth of its stack inside."""
        graph, rows = self._graph, self._threads[key]
        table, row = next((graph[name], own[0]) for name, own in rows.items() if own)
        host, thread = int(table.host[row]), int(table.thread[row])
        spans, calls = (np.arange(rows[name].start, rows[name].stop) for name in ("spans", "calls"))
        name, depths = "process" if thread == MISSING else f"thread {thread}", self._depths[spans]

        def at_depth(depth: int) -> Lane:
            return Lane(
                f"depth {depth}",
                graph,
                lambda: pieces_of(graph, "spans", spans[depths == depth]),
                f"depth {depth} of {process}",
                holds=lambda table, row: (
                    table == "spans" and row in rows[table] and self._depths[row] == depth
                ),
            )

        def cut() -> Table:
            pauses = np.flatnonzero(thread_key(graph["pauses"]) == key)
            on_top = (pieces_of(graph, "pauses", pauses), pieces_of(graph, "calls", calls))
            return layered(*on_top, self._innermost(key, spans))

        inside = [*map(at_depth, range(depths.max(initial=-1) + 1))]
        if len(calls):
            inside.append(
                Lane("calls", graph, partial(pieces_of, graph, "calls", calls), f"calls of {process}")
            )
        holds = self._having(("calls", "pauses"), host=host, thread=thread)
        return Lane(name, graph, cut, f"{name} of {process}", inside * (len(inside) > 1), holds=holds)

    def _innermost(self, key: int, rows: Array) -> Table:
        spans = self._graph["spans"]
        moments = np.sort(np.append(spans.start[rows], spans.end[rows]), kind="stable")
        start, end = moments[:-1], moments[1:]
        found = enclosing(spans, np.full(len(start), key), start, end)
        start, end, found = (column[found != MISSING] for column in (start, end, found))
        return pieces(start, end, kinds_of("spans", spans, found), found)

    @cached_property
    def _threads(self) -> dict[int, dict[str, range]]:
        """Each thread's rows of spans and of calls."""
        threads: dict[int, dict[str, range]] = {}
        for name in ("spans", "calls"):
            for key, own in runs(thread_key(self._graph[name])):
                rows = threads.setdefault(key, {"spans": range(0), "calls": range(0)})
                rows[name] = range(own.start, own.stop)
        return threads

    @cached_property
    def _depths(self) -> Array:
        """How many spans lie around each. Each round doubles the distance that a pointer skips."""
        above = self._graph["spans"].parent
        depths: Array = (above != MISSING).astype(np.int32)
        while (above != MISSING).any():
            depths, above = depths + follow(depths, above, 0), follow(above, above)
        return depths

    def _shows_on_rank(self, device: int, name: str, row: int) -> bool:
        """Work that other work mostly hides is at home on its stream."""
        if name not in (*_ON_GPU, "gaps") or (table := self._graph[name]).device[row] != device:
            return False
        return name == "gaps" or bool(2 * table.exposed[row] > table.duration[row])

    def _having(self, tables: tuple[str, ...], **values: int) -> Callable[[str, int], bool]:
        return lambda table, row: (
            table in tables
            and all(self._graph[table].columns[column][row] == value for column, value in values.items())
        )


def ledger(graph: Graph, device: int, stream: int | None = None, within: Stretch | None = None) -> Table:
    """A device's pieces, or one stream's. Where events overlap, they are shown in the ledger's order."""
    rows = {name: _on(graph, device, name) for name in (*_ON_GPU, "gaps")}
    if stream is not None:
        rows = {name: rows[name][graph[name].stream[rows[name]] == stream] for name in _ON_GPU}
    if within:
        rows = {
            n: own[(graph[n].end[own] > within[0]) & (graph[n].start[own] < within[1])]
            for n, own in rows.items()
        }
    is_comm = graph["kernels"].family[rows["kernels"]] == FAMILIES.index("comm")
    layers = [
        ("kernels", rows["kernels"][~is_comm]),
        ("replays", rows["replays"][graph["replays"].opaque[rows["replays"]]]),
        ("kernels", rows["kernels"][is_comm]),
        *((name, rows[name]) for name in ("copies", "gaps") if name in rows),
    ]
    shown = layered(*(pieces_of(graph, name, own) for name, own in layers))
    if within:
        shown.start, shown.end = shown.start.clip(*within), shown.end.clip(*within)
    return shown[shown.end > shown.start]


def _on(graph: Graph, device: int, table: str) -> Array:
    owners = graph[table].device
    return np.arange(*np.searchsorted(owners, np.array([device, device + 1], owners.dtype)))
