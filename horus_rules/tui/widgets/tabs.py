"""The line at the top: a tab for each screen, and what is open."""

from pathlib import Path
from typing import TYPE_CHECKING, cast

from textual.content import Content
from textual.style import Style
from textual.widget import Widget

from horus_rules.tui.screens import SCREENS
from horus_rules.tui.text import plain

if TYPE_CHECKING:
    from horus_rules.tui.app import Explorer

_SHORTEST_NAME = 12


class TabBar(Widget):
    ALLOW_SELECT = False

    def on_mount(self) -> None:
        self.auto_links = False  # which would underline them all

    def render(self) -> Content:
        app = cast("Explorer", self.app)
        tabs = Content("").join(
            self._tab(number, name, name == app.current_mode) for number, name in enumerate(SCREENS, 1)
        )
        room = self.size.width - tabs.cell_length - 1
        if app.activity:
            about = plain(app.activity, "$text-warning")
        else:
            about = plain(" ".join(map(_name, app.session.inputs)), "$foreground-muted")
            about = (
                plain("synthetic ", "$text-warning") + about if app.session.report.run.synthetic else about
            )
        if room < _SHORTEST_NAME and not app.activity:
            about = plain("synthetic" * app.session.report.run.synthetic, "$text-warning")
        about = about.truncate(max(room - 1, 1), ellipsis=True)
        return tabs + about.pad_left(max(room - about.cell_length, 0))

    def _tab(self, number: int, name: str, is_current: bool) -> Content:
        key = f" {number} " if is_current else (f" {number} ", "$foreground-muted")
        tab = Content.assemble(key, f"{name.capitalize()} ")
        tab = tab.stylize("bold reverse $text-primary") if is_current else tab
        return tab.stylize(Style.from_meta({"@click": f"app.go({name!r})"}))


def _name(path: Path) -> str:
    try:
        return path.absolute().name
    except OSError:  # the working folder has been removed
        return str(path)
