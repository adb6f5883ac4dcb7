"""Panes whose text changes while it is being read."""

import re
from collections.abc import Iterable
from typing import ClassVar

from rich.cells import chop_cells
from textual.binding import BindingType
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.visual import Visual

from horus_rules.tui.text import lines, plain
from horus_rules.tui.widgets.document import Document, Part
from horus_rules.tui.widgets.pane import vi_keys

_ALARMING = re.compile(r"ERROR|CRITICAL|Error\b|Traceback|\berror:")


class LiveDocument(Document):
    _subject: object = None

    def follow(self, subject: object, parts: Iterable[Part]) -> None:
        """Keeps the reader's place, unless the subject is another."""
        if subject == self._subject:
            self._text.show(list(parts))
        else:
            self._subject = subject
            self.show(parts)


class LogPane(ScrollView, can_focus=True):
    """It stays at the end of the log, until the reader scrolls back."""

    BINDINGS: ClassVar[list[BindingType]] = vi_keys("scroll_down", "scroll_up", "scroll_home", "scroll_end")

    def __init__(self, id: str) -> None:
        super().__init__(id=id, classes="pane")
        self._subject: object = None
        self._latest, self._is_following = "", True
        self._wrapped: tuple[str, int] | None = None  # the text and the width of the lines
        self._lines: list[tuple[str, str]] = []  # each with its style

    def follow(self, subject: object, text: str) -> None:
        self._is_following |= subject != self._subject
        self._subject, self._latest = subject, text
        if self._is_following:  # only its end is given, so lines would slip from under the reader
            self._wrap(text)

    def on_resize(self) -> None:
        self._wrap(self._latest)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._is_following = new_value >= self.max_scroll_y

    def _wrap(self, text: str) -> None:
        width, was_following = self.scrollable_content_region.width, self._is_following
        if width > 1 and (text, width) != self._wrapped:
            # A progress bar redraws its line after each carriage return.
            whole = (lines(line.rstrip("\r").rpartition("\r")[2]) for line in text.rstrip().split("\n"))
            styled = ((line, "$text-error" if _ALARMING.search(line) else "") for line in whole)
            self._lines = [(part, style) for line, style in styled for part in chop_cells(line, width)]
            self._wrapped, self.virtual_size = (text, width), Size(width, len(self._lines))
            self._scroll_update(self.virtual_size)
            self.refresh()
        if was_following:
            self.scroll_end(animate=False, immediate=True)
            self._is_following = True

    def render_line(self, y: int) -> Strip:
        at, width, style = y + self.scroll_offset.y, self.scrollable_content_region.width, self.visual_style
        line = plain(*self._lines[at]) if at < len(self._lines) else plain("")
        strips = Visual.to_strips(self, line, max(line.cell_length, 1), 1, style)
        return strips[0].crop_extend(0, width, style.rich_style)
