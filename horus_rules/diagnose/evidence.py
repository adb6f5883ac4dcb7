"""Sums up the events that a finding rests on."""

from horus_rules.diagnose import report
from horus_rules.diagnose.analysis import Subject
from horus_rules.graph.members import Field
from horus_rules.graph.model import Graph
from horus_rules.graph.schema import NODES
from horus_rules.graph.table import MISSING
from horus_rules.lang.functions.intervals import covered
from horus_rules.lang.ir import TRUE, Collection, Get, Record, within
from horus_rules.lang.operators import scalar
from horus_rules.lang.types import BOOL, COUNT, STRETCH, Entity

_GROUPS = 3


def summarise(events: Collection, subject: Subject) -> list[report.Evidence]:
    groups, graph = [], subject.analysis.graph
    for branch in events.branches:
        event = branch.element
        node = NODES[event.type.table] if isinstance(event.type, Entity) else None
        label = node and node.members[node.label]
        code = TRUE if isinstance(event, Record) or not label else Get(event, label.name, COUNT)
        for count, time, row, start, length in subject.analysis.evaluator.totals(
            within(subject.row, branch), code, _GROUPS
        ):
            named = (
                node
                and isinstance(label, Field)
                and graph.word(label, graph[node.table].columns[label.name][row])
            )
            groups.append(
                report.Evidence(
                    collection=node.table if node else "stretches" if event.type == STRETCH else "intervals",
                    name=named or None,
                    count=count,
                    time_ns=time,
                    longest_start_ns=start,
                    longest_ns=length,
                    where=_where(graph, node.table, row) if node else None,
                )
            )
    return sorted(groups, key=lambda group: -group.time_ns)[:_GROUPS]


def off_path(evidence: tuple[Collection, ...], subject: Subject) -> float | None:
    """Such kernels still take SMs and bandwidth from the others, so this lowers a rank, and not a bound."""
    kernels = [b for events in evidence for b in events.branches if b.element.type == Entity("kernels")]
    if not kernels:
        return None
    if subject.analysis.graph["kernels"].critical.all():
        return 0.0
    critical = (b.giving(b.element, Get(scalar(b.element), "critical", BOOL)) for b in kernels)
    on_path, whole = subject.values(covered(Collection((*critical,))), covered(Collection((*kernels,))))
    return 1 - on_path / whole if whole else None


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
