"""Names rows of the graph, without their values."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from horus_rules.graph.table import Array


@dataclass(frozen=True)
class Row:
    table: str
    id: int


@dataclass(frozen=True, eq=False)
class Rows:
    title: str
    table: str
    ids: "Array"


@dataclass(frozen=True, eq=False)
class Events:
    """Intervals in order of their start, as columns."""

    title: str
    start: "Array"
    end: "Array"
    device: "Array"  # a row of `devices`, or -1
    rows: Rows | None  # in the same order; None for intervals that a rule made up
