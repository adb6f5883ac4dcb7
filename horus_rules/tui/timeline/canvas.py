"""Draws a view, and lets the mouse move it."""

from collections.abc import Iterator
from itertools import compress, count, pairwise
from operator import is_not

import numpy as np
from rich.segment import Segment
from textual import events
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from horus_rules.diagnose.timeline.chart import Lane
from horus_rules.render.terminal import inert
from horus_rules.tui.timeline import axis, layout
from horus_rules.tui.timeline.cells import BLOCKS, Cell, Rows, clipped, event_cells, gauge_cells, write
from horus_rules.tui.timeline.names import EDGE, write_names
from horus_rules.tui.timeline.palette import CLASSES, Palette
from horus_rules.tui.timeline.view import View
from horus_rules.units import format_duration, format_value

_FEWEST_COLUMNS = 8


class Canvas(Widget):
    COMPONENT_CLASSES = CLASSES
    ALLOW_SELECT = False

    class Changed(Message):
        """The view, the size or the theme has changed, and the screen should draw again."""

    class Opened(Message):
        """The event under the cursor was clicked twice."""

    def __init__(self) -> None:
        super().__init__()
        self.view: View | None = None
        self._palette: Palette | None = None
        self._gutter = 0
        self._strips: list[Strip] = []
        self._lane_at: list[Lane | None] = []  # for each line
        self._cells: dict[tuple[Lane, int, int, int, int], Rows] = {}  # of the last drawing
        self._grabbed: int | None = None
        self._dragged = False

    @property
    def palette(self) -> Palette:
        self._palette = self._palette or Palette(self)
        return self._palette

    @property
    def unready(self) -> list[Lane]:
        return [lane for lane in dict.fromkeys(self._lane_at) if lane and not lane.is_ready]

    def draw(self) -> None:
        self.refresh()
        if not (view := self.view) or not self.size.area:
            self._strips, self._lane_at = [], []
            return
        self._gutter = layout.label_width(view.chart, self.size.width)
        view.resize(max(self.size.width - self._gutter - 1, _FEWEST_COLUMNS))
        kept, self._cells, muted = self._cells, {}, self.palette.style("muted")
        origin, ruler = axis.ruler(view, self.palette)
        if ruler[view.column][0] in " ▏":
            ruler[view.column] = ("▼", self.palette.style("cursor"))
        lines: list[tuple[Lane | None, list[Cell]]] = [(None, self._text(origin, right=True) + ruler)]
        for band in layout.bands(view, self.size.height - 2):
            if band.lane is None:
                lines.append((None, self._text(band.label, view.width)))
                continue
            rows = self._with_cursor(view, band.lane, self._lane_cells(view, band.lane, band.height, kept))
            lines += ((band.lane, a + b) for a, b in zip(self._labels(view, band), rows, strict=True))
        blank = [(" ", muted)] * (self._gutter + view.width)
        lines = [*lines, *[(None, blank)] * self.size.height][: max(self.size.height - 1, 0)]
        for lane, cells in lines[1:]:
            if cells[self._gutter + view.column][0] == " " and lane is None:
                cells[self._gutter + view.column] = ("│", self.palette.style("cursor", faint=True))
        length = format_duration(view.end - view.start)
        lines.append((None, self._text(length, right=True) + axis.position_bar(view, self.palette)))
        self._lane_at = [lane for lane, _ in lines]
        self._strips = [_strip([*cells, (" ", muted)]) for _, cells in lines]

    def render_line(self, y: int) -> Strip:
        return self._strips[y] if y < len(self._strips) else Strip.blank(self.size.width, self.rich_style)

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._palette, self._cells = None, {}
        self.post_message(self.Changed())

    def on_resize(self) -> None:
        self.post_message(self.Changed())

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._grabbed, self._dragged = event.x, False

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self.view and event.button and self._grabbed not in (None, event.x):
            assert self._grabbed is not None
            self.view.pan(self._grabbed - event.x)
            self._grabbed, self._dragged = event.x, True
            self.post_message(self.Changed())

    def on_click(self, event: events.Click) -> None:
        if not (view := self.view) or self._dragged:
            return
        column, lane = event.x - self._gutter, self._lane_at[event.y]
        if column < 0 and lane:
            view.point(lane)
            lane.is_open = bool(lane.children) and not lane.is_open
        elif event.y == len(self._lane_at) - 1:
            first, last = view.chart.whole
            view.pan(
                (first + (last - first) * column // view.width - view.start) // view.step - view.width // 2
            )
        else:
            view.point(lane or view.lane, column)
        self.post_message(self.Opened() if event.chain > 1 and column >= 0 and lane else self.Changed())

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._scrolled(event, -1)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._scrolled(event, 1)

    def on_mouse_scroll_left(self, event: events.MouseScrollLeft) -> None:
        self._scrolled(event, -1, sideways=True)

    def on_mouse_scroll_right(self, event: events.MouseScrollRight) -> None:
        self._scrolled(event, 1, sideways=True)

    def _scrolled(self, event: events.MouseEvent, by: int, sideways: bool = False) -> None:
        if not (view := self.view):
            return
        if sideways or event.shift:
            view.pan(by * max(view.width // 16, 1))
        elif (column := event.x - self._gutter) < 0:
            view.change_lane(by)
        else:
            if (lane := self._lane_at[event.y] or view.lane, column) != (view.lane, view.column):
                view.point(lane, column)
            view.zoom(1.5**by)
        self.post_message(self.Changed())

    def _lane_cells(
        self, view: View, lane: Lane, height: int, kept: dict[tuple[Lane, int, int, int, int], Rows]
    ) -> Rows:
        if not lane.is_ready:
            return [[("…", self.palette.style("muted", "lane", faint=True))] * view.width] * height
        key, paint = (
            (lane, view.start, view.step, view.width, height),
            gauge_cells if lane.gauge else event_cells,
        )
        if (rows := kept.get(key)) is None:
            rows = paint(lane, view.edges, height, self.palette)
            write_names(rows, lane, view.edges, self.palette)
        self._cells[key] = rows
        return rows

    def _with_cursor(self, view: View, lane: Lane, rows: Rows) -> Rows:
        """It covers one cell of its own lane, and elsewhere shows only where there is nothing."""
        rows, column, palette = [[*row] for row in rows], view.column, self.palette
        for row in rows:
            if row[column] == (" ", palette.style("text", "lane")):
                row[column] = ("│", palette.style("cursor", "lane", faint=True))
        if lane is view.lane:
            glyph = rows[0][column][0]
            is_written = palette.has_colour and glyph not in f"{BLOCKS}{EDGE}│_·"
            style = (
                palette.written_on("cursor", True) if palette.has_colour else palette.style("text", bold=True)
            )
            rows[0][column] = (glyph if is_written else "◆", style)
        return rows

    def _labels(self, view: View, band: layout.Band) -> Iterator[list[Cell]]:
        assert band.lane
        lane, figure, scale = band.lane, band.lane.figure, ""
        if lane.gauge:
            (mean,), _ = lane.levels(np.array(view.under_cursor))
            figure = "" if np.isnan(mean) else format_value(round(float(mean), 3), lane.gauge.unit)
            top = float(lane.gauge.top)
            scale = f"  0 to {format_value(top, lane.gauge.unit)}" if top else "  always 0"
        room = self._gutter - 1 - len(figure)
        name = f"{clipped(inert(band.label), room - bool(figure)):<{room}}{figure}"
        cells = self._text("")
        write(
            cells,
            0,
            name,
            self.palette.written_on("cursor", True) if lane is view.lane else self.palette.style("text"),
        )
        yield cells
        yield from (self._text(scale if row == 1 else "") for row in range(1, band.height))

    def _text(self, text: str, more: int = 0, right: bool = False) -> list[Cell]:
        """Cells for the labels' column, and `more` beyond it."""
        style, room = self.palette.style("muted"), self._gutter + more - 1
        cells = [(" ", style)] * (room + 1)
        write(cells, max(room - len(text), 0) * right, clipped(text, room), style)
        return cells


def _strip(cells: list[Cell]) -> Strip:
    """Styles come from one cache, and comparing them by identity is several times quicker."""
    glyphs, styles = zip(*cells, strict=True)
    text, changes = "".join(glyphs), compress(count(1), map(is_not, styles, styles[1:]))
    runs = pairwise([0, *changes, len(text)])
    return Strip([Segment(text[first:stop], styles[first]) for first, stop in runs], len(text))
