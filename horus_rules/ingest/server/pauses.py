"""Gives a trace the garbage collections that the recorder saw in its processes, to explain its gaps.

A process id is not enough to go by, since containers started alike number their processes alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from horus_rules.graph.table import Table, concat
from horus_rules.graph.vocabulary import SpanKind
from horus_rules.ingest.inputs import InputFile
from horus_rules.ingest.trace import SPAN, Trace, events


@dataclass(frozen=True)
class Place:
    """Where a file lies."""

    nodes: frozenset[str]
    folders: frozenset[Path]  # all that are above it

    @classmethod
    def of(cls, file: InputFile) -> "Place":
        nodes = file.remote.nodes if file.remote else ()
        return cls(frozenset(node.id for node in nodes), frozenset(file.path.absolute().parents))

    def nearness(self, other: "Place") -> tuple[bool, int]:
        return bool(self.nodes & other.nodes), len(self.folders & other.folders)


@dataclass(frozen=True)
class Process:
    """As much of a recording as has to travel to where a trace is read."""

    pid: int
    machine: str | None
    place: Place
    pauses: Table


def add_collections(trace: Trace, place: Place, processes: Sequence[Process]) -> None:
    if not (processes and (recorded := [table for table in (trace.spans, trace.calls) if len(table)])):
        return
    first, last = min(t.start.min() for t in recorded), max(t.end.max() for t in recorded)
    for number, host in enumerate(trace.hosts):
        alike = [each for each in processes if each.pid == host.pid and _may_be(each.machine, trace.machine)]
        if not alike:
            continue
        nearest = max(place.nearness(each.place) for each in alike)
        own = [each for each in alike if place.nearness(each.place) == nearest]
        pauses = concat([each.pauses for each in own])
        during = pauses[(pauses.end > first) & (pauses.start < last)]
        if _are_restarts(own):
            span = {"name": trace.texts.add("Python GC"), "host": number, "kind": SpanKind.RANGE}
            trace.spans = concat(
                [trace.spans, events(SPAN, len(during), start=during.start, end=during.end, **span)]
            )
        elif len(during):
            trace.warnings.append(
                f"{len(own)} recordings have the process id {host.pid}, so their garbage collections were "
                "left out. Put each machine's traces and recordings in a folder of their own."
            )


def _may_be(one: str | None, other: str | None) -> bool:
    """Either name may be unknown, or come with its domain."""
    return not (one and other) or one.partition(".")[0] == other.partition(".")[0]


def _are_restarts(processes: Sequence[Process]) -> bool:
    """Whether they ran on one machine, one after another."""
    lives = sorted((each.pauses.start.min(), each.pauses.end.max()) for each in processes if len(each.pauses))
    return len({each.machine for each in processes}) == 1 and all(a[1] < b[0] for a, b in pairwise(lives))
