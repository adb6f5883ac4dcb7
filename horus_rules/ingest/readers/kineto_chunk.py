"""Sorts one chunk of Kineto's events into tables. It may run in a worker, so it numbers things by itself."""

from collections import Counter
from dataclasses import dataclass
from enum import IntEnum
from itertools import compress

import numpy as np

from horus_rules.graph.model import Numbering
from horus_rules.graph.table import MISSING, Array, Table, concat
from horus_rules.graph.vocabulary import SpanKind
from horus_rules.ingest.readers.kineto_events import (
    MALFORMED,
    NO_TIME,
    Event,
    decode_events,
    integers,
    triples,
    values,
)
from horus_rules.ingest.trace import ACTIVITY, CALL, GEOMETRY, SPAN, Work, events

TrackId = int | str


class _Role(IntEnum):
    RANGE = SpanKind.RANGE
    OPERATOR = SpanKind.OPERATOR
    PYTHON = SpanKind.PYTHON
    OVERHEAD = SpanKind.OVERHEAD
    CALL = 4
    KERNEL = 5
    COPY = 6
    METADATA = 7
    NOT_WORK = 8
    UNKNOWN = 9


_CATEGORIES = {
    _Role.RANGE: ("user_annotation",),
    _Role.OPERATOR: ("cpu_op", "operator"),
    _Role.PYTHON: ("python_function",),
    _Role.OVERHEAD: ("overhead",),
    _Role.CALL: ("cuda_runtime", "cuda_driver", "runtime"),
    _Role.KERNEL: ("kernel",),
    _Role.COPY: ("gpu_memcpy", "gpu_memset", "memcpy", "memset"),
    # The first three lie on GPU tracks, but only mirror or wait for the work there.
    _Role.NOT_WORK: ("cuda_sync", "cuda_event", "gpu_user_annotation", "trace"),
}
_ROLES = {category: role for role, categories in _CATEGORIES.items() for category in categories}


@dataclass
class Chunk:
    """`name` points into `names`, `shape` into `shapes`, `thread` into `threads` and `device` into `gpus`."""

    activities: Table
    calls: Table
    spans: Table
    names: list[str]
    shapes: list[str | None]
    threads: list[tuple[TrackId, TrackId]]
    gpus: list[tuple[TrackId, int]]
    process_names: dict[TrackId, str]
    unknown: Counter[str]
    malformed: int


def parse_chunk(array: bytes) -> Chunk:
    sorter = _Sorter(*decode_events(array))
    unknown = sorter.having(_Role.UNKNOWN)
    categories = Counter(event.cat or "none" for event in unknown if event is not MALFORMED)
    return Chunk(
        activities=concat([sorter.activities(_Role.KERNEL), sorter.activities(_Role.COPY)]),
        calls=sorter.calls(),
        spans=sorter.spans(),
        names=sorter.names.all(),
        shapes=[" ".join(raw.decode(errors="replace").split()) or None for raw in sorter.shapes.all()],
        threads=sorter.threads.all(),
        gpus=sorter.gpus.all(),
        process_names={
            event.pid: event.args.name
            for event in sorter.having(_Role.METADATA)
            if event.name == "process_name" and isinstance(event.args.name, str)
        },
        unknown=categories,
        malformed=sorter.untimed + len(unknown) - categories.total(),
    )


class _Sorter:
    def __init__(self, chunk: list[Event], start: Array, end: Array) -> None:
        self._events, self._start, self._end = chunk, start, end
        self.names: Numbering[str] = Numbering()
        self.shapes: Numbering[bytes] = Numbering()
        self.threads: Numbering[tuple[TrackId, TrackId]] = Numbering()
        self.gpus: Numbering[tuple[TrackId, int]] = Numbering()

        sorts: Numbering[tuple[str, str]] = Numbering()
        sort = sorts.add_all(values(chunk, "ph", "cat"))
        self._role = np.array([_role(*each) for each in sorts.all()], np.int8)[sort]
        untimed = (self._role < _Role.METADATA) & (start == NO_TIME)
        self._role[untimed] = _Role.NOT_WORK
        self.untimed = int(untimed.sum())

    def having(self, role: _Role) -> list[Event]:
        wanted = self._role == role
        return list(compress(self._events, wanted.tolist())) if wanted.any() else []

    def _take(self, wanted: Array) -> tuple[list[Event], dict[str, Array]]:
        chosen = list(compress(self._events, wanted.tolist())) if wanted.any() else []
        name = self.names.add_all(values(chosen, "name"))
        return chosen, {"start": self._start[wanted], "end": self._end[wanted], "name": name}

    def spans(self) -> Table:
        spans, columns = self._take(self._role < _Role.CALL)
        kind = self._role[self._role < _Role.CALL]
        shape = np.full(len(spans), MISSING)
        shape[kind == _Role.OPERATOR] = self.shapes.add_all(
            map(bytes, values(self.having(_Role.OPERATOR), "args.shape"))
        )
        thread = self.threads.add_all(values(spans, "pid", "tid"))
        return events(SPAN, len(spans), **columns, thread=thread, kind=kind, shape=shape)

    def calls(self) -> Table:
        calls, columns = self._take(self._role == _Role.CALL)
        thread = self.threads.add_all(values(calls, "pid", "tid"))
        return events(
            CALL, len(calls), **columns, thread=thread, correlation=integers(calls, "args.correlation")
        )

    def activities(self, role: _Role) -> Table:
        activities, columns = self._take(self._role == role)
        if role == _Role.KERNEL:
            geometry = (*triples(activities, "args.grid"), *triples(activities, "args.block"))
            columns |= dict(zip(GEOMETRY, geometry, strict=True))
        else:
            columns["bytes"] = integers(activities, "args.size")
        stream = integers(activities, "args.stream")
        gpus = zip(values(activities, "pid"), integers(activities, "args.device").tolist(), strict=True)
        return events(
            ACTIVITY,
            len(activities),
            **columns,
            work=Work.KERNEL if role == _Role.KERNEL else Work.COPY,
            device=self.gpus.add_all(gpus),
            stream=np.where(stream == MISSING, integers(activities, "tid"), stream),
            correlation=integers(activities, "args.correlation"),
            in_graph=integers(activities, "args.graph") > 0,
        )


def _role(phase: str, category: str) -> _Role:
    if phase == "X":
        return _ROLES.get(category.lower(), _Role.UNKNOWN)
    if phase == "M":
        return _Role.METADATA
    return _Role.UNKNOWN if phase in ("B", "E", "") else _Role.NOT_WORK  # flows, instants and counters
