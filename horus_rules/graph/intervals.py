"""Arithmetic on half-open intervals of integer nanoseconds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from horus_rules.graph.table import Array, follow, order_of

EARLIEST = -(2**62)
LATEST = 2**62


def reach_before(end: Array) -> Array:
    """For intervals in order of start: the latest end among those before each."""
    return np.maximum.accumulate(np.append(EARLIEST, end))[:-1]


@dataclass(frozen=True)
class Coverage:
    """Disjoint intervals in order."""

    start: Array
    end: Array

    @classmethod
    def of(cls, start: Array, end: Array) -> "Coverage":
        """The union of any intervals."""
        if not len(start):
            return cls(start, end)
        order = order_of(start)
        start, reach = start[order], np.maximum.accumulate(end[order])
        breaks = start[1:] > reach[:-1]
        return cls(start[np.append(True, breaks)], reach[np.append(breaks, True)])

    @property
    def length(self) -> int:
        return int(self._before[-1])

    def until(self, time: Array) -> Array:
        """How much is covered before each time."""
        begun = np.searchsorted(self.start, time, side="right")
        unfinished = np.maximum(follow(self.end, begun - 1, EARLIEST) - time, 0)
        covered: Array = self._before[begun] - unfinished
        return covered

    def within(self, start: Array, end: Array) -> Array:
        """How much of each interval is covered."""
        covered: Array = self.until(end) - self.until(start)
        return covered

    @cached_property
    def _before(self) -> Array:
        return np.append(0, np.cumsum(self.end - self.start))
