"""One device's work in the order in which the host launched it. Steps are stretches of this order."""

import numpy as np

from horus_rules.graph.table import MISSING, Array, Table, follow, order_of
from horus_rules.graph.vocabulary import Direction, families, ops
from horus_rules.ingest.trace import Work
from horus_rules.units import MS

SILENCE = 10 * MS  # no step stands idle this long between preparing a batch and running it


def opens_replay(work: Table) -> Array:
    """Which rows are the first of a run from one replay."""
    opens: Array = (work.replay != MISSING) & (work.replay != np.append(MISSING, work.replay[:-1]))
    return opens


class Marks:
    """The positions in a stream at which something holds."""

    def __init__(self, holds: Array) -> None:
        self.positions, self._size = np.flatnonzero(holds), len(holds)

    def __len__(self) -> int:
        return len(self.positions)

    def first_from(self, position: Array) -> Array:
        """The first mark at or after each position; one past the stream's end if there is none."""
        return follow(self.positions, np.searchsorted(self.positions, position), self._size + 1)

    def last_before(self, position: Array) -> Array:
        return follow(self.positions, np.searchsorted(self.positions, position) - 1, MISSING)

    def count(self, first: Array, stop: Array) -> Array:
        counts: Array = np.searchsorted(self.positions, stop) - np.searchsorted(self.positions, first)
        return counts


class Stream:
    def __init__(self, work: Table) -> None:
        self.order = order_of(work.launched)
        columns = ("launched", "start", "end", "idle_before", "name", "family", "op", "work", "replay")
        self.events = events = work.only(*columns, "grid_x", "direction", "bytes")[self.order]

        opaque = events.work == Work.REPLAY
        model = opaque | self._in(
            events.family, families("gemm", "moe", "attention", "linear_attention", "norm")
        )
        self.opaque, self.model = Marks(opaque), Marks(model)
        self.forward = Marks(model | (events.replay != MISSING))
        self.to_host = Marks(events.direction == Direction.TO_HOST)
        self.silences = Marks(events.idle_before >= SILENCE)
        self.picks = self.op("pick")
        self.attention = self.family("attention", "linear_attention")

    def __len__(self) -> int:
        return len(self.events)

    def family(self, *names: str) -> Marks:
        return Marks(self._in(self.events.family, families(*names)))

    def op(self, *names: str) -> Marks:
        return Marks(self._in(self.events.op, ops(*names)))

    def position_at(self, host_time: Array) -> Array:
        return np.searchsorted(self.events.launched, host_time)

    def total(self, values: Array, first: Array, stop: Array) -> Array:
        running = np.append(0, np.cumsum(values))
        totals: Array = running[stop] - running[first]
        return totals

    @staticmethod
    def _in(codes: Array, wanted: list[int]) -> Array:
        table = np.zeros(256, bool)
        table[wanted] = True
        found: Array = table.take(codes)
        return found
