"""One row of a timeline, which says how any stretch of time was spent in a few binary searches."""

from functools import reduce

import numpy as np

from horus_rules.diagnose.timeline.kinds import KINDS, kinds_of
from horus_rules.graph.intervals import EARLIEST, LATEST, reach_before
from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Array, Table, concat

_BLOCK = 32  # sums are kept before each block of pieces, and made afresh inside one


def pieces(start: Array, end: Array, kind: Array | int, row: Array) -> Table:
    """Intervals in order, cut so that none overlap: the earlier start wins, as in the ledger."""
    kinds = np.broadcast_to(kind, len(row)).astype(np.int8)
    cut = Table(start=start, end=end, kind=kinds, row=row.astype(np.int32))
    if (start[1:] < start[:-1]).any():
        cut = cut.sorted_by(start)
    cut.start = np.maximum(reach_before(cut.end), cut.start)
    return cut[cut.end > cut.start]


def pieces_of(graph: Graph, name: str, rows: Array) -> Table:
    table = graph[name]
    return pieces(table.start[rows], table.end[rows], kinds_of(name, table, rows), rows)


def layered(*layers: Table) -> Table:
    """Each layer shows only where those before it have nothing."""
    return reduce(_over, layers)


def _over(top: Table, below: Table) -> Table:
    if not len(top) or not len(below):
        return top if len(top) else below
    hole_start, hole_end = np.append(EARLIEST, top.end), np.append(top.start, LATEST)
    first = np.searchsorted(hole_end, below.start, side="right")
    counts = np.searchsorted(hole_start, below.end) - first
    shown = below[np.repeat(np.arange(len(below)), counts)]
    hole = np.arange(len(shown)) + np.repeat(first - (np.cumsum(counts) - counts), counts)
    shown.start, shown.end = np.maximum(shown.start, hole_start[hole]), np.minimum(shown.end, hole_end[hole])
    both = concat([top, shown[shown.end > shown.start]])
    return both[np.argsort(both.start, kind="stable")]


class Track:
    """Pieces of events, in order and apart."""

    def __init__(self, pieces: Table) -> None:
        self.pieces = pieces
        present = np.bincount(pieces.kind, minlength=len(KINDS)) > 0
        self.kinds = np.flatnonzero(present)
        self._slot = np.cumsum(present) - 1
        blocks, width = len(pieces) // _BLOCK + 2, len(self.kinds)
        cell = (np.arange(len(pieces)) // _BLOCK + 1) * width + self._slot[pieces.kind]
        sums = np.bincount(cell, pieces.end - pieces.start, blocks * width)
        self._before = sums.astype(np.int64).reshape(blocks, width).cumsum(axis=0)

    def times(self, edges: Array) -> Array:
        """For each column between the edges, its nanoseconds of each of `kinds`."""
        every, width = self.pieces, len(self.kinds)
        if not width:
            return np.zeros((len(edges) - 1, 0), np.int64)
        block = np.searchsorted(every.end, edges, side="right") // _BLOCK
        wanted = block[:, None] * _BLOCK + np.arange(_BLOCK)
        near = every.only("start", "end", "kind")[np.minimum(wanted, len(every) - 1)]
        passed = (np.clip(edges[:, None], near.start, near.end) - near.start) * (wanted < len(every))
        cell = np.arange(len(edges))[:, None] * width + self._slot[near.kind]
        inside = np.bincount(cell.ravel(), passed.ravel(), len(edges) * width)
        passed_by: Array = self._before[block] + inside.astype(np.int64).reshape(-1, width)
        return np.diff(passed_by, axis=0)

    def at(self, times: Array) -> Array:
        """The piece at each moment, or -1."""
        found = np.searchsorted(self.pieces.end, times, side="right")
        begun = np.searchsorted(self.pieces.start, times, side="right")
        return np.where(begun > found, found, MISSING)

    def between(self, start: int, end: int) -> range:
        first = np.searchsorted(self.pieces.end, start, side="right")
        return range(first, np.searchsorted(self.pieces.start, end))

    def largest(self, start: int, end: int) -> int | None:
        """The piece that fills most of a stretch."""
        if not (inside := self.between(start, end)):
            return None
        own = self.pieces[inside.start : inside.stop]
        return inside.start + int((np.minimum(own.end, end) - np.maximum(own.start, start)).argmax())
