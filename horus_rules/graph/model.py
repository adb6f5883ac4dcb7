"""The graph in memory: a table for each kind of node, and the texts that their columns point into."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from itertools import count
from typing import IO, Any, Generic, TypeVar
from zipfile import ZipFile

import numpy as np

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

    def write(self, file: IO[bytes]) -> None:
        """Writes a zip of arrays, whose checksums give damage away."""
        arrays: dict[str, Any] = {
            f"{name}.{column}": values
            for name, table in self.tables.items()
            for column, values in table.columns.items()
        }
        header = json.dumps([self.texts, asdict(self.notes), len(arrays)]).encode()
        np.savez(file, header=np.frombuffer(header, np.uint8), **arrays)

    @classmethod
    def read(cls, file: IO[bytes]) -> "Graph":
        arrays = {}
        with ZipFile(file) as archive:
            for name in archive.namelist():
                with archive.open(name) as member:
                    arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member)
                    member.read()  # the checksum is tested only at the end
        texts, notes, written = json.loads(arrays.pop("header").tobytes())
        if len(arrays) != written:
            raise ValueError("the zip's directory, which has no checksum, is damaged")
        tables: dict[str, Table] = {}
        for key, values in arrays.items():
            name, column = key.split(".")
            tables.setdefault(name, Table()).columns[column] = values
        return cls(tables, texts, Notes(**notes))
