"""A titled box that scrolls, and the vi keys."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widget import Widget

from horus_rules.tui.text import plain


def vi_keys(down: str, up: str, first: str, last: str) -> list[BindingType]:
    """Binds them to a widget's own actions."""
    return [
        Binding("j", down, show=False, key_display="j ↓", tooltip="Down"),
        Binding("k", up, show=False, key_display="k ↑", tooltip="Up"),
        Binding("g", first, show=False, tooltip="To the top"),
        Binding("G", last, show=False, tooltip="To the bottom"),
        Binding("ctrl+d", "page_down", show=False, tooltip="A page down"),
        Binding("ctrl+u", "page_up", show=False, tooltip="A page up"),
    ]


class Pane(VerticalScroll):
    BINDINGS: ClassVar[list[BindingType]] = vi_keys("scroll_down", "scroll_up", "scroll_home", "scroll_end")

    def __init__(self, *children: Widget, title: str = "", id: str | None = None, classes: str = "") -> None:
        super().__init__(*children, id=id, classes=f"pane {classes}")
        self.border_title = plain(title)
