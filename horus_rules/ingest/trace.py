"""What a reader gives: one file's events as columns, in no order, with absolute times in nanoseconds."""

from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

import numpy as np

from horus_rules.graph.model import Numbering
from horus_rules.graph.table import MISSING, Array, Table
from horus_rules.units import counted


class Work(IntEnum):
    KERNEL = 0
    COPY = 1
    REPLAY = 2  # one that is recorded as a single interval


_Layout = dict[str, type]

# `name` and `shape` point into `Trace.texts`, `device` into `Trace.devices` and `host` into `Trace.hosts`.
_EVENT: _Layout = {"start": np.int64, "end": np.int64, "name": np.int32, "host": np.int32}
GEOMETRY = [f"{part}_{axis}" for part in ("grid", "block") for axis in "xyz"]
ACTIVITY: _Layout = {
    **_EVENT,
    **dict.fromkeys(GEOMETRY, np.int32),
    "work": np.int8,
    "device": np.int32,
    "stream": np.int64,
    "correlation": np.int64,
    "in_graph": np.bool_,
    "bytes": np.int64,
    "direction": np.int8,
    "pageable": np.bool_,
}
CALL: _Layout = {**_EVENT, "thread": np.int64, "correlation": np.int64}
SPAN: _Layout = {**_EVENT, "thread": np.int64, "kind": np.int8, "shape": np.int32}


def events(layout: _Layout, count: int = 0, **columns: Array | int) -> Table:
    """A table in that layout. A single value fills its column; a column not given is missing, or false."""

    def column(name: str, dtype: type) -> Array:
        values = columns.get(name, False if dtype is np.bool_ else MISSING)
        return (
            values.astype(dtype, copy=False)
            if isinstance(values, np.ndarray)
            else np.full(count, values, dtype)
        )

    table = Table()
    for name, dtype in layout.items():
        table.columns[name] = column(name, dtype)
    return table


@dataclass
class Device:
    index: int | None  # on its machine
    name: str | None
    label: str = ""  # any text from the trace that may hold its rank


@dataclass
class Host:
    pid: int | None
    name: str | None


@dataclass
class Trace:
    path: Path
    texts: Numbering[str] = field(default_factory=Numbering)
    activities: Table = field(default_factory=lambda: events(ACTIVITY))
    calls: Table = field(default_factory=lambda: events(CALL))
    spans: Table = field(default_factory=lambda: events(SPAN))
    devices: list[Device] = field(default_factory=list)
    hosts: list[Host] = field(default_factory=list)
    machine: str | None = None  # its host name
    header_rank: int | None = None
    has_no_gpu: bool = False  # by the header
    base: int = 0  # what the header said to add to each time
    cut: str | None = None  # if the file stops among its events, the warning that says so
    command: str = ""
    synthetic: bool = False
    warnings: list[str] = field(default_factory=list)
    diagnostics: list[str] = field(default_factory=list)  # the profiler's own, shown if it recorded nothing

    def warn_count(self, count: int | np.integer, noun: str, what_happened: str) -> None:
        if count:
            self.warnings.append(f"{counted(int(count), noun)} {what_happened}")
