"""A run as charts of lanes. Any view of one costs the same few searches, however many events it has."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from horus_rules.diagnose.browse.rows import Events
from horus_rules.diagnose.timeline import perfetto
from horus_rules.diagnose.timeline.block import block_charts
from horus_rules.diagnose.timeline.chart import Chart, Stretch, around
from horus_rules.diagnose.timeline.compare import compared
from horus_rules.diagnose.timeline.lanes import Lanes
from horus_rules.diagnose.timeline.load import batch_lanes, load_lanes, log_lanes, on_own_clock
from horus_rules.diagnose.timeline.marks import Marks, is_sampled
from horus_rules.graph.model import Graph
from horus_rules.graph.table import Table

_NOTHING = (
    "There is nothing to draw: this input has no GPU or host activity, and no samples of a server's load. "
    "`horus-rules capture` records all three."
)


class Timeline:
    def __init__(self, graph: Graph, baseline: Graph | None = None) -> None:
        self.graph = graph
        self.run = _run(graph)
        self.log = _log(graph)
        comparison = compared(_run(baseline), self.run, baseline, graph) if baseline else None
        self.charts = [*filter(None, (self.run, self.log, comparison)), *block_charts(graph, baseline)]

    def marks(self, title: str, groups: Sequence[Events]) -> tuple[Chart, Marks] | None:
        """The events, and the chart whose clock they are on."""
        if not (groups := [group for group in groups if len(group.start)]):
            return None
        logged = [group for group in groups if is_sampled(self.graph, group)] if self.log else []
        if self.log and len(logged) == len(groups):
            return self.log, Marks(self.graph, title, logged)
        return self.run, Marks(self.graph, title, [group for group in groups if group not in logged])

    def export(self, chart: Chart, stretch: Stretch, folder: Path) -> Path:
        """Writes what the run did in a stretch of the chart to a new file, for Perfetto."""
        if chart is self.log:
            return perfetto.export(None, chart.load, stretch, folder)
        return perfetto.export(self.graph, self.run.load, stretch, folder)


def _run(graph: Graph) -> Chart:
    lanes, load = [*Lanes(graph).all(), *batch_lanes(graph)], load_lanes(graph)
    devices, hosts, servers, batches = (graph[name] for name in ("devices", "hosts", "servers", "batches"))
    hosts = hosts[hosts.last > hosts.first]
    timed = servers[~np.isin(np.arange(len(servers)), on_own_clock(graph)) & (servers.last > servers.first)]
    with_steps = graph["hosts"][graph["steps"].host[graph["steps"].device < 0]]
    focus = _focus(next(filter(len, (devices, with_steps, servers, hosts)), hosts))
    whole = around(
        *(pair for owners in (devices, hosts, timed) for pair in zip(owners.first, owners.last, strict=True)),
        *[(batches.start.min(), batches.end.max())] if len(batches) else [],
        focus,
    )
    return Chart("Run", lanes, load, whole, focus, focus, "" if lanes or load else _NOTHING)


def _log(graph: Graph) -> Chart | None:
    if not (load := list(log_lanes(graph))):
        return None
    whole = around(*((lane.track.pieces.start[0], lane.track.pieces.end[-1]) for lane in load))
    return Chart("Log", [], load, whole, whole, whole, "On the log's own clock, which is not the trace's")


def _focus(owners: Table) -> Stretch:
    return around(*zip(owners.focus_start, owners.focus_end, strict=True))
