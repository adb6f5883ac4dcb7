"""Reads the JSON that PyTorch's profiler (Kineto) writes on NVIDIA and AMD, ranks merged or not."""

import re
from collections import Counter
from enum import IntEnum
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from horus_rules.errors import ForeignFileError
from horus_rules.graph.model import Numbering
from horus_rules.graph.table import MISSING, Array, Table, concat, follow
from horus_rules.graph.vocabulary import Direction, SpanKind
from horus_rules.ingest.files import Advance, open_content
from horus_rules.ingest.readers.chrome_json import EventStream
from horus_rules.ingest.readers.kineto_events import (
    MALFORMED,
    NO_TIME,
    Event,
    decode_events,
    integers,
    triples,
    values,
)
from horus_rules.ingest.readers.kineto_tracks import Tracks
from horus_rules.ingest.trace import ACTIVITY, CALL, GEOMETRY, SPAN, Trace, Work, events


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
_DIRECTIONS = {
    r"Memset|FillBuffer": Direction.SET,
    r"Hto[DA]|HostToDevice": Direction.TO_DEVICE,
    r"[DA]toH|DeviceToHost": Direction.TO_HOST,
    r"[DA]to[DA]|DeviceToDevice": Direction.ON_DEVICE,
    r"PtoP": Direction.PEER,
}


def read_kineto(path: Path, advance: Advance) -> Trace:
    reader = _Reader(Trace(path))
    with open_content(path, advance) as content:
        stream = EventStream(content, reader.trace)
        for chunk in stream.chunks(decode_events):
            reader.add(*chunk)
    return reader.finish(stream.header)


class _Reader:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._tracks = Tracks()
        self._activities, self._calls, self._spans = [trace.activities], [trace.calls], [trace.spans]
        self._sorts: Numbering[tuple[str, str]] = Numbering()
        self._shapes: Numbering[bytes] = Numbering()
        self._unknown: Counter[str] = Counter()
        self._malformed = 0

    def add(self, chunk: list[Event], start: Array, end: Array) -> None:
        sort = self._sorts.add_all(values(chunk, "ph", "cat"))
        role = np.array([_role(*each) for each in self._sorts.all()], np.int8)[sort]
        untimed = (role < _Role.METADATA) & (start == NO_TIME)
        role[untimed] = _Role.NOT_WORK
        self._malformed += int(untimed.sum())

        def take(wanted: Array) -> tuple[list[Event], dict[str, Array]]:
            chosen = list(compress(chunk, wanted.tolist()))
            name = self.trace.texts.add_all(values(chosen, "name"))
            return chosen, {"start": start[wanted], "end": end[wanted], "name": name}

        self._add_spans(*take(role < _Role.CALL), kind=role[role < _Role.CALL])
        self._add_calls(*take(role == _Role.CALL))
        self._add_activities(*take(role == _Role.KERNEL), work=Work.KERNEL)
        self._add_activities(*take(role == _Role.COPY), work=Work.COPY)
        for event in compress(chunk, (role == _Role.METADATA).tolist()):
            self._tracks.describe(event)
        for event in compress(chunk, (role == _Role.UNKNOWN).tolist()):
            if event is MALFORMED:
                self._malformed += 1
            else:
                self._unknown[event.cat or "none"] += 1

    # Until `finish`, `thread` holds the number of a track.

    def _add_spans(self, spans: list[Event], columns: dict[str, Array], kind: Array) -> None:
        is_operator = kind == SpanKind.OPERATOR
        shape = np.full(len(spans), MISSING)
        shape[is_operator] = self._shapes.add_all(
            map(bytes, values(compress(spans, is_operator.tolist()), "args.shape"))
        )
        thread = self._tracks.of_host_events(spans)
        self._spans.append(events(SPAN, len(spans), **columns, thread=thread, kind=kind, shape=shape))

    def _add_calls(self, calls: list[Event], columns: dict[str, Array]) -> None:
        thread, correlation = self._tracks.of_host_events(calls), integers(calls, "args.correlation")
        self._calls.append(events(CALL, len(calls), **columns, thread=thread, correlation=correlation))

    def _add_activities(self, activities: list[Event], columns: dict[str, Array], work: Work) -> None:
        if not activities:
            return
        if work == Work.KERNEL:
            geometry = (*triples(activities, "args.grid"), *triples(activities, "args.block"))
            columns |= dict(zip(GEOMETRY, geometry, strict=True))
        else:
            columns["bytes"] = integers(activities, "args.size")
        stream = integers(activities, "args.stream")
        columns |= {
            "device": self._tracks.of_gpu_events(activities),
            "stream": np.where(stream == MISSING, integers(activities, "tid"), stream),
            "correlation": integers(activities, "args.correlation"),
            "in_graph": integers(activities, "args.graph") > 0,
        }
        self._activities.append(events(ACTIVITY, len(activities), work=work, **columns))

    def finish(self, header: dict[str, Any]) -> Trace:
        trace = self.trace
        trace.activities, trace.calls, trace.spans = map(concat, (self._activities, self._calls, self._spans))
        tables = (trace.activities, trace.calls, trace.spans)
        if self._unknown and not any(map(len, tables)):
            raise ForeignFileError(trace.path, "this Chrome trace was not written by PyTorch's profiler")
        trace.warn_count(self._malformed, "malformed or untimed event", "skipped.")
        kinds = ", ".join(category for category, _ in self._unknown.most_common(3))
        trace.warn_count(self._unknown.total(), "event", f"of an unknown category skipped ({kinds}).")

        base = header.get("baseTimeNanoseconds")
        for table in tables:
            # Kineto zeroes the time of an event that it could not place; leave that recognisable.
            placed = (table.start != 0) | (len(table) > 0 and np.median(table.start[:1001]) < 10**12)
            shift = placed * (base if isinstance(base, int) and 0 < base < 2**62 else 0)
            table.start, table.end = table.start + shift, table.end + shift
        shapes = trace.texts.add_all(
            " ".join(raw.decode(errors="replace").split()) or None for raw in self._shapes.all()
        )
        trace.spans.shape = follow(shapes, trace.spans.shape)
        _describe_copies(trace.activities, trace.texts.all())
        self._tracks.resolve(trace, header)

        distributed = header.get("distributedInfo")
        rank = distributed.get("rank") if isinstance(distributed, dict) else None
        trace.header_rank = rank if isinstance(rank, int) and 0 <= rank < 2**31 else None
        trace.synthetic = header.get("synthetic") is True
        return trace


def _role(phase: str, category: str) -> _Role:
    if phase == "X":
        return _ROLES.get(category.lower(), _Role.UNKNOWN)
    if phase == "M":
        return _Role.METADATA
    return _Role.UNKNOWN if phase in ("B", "E", "") else _Role.NOT_WORK  # flows, instants and counters


def _describe_copies(activities: Table, texts: list[str]) -> None:
    copies = np.flatnonzero(activities.work == Work.COPY)
    names, name_of = np.unique(activities.name[copies], return_inverse=True)
    described = [texts[name] for name in names]
    directions = [
        next((way for pattern, way in _DIRECTIONS.items() if re.search(pattern, text)), Direction.OTHER)
        for text in described
    ]
    activities.direction[copies] = np.array(directions, np.int8)[name_of]
    activities.pageable[copies] = np.array(["Pageable" in text for text in described], bool)[name_of]
