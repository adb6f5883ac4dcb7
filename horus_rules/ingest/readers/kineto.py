"""Reads the JSON that PyTorch's profiler (Kineto) writes on NVIDIA and AMD, ranks merged or not."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from horus_rules import limits
from horus_rules.errors import ForeignFileError, InputError
from horus_rules.graph.table import Table, drained, follow
from horus_rules.graph.vocabulary import Direction
from horus_rules.ingest.files import Advance, open_content
from horus_rules.ingest.readers.chrome_json import EventStream
from horus_rules.ingest.readers.kineto_chunk import Chunk, parse_chunk
from horus_rules.ingest.readers.kineto_tracks import Tracks
from horus_rules.ingest.trace import Trace, Work
from horus_rules.units import SECOND

_DIRECTIONS = {
    r"Memset|FillBuffer": Direction.SET,
    r"Hto[DA]|HostToDevice": Direction.TO_DEVICE,
    r"[DA]toH|DeviceToHost": Direction.TO_HOST,
    r"[DA]to[DA]|DeviceToDevice": Direction.ON_DEVICE,
    r"PtoP": Direction.PEER,
}


def read_kineto(path: Path, advance: Advance) -> Trace:
    trace, tracks = Trace(path), Tracks()
    with open_content(path, advance) as content:
        stream = EventStream(content, trace)
        chunks = [_renumbered(chunk, trace, tracks) for chunk in stream.parse(parse_chunk)]
    if max(len({pid for pid, _ in tracks.threads.all()}), len(tracks.gpus.all())) > limits.TRACKS:
        cause = f"it has over {limits.TRACKS:,} processes or GPUs"
        raise InputError(path, cause, "Give each rank's own file, and not a merge of them.")
    trace.activities = drained([chunk.activities for chunk in chunks])
    trace.calls = drained([chunk.calls for chunk in chunks])
    trace.spans = drained([chunk.spans for chunk in chunks])

    unknown = sum((chunk.unknown for chunk in chunks), Counter[str]())
    if unknown and not any(map(len, (trace.activities, trace.calls, trace.spans))):
        raise ForeignFileError(path, "this Chrome trace was not written by PyTorch's profiler")
    trace.warn_count(sum(chunk.malformed for chunk in chunks), "malformed or untimed event", "skipped.")
    commonest = ", ".join(category for category, _ in unknown.most_common(3))
    trace.warn_count(unknown.total(), "event", f"of an unknown category skipped ({commonest}).")

    _describe_copies(trace.activities, trace.texts.all())
    _apply_header(trace, stream.header)
    tracks.resolve(trace, stream.header)
    return trace


def _renumbered(chunk: Chunk, trace: Trace, tracks: Tracks) -> Chunk:
    """Trades the chunk's own numbering for the whole file's."""
    names, threads = trace.texts.add_all(chunk.names), tracks.threads.add_all(chunk.threads)
    for table in (chunk.activities, chunk.calls, chunk.spans):
        table.name = names[table.name]
    for table in (chunk.calls, chunk.spans):
        table.thread = threads[table.thread]
    chunk.spans.shape = follow(trace.texts.add_all(chunk.shapes), chunk.spans.shape)
    chunk.activities.device = tracks.gpus.add_all(chunk.gpus)[chunk.activities.device]
    tracks.process_names |= chunk.process_names
    chunk.names, chunk.shapes = [], []
    return chunk


def _apply_header(trace: Trace, header: dict[str, Any]) -> None:
    distributed = header.get("distributedInfo")
    rank = distributed.get("rank") if isinstance(distributed, dict) else None
    trace.header_rank = rank if isinstance(rank, int) and 0 <= rank < 2**31 else None
    trace.machine = name if isinstance(name := header.get("host_name"), str) else None
    trace.synthetic = header.get("synthetic") is True
    trace.has_no_gpu = header.get("deviceProperties") == []

    base = header.get("baseTimeNanoseconds")
    trace.base = base if isinstance(base, int) and 0 < base < 2**62 else 0
    for table in (trace.activities, trace.calls, trace.spans):
        # Kineto zeroes the time of an event that it cannot place. Move it where screening will count it.
        if len(table) and np.median(table.start[:1001]) > 1000 * SECOND:
            table.end[table.start == 0] = table.start[table.start == 0] = -(2**61)
        if trace.base:
            table.start, table.end = table.start + trace.base, table.end + trace.base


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
