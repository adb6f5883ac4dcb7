"""How much GPU time a run's findings could give back together. docs/cluster.md has the method."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from horus_rules.diagnose.analysis import Analysis
from horus_rules.diagnose.fleet_report import Recoverable
from horus_rules.diagnose.report import Finding
from horus_rules.diagnose.verdicts import firing
from horus_rules.graph.intervals import Coverage
from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Array, count_by, follow
from horus_rules.lang.bounds import intervals_of
from horus_rules.lang.types import Entity

_Owner = tuple[str, int]  # a table, and a row of it


def recoverable(analysis: Analysis, findings: Sequence[Finding]) -> Recoverable:
    graph = analysis.graph
    server_of = {
        "hosts": graph["hosts"].server,
        "devices": follow(graph["hosts"].server, graph["devices"].host),
    }
    gpus, is_assumed = _gpus_of_servers(graph, server_of["devices"])

    def worth(is_estimated: bool) -> float:
        rules = [each.rule for each in findings if (each.basis == "estimated") == is_estimated]
        # A server's ranks wait for each other, so what the worst one gains, all do.
        shares = np.zeros(len(gpus))
        for owner, share in _shares(analysis, rules):
            servers = _servers_of(owner, server_of)
            shares[servers] = np.maximum(shares[servers], share)
        return float(shares @ gpus)

    return Recoverable(
        gpus=round(gpus.sum()),
        gpus_assumed=is_assumed,
        measured_gpus=worth(False),
        estimated_gpus=worth(True),
    )


def _shares(analysis: Analysis, rules: Sequence[str]) -> Iterator[tuple[_Owner, float]]:
    """Each bound, and each device's or host's union of those that say where their time lies."""
    placed: defaultdict[_Owner, list[Array]] = defaultdict(list)
    for rule in map(analysis.program.rule, rules):
        kind = rule.subject.element.type
        assert isinstance(kind, Entity)
        # A server's samples and its recorder may be on different clocks.
        intervals = intervals_of(rule.bound) if kind.table in ("devices", "hosts") else None
        for outcome in analysis.in_time(firing, rule, analysis):
            owner = kind.table, outcome.subject.row_id
            yield owner, outcome.bound or 0
            if intervals and (table := analysis.in_time(outcome.subject.table, intervals)):
                edges = table.select(["focus_start", "focus_end"]).drop_null()
                placed[owner].append(np.array([each.to_numpy() for each in edges.columns], np.int64))
    for (name, row), parts in placed.items():
        united = Coverage.of(*np.hstack(parts)).length
        yield (name, row), min(united / max(analysis.graph[name].window[row], 1), 1)


def _servers_of(owner: _Owner, server_of: dict[str, Array]) -> slice:
    """What is of the run, or of a trace that belongs to no one server, holds for all."""
    table, row = owner
    server = row if table == "servers" else server_of[table][row] if table in server_of else MISSING
    return slice(None) if server == MISSING else slice(server, server + 1)


def _gpus_of_servers(graph: Graph, server_of_devices: Array) -> tuple[Array, bool]:
    """And whether one had to be assumed. Traces with nothing beside them are one server."""
    stated = graph["servers"].gpus if len(graph["servers"]) else np.array([MISSING])
    gpus = np.maximum(stated, count_by(server_of_devices, len(stated))).astype(float)
    unstated = stated == MISSING
    if (spare := max(graph.notes.gpus or 0, len(graph["devices"])) - gpus.sum()) > 0:
        takers = unstated if unstated.any() else ~unstated
        gpus[takers] += spare / takers.sum()
    unknown = unstated & (gpus == 0)
    return np.where(unknown, 1, gpus), bool(unknown.any())
