"""What is on the screen with no input, or one that cannot be used: the files nearby, and the demo."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from horus_rules.errors import HorusError
from horus_rules.tui.messages import ForgivingScreen
from horus_rules.tui.text import plain, prose
from horus_rules.tui.widgets.document import Document
from horus_rules.tui.widgets.keys import KeyBar
from horus_rules.tui.widgets.table import Column, PagedTable, Sheet
from horus_rules.units import format_bytes

if TYPE_CHECKING:
    from horus_rules.diagnose.browse.nearby import Nearby

DEMO = Path(__file__).parent / "demo"


def _nearby(folder: Path) -> list["Nearby"]:
    from horus_rules.diagnose.browse.nearby import Nearby, nearby  # which needs NumPy

    above = [Nearby(folder.parent, "folder", None)] * (folder.parent != folder)
    return [Nearby(DEMO, "demo", None), *nearby(folder), *above]


class ChooserScreen(ForgivingScreen[None]):
    HELP = """
    One run is a capture, or any of its traces, logs, metrics and benchmark results together. Only such
    files are listed; they are known by their content.

    The demo is synthetic: a simulated server with a planted fault.
    """
    AUTO_FOCUS = "PagedTable"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "Open", tooltip="Open it or what is marked; enter a folder"),
        Binding("space", "mark", "Mark", tooltip="Mark several files or folders of one run"),
        Binding("o", "open(True)", "Whole folder", tooltip="Open all that the folder holds as one run"),
        Binding("backspace", "up", "Up", tooltip="To the folder above"),
        Binding("escape", "back", "Back", tooltip="Back to the run that is open"),
    ]

    def __init__(
        self, opening: Callable[[Sequence[Path]], None], can_go_back: bool, trouble: str = ""
    ) -> None:
        super().__init__()
        self._opening, self._trouble, self._folder = opening, trouble, Path()
        self._table, self._error = PagedTable(), Document("This cannot be opened", id="trouble")
        self._found: list[Nearby] = []
        self._marked: list[Path] = []
        self._can_go_back, self._table.takes_enter = can_go_back, False

    def compose(self) -> ComposeResult:
        yield Static(
            plain(" horus-rules ", "bold reverse $text-primary") + " Choose a run to explore", id="title"
        )
        yield from (self._error, self._table, KeyBar())

    def on_mount(self) -> None:
        self._complain(self._trouble)
        self._enter(Path())

    def _complain(self, trouble: str) -> None:
        self._error.display = bool(trouble)
        self._error.show([prose(trouble)])

    def _enter(self, folder: Path) -> None:
        async def look() -> None:
            try:
                whole = folder.absolute()
                self._found, self._folder = await asyncio.to_thread(_nearby, whole), whole
            except (HorusError, OSError) as error:
                self._complain(str(error))
            self._list(int(len(self._found) > 1 and self._found[1].kind != "folder"))

        self.run_worker(look(), exclusive=True)

    def _list(self, cursor: int) -> None:
        def name(each: "Nearby") -> str:
            if each.kind == "demo":
                return "The demo"
            return "../" if each.path == self._folder.parent else each.path.name + "/" * (each.size is None)

        rows = [
            [
                plain("✓" if each.path in self._marked else " ", "bold $text-success"),
                plain(name(each), "" if each.kind == "folder" else "bold"),
                plain(
                    "synthetic, with a planted fault" if each.kind == "demo" else each.kind,
                    "$foreground-muted",
                ),
                plain("" if each.size is None else format_bytes(each.size), "$foreground-muted"),
            ]
            for each in self._found
        ]
        self._table.border_title = plain(str(self._folder))
        self._table.border_subtitle = f"{len(self._marked)} marked" * bool(self._marked)
        self._table.show(Sheet.of([Column(), Column(least=20), Column(), Column(right=True)], rows), cursor)

    @on(PagedTable.Chosen)
    def _clicked(self) -> None:
        self.action_open()

    def action_open(self, whole: bool = False) -> None:
        for each in self._found[self._table.cursor :][:1]:
            if each.kind == "folder" and not whole and each.path not in self._marked:
                self._enter(each.path)
            else:
                self._opening(self._marked or [each.path])

    def action_mark(self) -> None:
        for each in self._found[self._table.cursor :][:1]:
            self._marked.remove(each.path) if each.path in self._marked else self._marked.append(each.path)
            self._list(self._table.cursor + 1)

    def action_up(self) -> None:
        self._enter(self._folder.parent)

    def action_back(self) -> None:
        self.app.pop_screen()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "back" or self._can_go_back
