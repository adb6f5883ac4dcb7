"""Which part of a chart is in sight, and where the cursor is."""

from collections.abc import Iterator, Sequence

import numpy as np

from horus_rules.diagnose.timeline.chart import Chart, Lane, Stretch
from horus_rules.diagnose.timeline.events import Event
from horus_rules.diagnose.timeline.marks import Marks
from horus_rules.graph.table import Array

_AROUND_AN_EVENT = 3  # the view that shows one is this many times its length


class View:
    """A column is a whole number of nanoseconds, and a pan a whole number of columns, so nothing flickers."""

    def __init__(self, chart: Chart, width: int) -> None:
        self.chart, self.width = chart, width
        self.marks: Marks | None = None
        self.mark = 0  # the last one visited
        self.lane = next((lane for lane in chart.lanes if lane.is_rank), (chart.lanes or chart.load)[0])
        self.moment = sum(chart.home) // 2
        self.scrolled = 0  # lanes above the top
        self._chosen: Event | None = None
        self.fit(chart.home)

    @property
    def end(self) -> int:
        return self.start + self.step * self.width

    @property
    def edges(self) -> Array:
        return self.start + self.step * np.arange(self.width + 1)

    @property
    def column(self) -> int:
        return (self.moment - self.start) // self.step

    @property
    def under_cursor(self) -> Stretch:
        start = self.start + self.column * self.step
        return start, start + self.step

    @property
    def tree(self) -> list[tuple[Lane, int]]:
        """The chart's lanes that are not closed away, each with its depth."""
        return list(_opened(self.chart.lanes, 0))

    @property
    def lanes(self) -> list[Lane]:
        return [*filter(None, [self.marks]), *(lane for lane, _ in self.tree), *self.chart.load]

    @property
    def event(self) -> Event | None:
        """The one that was gone to, else the one that fills most of the cursor's column."""
        if self._chosen or not self.lane.is_ready:
            return self._chosen
        piece = self.lane.track.largest(*self.under_cursor)
        return None if piece is None else self.lane.event(piece)

    @property
    def is_chosen(self) -> bool:
        return self._chosen is not None

    def fit(self, stretch: Stretch) -> None:
        self._asked: Stretch | None = stretch
        self.step = min(max(-((stretch[0] - stretch[1]) // self.width), 1), self._widest)
        self._place(stretch[0])

    def resize(self, width: int) -> None:
        if width != self.width:
            stretch, self.width = self._asked or (self.start, self.end), width
            self.fit(stretch)

    def zoom(self, factor: float) -> None:
        """The cursor keeps its column, and its event, so that zooming in arrives at that event."""
        if event := self.event:
            self._choose(event, self.under_cursor)
        column, self._asked = self.column, None
        self.step = min(max(round(self.step * factor), 1), self._widest)
        self._place(self.moment - column * self.step - self.step // 2)

    def pan(self, columns: int) -> None:
        """The cursor keeps its column."""
        column, self._asked = self.column, None
        self._place(self.start + columns * self.step)
        self.point(self.lane, column)

    def move(self, columns: int) -> None:
        column = self.column + columns
        if not 0 <= column < self.width:
            self.pan(columns * max(self.width // 8, 1))
        else:
            self.point(self.lane, column)

    def point(self, lane: Lane, column: int | None = None) -> None:
        self.lane, self._chosen = lane, None
        if column is not None:
            self.moment = self.start + min(max(column, 0), self.width - 1) * self.step + self.step // 2
        elif lane.is_single and len(lane.track.pieces):
            event = lane.event(0)
            self._choose(event, (event.start, event.end))
            self._reveal()

    def change_lane(self, by: int) -> None:
        lanes = self.lanes
        self.point(lanes[min(max(lanes.index(self.lane) + by, 0), len(lanes) - 1)])

    def toggle(self) -> None:
        """Opens or closes the cursor's lane, or else closes the one that it lies in."""
        if not self.lane.children:
            self.point(next((lane for lane, _ in self.tree if self.lane in lane.children), self.lane))
        self.lane.is_open = bool(self.lane.children) and not self.lane.is_open

    def next_event(self, by: int) -> None:
        """Passes over those in the cursor's own column only if none was chosen."""
        if not self.lane.is_ready:
            return
        track = self.lane.track
        here = track.between(*((self.moment, self.moment + 1) if self._chosen else self.under_cursor))
        if 0 <= (piece := here.stop if by > 0 else here.start - 1) < len(track.pieces):
            start, end = int(track.pieces.start[piece]), int(track.pieces.end[piece])
            self._choose(self.lane.event(piece), (start, min(end, start + 2 * self.step)))
            self._reveal()

    def fit_event(self) -> None:
        if event := self.event:
            self._choose(event, (event.start, event.end))
            margin = max(event.end - event.start, self.width) * (_AROUND_AN_EVENT - 1) // 2
            self.fit((event.start - margin, event.end + margin))

    def show_marks(self, marks: Marks | None) -> None:
        if self.lane is self.marks:
            self.change_lane(1)
        self.marks = marks
        if marks:
            self._visit(marks.longest(self.chart.focus))

    def next_mark(self, by: int) -> None:
        """Counts from the last one visited while the cursor is on it, and from the cursor otherwise."""
        assert self.marks
        if self._chosen == self.marks.mark(self.mark):
            self._visit((self.mark + by) % len(self.marks))
        else:
            self._visit((self.marks.after(self.moment) - (by < 0)) % len(self.marks))

    def _visit(self, number: int) -> None:
        assert self.marks
        self.mark, event = number, self.marks.mark(number)
        *outer, self.lane = (event.table and self.chart.path_to(event.table, event.row)) or [self.marks]
        for lane in outer:
            lane.is_open = True
        self._choose(event, (event.start, event.end))
        # The scale is kept while it suits, so that one piece can be compared with the next.
        if event.end > event.start and not 3 <= (event.end - event.start) / self.step <= self.width * 0.8:
            self.fit_event()
        elif event.start < self.start or event.end > self.end:
            self._centre()

    def _choose(self, event: Event, within: Stretch) -> None:
        self._chosen = event
        self.moment = (max(event.start, within[0]) + min(event.end, within[1])) // 2

    def _reveal(self) -> None:
        if not self.start <= self.moment < self.end:
            self._centre()

    def _centre(self) -> None:
        self._asked = None
        self._place(self.moment - self.step * (self.width // 2))

    def _place(self, start: int) -> None:
        first, last = self.chart.whole
        self.start = max(min(start, last - self.step * self.width), first)
        if not self.start <= self.moment < self.end:
            self.moment = min(max(self.moment, self.start), self.end - 1)
            if self._chosen and not self._chosen.start <= self.moment <= self._chosen.end:
                self._chosen = None

    @property
    def _widest(self) -> int:
        return -((self.chart.whole[0] - self.chart.whole[1]) // self.width)


def _opened(lanes: Sequence[Lane], depth: int) -> Iterator[tuple[Lane, int]]:
    for lane in lanes:
        yield lane, depth
        if lane.is_open:
            yield from _opened(lane.children, depth + 1)
