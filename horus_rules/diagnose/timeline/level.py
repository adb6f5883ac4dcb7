"""A figure that changes over time, such as the length of the queue."""

import numpy as np

from horus_rules.graph.table import Array


class Level:
    """Where readings overlap, as those of several schedulers do, it is their mean."""

    def __init__(self, start: Array, end: Array, values: Array) -> None:
        self._moments, place = np.unique(np.append(start, end), return_inverse=True)
        readings = np.bincount(place, np.repeat([1, -1], len(values))).cumsum()
        total = np.bincount(place, np.append(values, -values)).cumsum().round(9)
        # From each moment to the next: the level, and whether there is one.
        self._heights = np.column_stack([total / np.maximum(readings, 1), np.ones(len(total))])
        self._heights[readings == 0] = 0
        areas = self._heights[:-1] * np.diff(self._moments)[:, None]
        self._before = np.vstack([[0, 0], areas.cumsum(axis=0)])

    def means(self, edges: Array) -> tuple[Array, Array]:
        """For each column: the mean while there is a reading, else NaN, and the share that has one."""
        edges_inside = np.clip(edges, self._moments[0], self._moments[-1])
        latest = np.searchsorted(self._moments, edges_inside, side="right") - 1
        since = self._heights[latest] * (edges_inside - self._moments[latest])[:, None]
        # Two differences, since the sums are too large to keep the last nanoseconds of both.
        area, known = (np.diff(self._before[latest], axis=0) + np.diff(since, axis=0)).T
        return np.where(known > 0, area / np.maximum(known, 1), np.nan), known / np.diff(edges)

    def changes(self, start: int, end: int) -> Array:
        """The ends of a stretch, and the moments between at which the level may change."""
        inside = self._moments[(self._moments > start) & (self._moments < end)]
        return np.concatenate([[start], inside, [end]])
