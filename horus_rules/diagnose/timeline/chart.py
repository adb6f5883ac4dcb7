"""Lanes on one time axis."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from horus_rules.diagnose.timeline.events import Event, event_of
from horus_rules.diagnose.timeline.kinds import TABLE_OF_KIND
from horus_rules.diagnose.timeline.level import Level
from horus_rules.diagnose.timeline.track import Track
from horus_rules.graph.intervals import EARLIEST, LATEST
from horus_rules.graph.model import Graph
from horus_rules.graph.table import Array, Table

Stretch = tuple[int, int]


@dataclass(frozen=True)
class Gauge:
    level: Level
    unit: str
    top: float


@dataclass(eq=False)
class Lane:
    """Its track is made on first use, since most lanes of a large run are never looked at."""

    name: str
    graph: Graph
    cut: Callable[[], Table]  # gives its pieces
    about: str = ""
    children: list["Lane"] = field(default_factory=list)
    is_open: bool = False
    holds: Callable[[str, int], bool] = lambda table, row: False  # whether an event is at home here
    is_rank: bool = False
    gauge: Gauge | None = None
    is_single: bool = False  # it has one event, whose name may go beside it
    figure: str = ""  # goes beside its own name
    traced: Stretch = (EARLIEST, LATEST)  # outside it, nothing is known
    shift: int = 0  # from its run's clock to the chart's
    side: str = ""  # `before` or `after`, where two runs are compared
    _track: Track | None = field(default=None, init=False)

    @property
    def is_ready(self) -> bool:
        return self._track is not None

    @property
    def track(self) -> Track:
        if self._track is None:
            pieces = self.cut()[:]
            if self.shift:
                pieces.start, pieces.end = pieces.start + self.shift, pieces.end + self.shift
            self._track = Track(pieces)
        return self._track

    def untraced(self, edges: Array) -> Array:
        """For each column, its nanoseconds that the trace does not reach."""
        reached: Array = np.clip(edges - self.shift, *self.traced)
        return np.diff(edges - reached)

    def levels(self, edges: Array) -> tuple[Array, Array]:
        """As `Level.means`, for a gauge."""
        assert self.gauge
        return self.gauge.level.means(edges - self.shift)

    def event(self, piece: int) -> Event:
        """The whole event, of which others may hide a part."""
        pieces = self.track.pieces
        return event_of(self.graph, TABLE_OF_KIND[pieces.kind[piece]], int(pieces.row[piece]), self.shift)


@dataclass(eq=False)
class Chart:
    name: str
    lanes: list[Lane]
    load: list[Lane]  # gauges, to go beneath
    whole: Stretch
    home: Stretch  # what to show first
    focus: Stretch  # what the rules judged
    note: str = ""  # what it shows, or with no lanes why it is empty
    zero: int = 0  # the moment that its ruler counts from
    figures: str = ""  # a heading for those of its lanes

    def path_to(self, table: str, row: int) -> list[Lane]:
        """An event's lane, after those that it lies in."""
        return next((path for path in paths([*self.lanes, *self.load]) if path[-1].holds(table, row)), [])


def paths(lanes: Sequence[Lane]) -> Iterator[list[Lane]]:
    """Each lane at any depth, after those that it lies in."""
    for lane in lanes:
        yield [lane]
        yield from ([lane, *path] for path in paths(lane.children))


def around(*stretches: Stretch) -> Stretch:
    start = min((int(start) for start, _ in stretches), default=0)
    return start, max([start + 1, *(int(end) for _, end in stretches)])
