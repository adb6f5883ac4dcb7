"""A titled box that scrolls, and the vi keys."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widget import Widget

from horus_rules.tui.text import plain

MOVING = Binding.Group("Moving")


def moving(key: str, action: str, tooltip: str, arrow: str = "") -> Binding:
    return Binding(
        key,
        action,
        show=False,
        key_display=f"{key} {arrow}" if arrow else None,
        tooltip=tooltip,
        group=MOVING,
    )


def vi_keys(down: str, up: str, first: str, last: str) -> list[BindingType]:
    """Binds them to a widget's own actions."""
    return [
        moving("j", down, "Down, up", "↓"),
        moving("k", up, "Down, up", "↑"),
        moving("g", first, "To the top, to the bottom"),
        moving("G", last, "To the top, to the bottom"),
        moving("ctrl+d", "page_down", "A page down, up"),
        moving("ctrl+u", "page_up", "A page down, up"),
    ]


class Pane(VerticalScroll):
    BINDINGS: ClassVar[list[BindingType]] = vi_keys("scroll_down", "scroll_up", "scroll_home", "scroll_end")

    def __init__(self, *children: Widget, title: str = "", id: str | None = None, classes: str = "") -> None:
        super().__init__(*children, id=id, classes=f"pane {classes}")
        self.border_title = plain(title)
