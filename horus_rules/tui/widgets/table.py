"""A table that asks only for the rows in view, so that a million cost as little as ten."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.segment import Segment
from textual import events
from textual.binding import Binding, BindingType
from textual.cache import LRUCache
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.visual import Visual

from horus_rules.tui.text import plain
from horus_rules.tui.widgets.pane import moving, vi_keys
from horus_rules.tui.widgets.sheet import GAP, MARGIN, Cells, Column, Sheet, breadth, shared_out

__all__ = ["Cells", "Column", "PagedTable", "Sheet"]

_PAGE, _SIDEWAYS = 64, 16
_HEADER = -1  # as a row


class PagedTable(ScrollView, can_focus=True):
    ALLOW_SELECT = False
    COMPONENT_CLASSES: ClassVar[set[str]] = {"table--header", "table--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        *vi_keys("move(1)", "move(-1)", "scroll_home", "scroll_end"),
        Binding("down", "move(1)", show=False),
        Binding("up", "move(-1)", show=False),
        moving("h", "scroll_left", "Left, right", "←"),
        moving("l", "scroll_right", "Left, right", "→"),
        Binding("enter", "choose", show=False),
    ]

    @dataclass
    class _AtRow(Message):
        table: "PagedTable"
        row: int

        @property
        def control(self) -> "PagedTable":
            return self.table

    class Moved(_AtRow):
        """The cursor is on another row, or the sheet is new."""

    class Chosen(_AtRow):
        """By enter, or a click on the cursor's row."""

    @dataclass
    class HeaderClicked(Message):
        column: str

    def __init__(
        self, title: str = "", id: str | None = None, classes: str = "pane", has_cursor: bool = True
    ) -> None:
        super().__init__(id=id, classes=classes)
        self.border_title = plain(title)
        self.sheet, self.cursor = Sheet(), 0
        self.can_focus = self._has_cursor = has_cursor
        self._pages: dict[int, Sequence[Cells]] = {}
        self._wanted: list[int] = []  # each column's widest cell so far
        self._widths: list[int] = []
        self._centred = False
        # Else enter is the screen's, to name in the footer. With priority it would overtake the keys before.
        self.takes_enter = True
        self._drawn: LRUCache[object, Strip] = LRUCache(4 * _PAGE)

    def show(self, sheet: Sheet, cursor: int = 0) -> None:
        self.sheet, self._pages, self._centred = sheet, {}, True
        self._drawn.clear()
        self._wanted = [len(column.name) for column in sheet.columns]
        self.scroll_to(x=0, animate=False, immediate=True)
        self.move_to(cursor)
        self.refresh(layout=True)

    def move_to(self, row: int) -> None:
        self.cursor = max(min(row, self.sheet.count - 1), 0)
        if self.sheet.count:
            self.post_message(self.Moved(self, self.cursor))
        self._fit()

    def action_move(self, rows: int) -> None:
        self._centred = False
        self.move_to(self.cursor + rows)

    def action_page_down(self) -> None:
        self.action_move(self._rows_in_view)

    def action_page_up(self) -> None:
        self.action_move(-self._rows_in_view)

    def action_scroll_home(self) -> None:
        self.action_move(-self.sheet.count)

    def action_scroll_end(self) -> None:
        self.action_move(self.sheet.count)

    def action_scroll_left(self) -> None:
        self.scroll_relative(x=-_SIDEWAYS, animate=False)

    def action_scroll_right(self) -> None:
        self.scroll_relative(x=_SIDEWAYS, animate=False)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "choose" or self.takes_enter

    def action_choose(self) -> None:
        if self.sheet.count:
            self.post_message(self.Chosen(self, self.cursor))

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) is None:
            return
        row, x = at.y - self._header + self.scroll_offset.y, at.x + self.scroll_offset.x - MARGIN
        if at.y < self._header:
            for column, width in zip(self.sheet.columns, self._widths, strict=True):
                if 0 <= x < width + GAP:
                    self.post_message(self.HeaderClicked(column.name))
                x -= width + GAP
        elif row == self.cursor:
            self.action_choose()
        elif row < self.sheet.count:
            self.action_move(row - self.cursor)

    def on_resize(self) -> None:
        self._fit()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._measure()

    @property
    def _header(self) -> int:
        return int(bool(self.sheet.count) and any(column.name for column in self.sheet.columns))

    @property
    def _rows_in_view(self) -> int:
        return max(self.scrollable_content_region.height - self._header, 1)

    def _cells(self, row: int) -> Cells:
        if (page := row // _PAGE) not in self._pages:
            self._pages[page] = self.sheet.fetch(page * _PAGE, min((page + 1) * _PAGE, self.sheet.count))
            for cells in self._pages[page]:
                self._wanted = [max(w, c.cell_length) for w, c in zip(self._wanted, cells, strict=True)]
        return self._pages[page][row % _PAGE]

    def _fit(self) -> None:
        """Brings the cursor into view: a new sheet's in the middle, once its height is known."""
        self._measure()
        top, height = self.scroll_offset.y, self._rows_in_view
        if self._centred:
            top = 0 if self.cursor < height * 2 // 3 else self.cursor - height // 2
        self.scroll_to(y=min(max(top, self.cursor - height + 1), self.cursor), animate=False, immediate=True)
        self.refresh()

    def _measure(self) -> None:
        top = self.scroll_offset.y
        for row in (top, top + self._rows_in_view, self.cursor) if self.sheet.count else ():
            self._cells(min(row, self.sheet.count - 1))
        self._widths = shared_out(self.sheet.columns, self._wanted, self.scrollable_content_region.width)
        size = Size(breadth(self._widths), max(self.sheet.count + self._header, 1))
        if size != self.virtual_size:
            self.virtual_size = size
            self._scroll_update(size)

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._drawn.clear()

    def render_line(self, y: int) -> Strip:
        row = (
            _HEADER
            if y < self._header
            else min(y - self._header + self.scroll_offset.y, self.sheet.count + 1)
        )
        key = (
            row,
            row == self.cursor,
            self.scroll_offset.x,
            self.size.width,
            self.show_vertical_scrollbar,
            *self._widths,
        )
        if key not in self._drawn:
            self._drawn[key] = self._draw(row)
        return self._drawn[key]

    def _draw(self, row: int) -> Strip:
        style = self.visual_style
        if row == _HEADER:
            line = self._line(" ", [plain(column.name) for column in self.sheet.columns])
            style += self.get_visual_style("table--header", partial=True)
        elif row < self.sheet.count:
            is_marked = self._has_cursor and row == self.cursor
            line = self._line("▸" if is_marked else " ", self._cells(row))
            style = self.get_visual_style("table--cursor") if is_marked else style
        else:
            line = plain(self.sheet.empty if row == 0 else "", "$foreground-muted")
        left, width = self.scroll_offset.x, self.scrollable_content_region.width
        strips = Visual.to_strips(self, line, max(line.cell_length, 1), 1, style)
        strip = strips[0].crop_extend(left, left + width, style.rich_style)
        if row == _HEADER and left < self.max_scroll_x:  # there are more columns
            return Strip.join([strip.crop(0, width - 2), Strip([Segment(" →", style.rich_style)])])
        return strip

    def _line(self, mark: str, cells: Cells) -> Content:
        fitted, x = [], MARGIN - self.scroll_offset.x
        for cell, column, width in zip(cells, self.sheet.columns, self._widths, strict=True):
            # Part of a number would read as another number.
            is_split = column.right and (
                x + width - cell.cell_length < 0 or x + width > self.scrollable_content_region.width
            )
            cut = cell.truncate(width, ellipsis=True) if width and not is_split else Content("")
            x += width + GAP
            fitted.append((cut.pad_left if column.right else cut.pad_right)(width - cut.cell_length))
        return plain(mark.ljust(MARGIN), "$text-primary") + Content(" " * GAP).join(fitted)
