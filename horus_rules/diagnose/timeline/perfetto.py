"""Writes a stretch of a run as Chrome trace JSON, in the categories of PyTorch's profiler."""

from collections.abc import Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from horus_rules.diagnose.timeline.chart import Lane, Stretch
from horus_rules.diagnose.timeline.events import event_of
from horus_rules.errors import HorusError, InputError
from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Array
from horus_rules.units import US, format_moment

MOST_EVENTS = 500_000  # about 100 MB, and each is written by Python

Record = dict[str, Any]

_CATEGORIES = {
    "steps": "gpu_user_annotation",  # a track that readers know to be no work
    "gaps": "gpu_user_annotation",
    "batches": "gpu_user_annotation",
    "replays": "graph_replay",
    "kernels": "kernel",
    "copies": "gpu_memcpy",
    "calls": "cuda_runtime",
    "span.range": "user_annotation",
    "span.operator": "cpu_op",
    "span.python": "python_function",
    "span.overhead": "overhead",
}
_TABLES = ("steps", "gaps", "kernels", "copies", "replays", "spans", "calls", "batches")


def export(graph: Graph | None, load: Sequence[Lane], stretch: Stretch, folder: Path) -> Path:
    """Events are cut at the ends of the stretch. Times count from its start: Perfetto drops negative ones."""
    rows = {name: _rows(graph, name, stretch) for name in _TABLES} if graph else {}
    if (total := sum(map(len, rows.values()))) > MOST_EVENTS:
        raise HorusError(
            f"This range has {total:,} events, and at most {MOST_EVENTS:,} are exported. Zoom in."
        )
    tracks = _Tracks()
    counters = list(_counters(load, stretch, tracks))
    if not total and not counters:
        raise HorusError("This range has no events to export. Zoom out, or move to some.")
    header: Record = {"displayTimeUnit": "ns", "rangeStartNanoseconds": stretch[0]}
    if graph and graph.notes.synthetic:
        header["synthetic"] = True
    try:
        with _new_file(folder, "timeline_{}_{}".format(*map(format_moment, stretch))) as file:
            file.write(msgspec.json.encode(header)[:-1] + b',"traceEvents":[\n')
            for record in chain(_slices(graph, rows, stretch, tracks) if graph else (), counters):
                file.write(msgspec.json.encode(record) + b",\n")
            file.write(msgspec.json.encode(tracks.names)[1:] + b"}\n")
    except OSError as error:
        cause = f"the export could not be written here ({error.strerror})"
        raise InputError(folder, cause, "Start in a folder that you can write to.") from None
    return Path(file.name)


class _Tracks:
    """Perfetto drops an event that overlaps another on its track and does not nest, so those go apart."""

    def __init__(self) -> None:
        self.names: list[Record] = []
        self._pids: dict[str, int] = {}
        self._tids: dict[tuple[int, str, int], int] = {}
        self._open: dict[int, list[int]] = {}
        self._numbers = count(1)

    def process(self, name: str) -> int:
        if name not in self._pids:
            pid = self._pids[name] = next(self._numbers)
            self.names.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}})
        return self._pids[name]

    def thread(self, pid: int, name: str, start: int, end: int, nests: bool) -> int:
        """Events must come in order of start, the longer first."""
        for spill in count():
            if (tid := self._tids.get((pid, name, spill))) is None:
                tid = self._tids[pid, name, spill] = next(self._numbers)
                about = {"name": f"{name}, overlapping" if spill else name}
                self.names.append({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": about})
            ends = self._open.setdefault(tid, [])
            while ends and ends[-1] <= start:
                ends.pop()
            if not ends or (nests and end <= ends[-1]):
                ends.append(end)
                return tid
        raise AssertionError


def _rows(graph: Graph, name: str, stretch: Stretch) -> Array:
    table = graph[name]
    inside = (np.maximum(table.end, table.start + 1) > stretch[0]) & (table.start < stretch[1])
    return np.flatnonzero(inside & table.opaque if name == "replays" else inside)


def _slices(graph: Graph, rows: dict[str, Array], stretch: Stretch, tracks: _Tracks) -> Iterator[Record]:
    for rank in sorted(graph["devices"].rank.tolist()):
        tracks.process(f"rank {rank}")
    events = [event_of(graph, name, row) for name, own in rows.items() for row in own.tolist()]
    for event in sorted(events, key=lambda event: (event.start, -event.end)):
        assert event.table
        start, end = max(event.start, stretch[0]), min(event.end, stretch[1])
        process, thread, arguments = _place(graph, event.table, event.row)
        pid = tracks.process(process)
        if (start, end) != (event.start, event.end):
            arguments["whole duration (ns)"] = event.end - event.start
        yield {
            "ph": "X",
            "cat": _CATEGORIES.get(event.table) or _CATEGORIES[event.kind],
            "name": event.name,
            "pid": pid,
            "tid": tracks.thread(pid, thread, start, end, nests=event.table in ("spans", "calls")),
            "ts": (start - stretch[0]) / US,
            "dur": (end - start) / US,
            "args": arguments | {"kind": event.kind},
        }


def _place(graph: Graph, name: str, row: int) -> tuple[str, str, Record]:
    """An event's process, thread and arguments."""
    columns = graph[name].columns
    if name == "batches":
        return "scheduler", f"batches {columns['server'][row]}.{columns['replica'][row]}", {}
    if "device" in columns and (device := columns["device"][row]) != MISSING:
        rank = int(graph["devices"].rank[device])
        if "stream" not in columns:
            return f"rank {rank}", name, {}
        stream, launch = int(columns["stream"][row]), int(columns["launch"][row])
        arguments = {"device": rank, "stream": stream} | (
            {} if launch == MISSING else {"correlation": launch + 1}
        )
        return f"rank {rank}", f"stream {stream}", arguments
    hosts, host = graph["hosts"], columns["host"][row]
    process = f"host {host}: {graph.text(hosts.name[host]) or hosts.pid[host]}"
    thread = f"thread {columns['thread'][row]}" if "thread" in columns else name
    return process, thread, {"correlation": row + 1} if name == "calls" else {}


def _counters(load: Sequence[Lane], stretch: Stretch, tracks: _Tracks) -> Iterator[Record]:
    for lane in load:
        assert lane.gauge
        edges = lane.gauge.level.changes(*stretch)
        if not np.isnan(values := lane.gauge.level.means(edges)[0]).all():
            counter = {"ph": "C", "name": lane.name, "pid": tracks.process("load")}
            for moment, value in zip(edges.tolist(), np.nan_to_num(values).tolist(), strict=False):
                yield counter | {"ts": (moment - stretch[0]) / US, "args": {lane.gauge.unit: round(value, 6)}}


def _new_file(folder: Path, stem: str) -> IO[bytes]:
    for number in count(1):
        try:
            return (folder / f"{stem}{f'-{number}' * (number > 1)}.json").open("xb")
        except FileExistsError:
            continue
    raise AssertionError
