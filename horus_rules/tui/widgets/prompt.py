"""Small dialogs: a line to type, or one of a list to choose."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.widgets import Input, Static

from horus_rules.errors import HorusError
from horus_rules.tui.messages import Dialog
from horus_rules.tui.text import plain, prose
from horus_rules.tui.widgets.table import Cells, Column, PagedTable, Sheet


class Ask(Dialog[str]):
    """Gives the line, or None on escape. `accept` may refuse it with a `HorusError`, which is shown."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Cancel")]

    def __init__(
        self, title: str, about: str, value: str = "", accept: Callable[[str], object] = lambda line: None
    ) -> None:
        super().__init__()
        self._heading, self._about, self._value, self._accept = title, about, value, accept

    def compose(self) -> ComposeResult:
        with Vertical(classes="pane dialog") as box:
            box.border_title, box.border_subtitle = plain(self._heading), "enter accepts, esc cancels"
            yield Static(prose(self._about, "$foreground-muted"))
            yield Input(self._value, compact=True)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        try:
            self._accept(event.value)
        except (HorusError, OSError, RuntimeError, ValueError) as error:  # the rest are a bad path's
            self.query_one(Static).update(prose(str(error), "$text-error"))
        else:
            self.dismiss(event.value)


class Choose(Dialog[int]):
    """Gives the row's number, or None on escape."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss", "Cancel")]

    def __init__(self, title: str, rows: Sequence[Cells], cursor: int = 0) -> None:
        super().__init__()
        self._heading, self._rows, self._cursor = title, rows, cursor

    def compose(self) -> ComposeResult:
        yield PagedTable(self._heading, classes="pane dialog")

    def on_mount(self) -> None:
        table = self.query_one(PagedTable)
        table.border_subtitle = "enter chooses, esc cancels"
        table.show(Sheet.of([Column(least=12)] * len(self._rows[0]), self._rows), self._cursor)

    def on_paged_table_chosen(self, event: PagedTable.Chosen) -> None:
        event.stop()
        self.dismiss(event.row)


class Filter(Input):
    """A line that narrows a table as it is typed. It is in view only while it is in use."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "leave", "Keep"),
        Binding("down", "leave", show=False),
        Binding("escape", "drop", "Clear"),
    ]

    def __init__(self, table: PagedTable) -> None:
        super().__init__(placeholder="Words to look for", compact=True, select_on_focus=False)
        self._table, self.display, self.cursor_blink = table, False, False

    def open(self) -> None:
        self.display = True
        self.screen.set_focus(self)

    def set(self, text: str) -> None:
        """Without telling the screen, whose own doing it is."""
        with self.prevent(Input.Changed):
            self.value, self.display = text, bool(text)
            self.cursor_position = len(text)

    def action_leave(self) -> None:
        self.screen.set_focus(self._table)
        self.display = bool(self.value)

    def action_drop(self) -> None:
        self.value = ""
        self.action_leave()
