"""An event as the timeline names and describes it."""

from dataclasses import dataclass

from horus_rules.diagnose.timeline.kinds import KINDS, TABLE_OF_KIND, kinds_of
from horus_rules.graph.members import Field
from horus_rules.graph.model import Graph
from horus_rules.graph.rows import rows
from horus_rules.graph.schema import NODES
from horus_rules.graph.table import MISSING

# The fields worth a glance. The graph has the rest.
_FACTS = {
    "kernels": ("role", "layer", "stream", "wait", "shape"),
    "copies": ("bytes", "stream"),
    "replays": ("stream",),
    "steps": ("tokens", "running", "waiting", "busy", "host_duration"),
    "batches": ("tokens", "running", "waiting", "kv_used"),
    "spans": ("thread", "shape"),
    "calls": ("thread",),
    "samples": ("running", "waiting", "kv_usage", "generation_rate"),
    "requests": ("prompt_tokens", "output_tokens", "preemptions"),
    "kv_allocations": ("tokens",),
}


@dataclass(frozen=True)
class Event:
    table: str | None  # None for an interval that a rule made up
    row: int
    kind: str
    name: str
    start: int
    end: int


@dataclass(frozen=True)
class Fact:
    name: str
    value: object
    unit: str


def event_of(graph: Graph, name: str, row: int, shift: int = 0) -> Event:
    table, label = graph[name], NODES[name].members[NODES[name].label]
    assert isinstance(label, Field)
    word = graph.word(label, table.columns[label.name][row]) or ""
    called = {"gaps": f"idle: {word}", "samples": "sample"}.get(name, word)
    if name == "steps":
        called = f"{word} {table.index[row]}"
    kind = KINDS[kinds_of(name, table, row)] if name in TABLE_OF_KIND else NODES[name].name.lower()
    return Event(name, row, kind, called, int(table.start[row]) + shift, int(table.end[row]) + shift)


def facts_of(graph: Graph, event: Event) -> list[Fact]:
    if event.table is None:
        return []
    table, (values,) = graph[event.table], rows(graph, event.table, slice(event.row, event.row + 1))
    units = {field.name: field.unit for field in NODES[event.table].fields}
    facts = [Fact(name, values[name], units[name]) for name in _FACTS.get(event.table, ())]
    if "step" in table.columns and (step := table.step[event.row]) != MISSING:
        facts.insert(0, Fact("step", int(graph["steps"].index[step]), "count"))
    if event.table == "gaps" and (span := table.span[event.row]) != MISSING:
        facts.append(Fact("host in", graph.text(graph["spans"].name[span]), "text"))
    return [fact for fact in facts if fact.value is not None]
