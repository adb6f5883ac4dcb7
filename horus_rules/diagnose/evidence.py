"""Sums up the events that a finding rests on."""

from horus_rules.diagnose import report
from horus_rules.diagnose.analysis import Analysis, Subject
from horus_rules.graph.members import Field
from horus_rules.graph.model import Graph
from horus_rules.graph.schema import NODES
from horus_rules.graph.table import MISSING
from horus_rules.lang.evaluate import within
from horus_rules.lang.ir import Collection
from horus_rules.lang.types import Entity

_GROUPS = 3


def summarise(events: Collection, subject: Subject, analysis: Analysis) -> list[report.Evidence]:
    groups = []
    for branch in events.branches:
        assert isinstance(branch.element.type, Entity)
        node = NODES[branch.element.type.table]
        table, label = analysis.graph[node.table], node.members[node.label]
        assert isinstance(label, Field)
        for count, time, longest in analysis.evaluator.totals(
            within(subject.row, branch), label.name, _GROUPS
        ):
            code = table.columns[label.name][longest]
            groups.append(
                report.Evidence(
                    collection=node.table,
                    name=analysis.graph.word(label, code),
                    count=count,
                    time_ns=time,
                    longest_start_ns=table.start[longest],
                    longest_ns=table.duration[longest],
                    where=_where(analysis.graph, node.table, longest),
                )
            )
    return sorted(groups, key=lambda group: -group.time_ns)[:_GROUPS]


def _where(graph: Graph, table: str, row: int) -> str | None:
    """The Python frame, or else the span, that the host was in."""
    calls, spans = graph["calls"], graph["spans"]
    span = MISSING
    if table == "gaps":
        span = graph[table].span[row]
    elif table in ("calls", "kernels", "copies"):
        call = row if table == "calls" else graph[table].launch[row]
        if call != MISSING and not (table != "calls" and graph[table].in_graph[row]):
            span = calls.parent[call] if calls.frame[call] == MISSING else calls.frame[call]
    return None if span == MISSING else graph.text(spans.name[span])
