"""The graph in memory: a table for each kind of node, and the texts that their columns point into."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from io import BufferedIOBase
from itertools import chain, count
from typing import IO, Any, Generic, TypeVar, cast

import numpy as np
from isal.isal_zlib import crc32

from horus_rules.graph.members import Field
from horus_rules.graph.table import MISSING, Array, Table

T = TypeVar("T")


class Numbering(Generic[T]):
    """Numbers distinct values from 0, so that a column of names is a column of small integers."""

    def __init__(self) -> None:
        self._ids: defaultdict[T | None, int] = defaultdict(count().__next__, {None: MISSING})

    def add(self, value: T | None) -> int:
        return self._ids[value]

    def add_all(self, values: Iterable[T | None]) -> Array:
        return np.fromiter(map(self._ids.__getitem__, values), np.int32)

    def all(self) -> list[T]:
        return [value for value in self._ids if value is not None]


@dataclass
class Notes:
    """What is known of the input as a whole."""

    inputs: list[tuple[str, str]] = field(default_factory=list)  # path and kind
    warnings: list[str] = field(default_factory=list)
    partial: list[str] = field(default_factory=list)  # the inputs that were cut short
    lost_nodes: list[str] = field(default_factory=list)
    engine: str | None = None
    source_engine: str | None = None  # the engine whose source was indexed, if any was
    source_version: str | None = None
    synthetic: bool = False
    python_stacks: bool = False
    graph_capture_only: bool = False
    records_gc: bool = False
    gpus: int | None = None
    origin: int = 0  # the moment that times count from, since the epoch
    hardware: list[dict[str, Any]] = field(default_factory=list)  # each `hardware` row's entry in its file
    runs: list[dict[str, Any]] = field(default_factory=list)  # the starts of a log that has several


@dataclass
class Graph:
    tables: dict[str, Table]
    texts: list[str]
    notes: Notes

    def __getitem__(self, table: str) -> Table:
        return self.tables[table]

    def text(self, text_id: int) -> str | None:
        return None if text_id == MISSING else self.texts[text_id]

    def word(self, member: Field, code: int) -> str | None:
        """What a code in a text or choice column stands for."""
        return member.choices[code] if member.choices and code != MISSING else self.text(code)

    @property
    def events(self) -> dict[str, Table]:
        return {name: table for name, table in self.tables.items() if "duration" in table.columns}

    @property
    def size(self) -> int:
        """Of its columns, in bytes."""
        return sum(column.nbytes for table in self.tables.values() for column in table.columns.values())

    def write(self, file: IO[bytes]) -> None:
        """A line of JSON, each column's bytes, and a checksum. A zip of so many arrays is slow to open."""
        layout = {
            name: {column: (values.dtype.str, values.shape) for column, values in table.columns.items()}
            for name, table in self.tables.items()
        }
        header = json.dumps([self.texts, asdict(self.notes), layout]).encode() + b"\n"
        columns = (values for table in self.tables.values() for values in table.columns.values())
        checksum = 0
        for content in chain([header], map(_bytes_of, columns)):
            file.write(content)
            checksum = crc32(content, checksum)
        file.write(checksum.to_bytes(4))

    @classmethod
    def read(cls, file: IO[bytes]) -> "Graph":
        texts, notes, layout = json.loads(header := file.readline())
        tables, checksum = {name: Table() for name in layout}, crc32(header)
        for name, columns in layout.items():
            for column, (dtype, shape) in columns.items():
                values = np.empty(shape, dtype)
                if cast(BufferedIOBase, file).readinto(content := _bytes_of(values)) < len(content):
                    raise ValueError("the graph is cut short")
                checksum = crc32(content, checksum)
                tables[name].columns[column] = values
        if file.read(5) != checksum.to_bytes(4):
            raise ValueError("the graph is damaged")
        return cls(tables, texts, Notes(**notes))


def _bytes_of(values: Array) -> Any:
    """The array's own memory, unless that is scattered."""
    return values.ravel().view(np.uint8).data
