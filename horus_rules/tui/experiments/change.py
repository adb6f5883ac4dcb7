"""A form for the change to try."""

from collections.abc import Callable, Mapping
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.widgets import Input, Label, Static

from horus_rules.errors import HorusError
from horus_rules.tui.messages import Dialog
from horus_rules.tui.text import plain, prose
from horus_rules.tui.widgets.document import Document, Part

# By the keys of a pilot file's candidate.
FIELDS = {
    "change": ("Set", "flags and variables, as in --max-num-seqs 64 NAME=1"),
    "without": ("Remove", "flags or variables to take away"),
    "command": ("Command", "another whole command, in place of the pilot's"),
    "log": ("Log line", "a pattern that only the candidate's log should match"),
}


class ChangeForm(Dialog[bool]):
    """`accept` takes what was typed, or refuses it with a `HorusError`, which is shown."""

    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", "Cancel"),
        Binding("down", "app.focus_next", show=False),
        Binding("up", "app.focus_previous", show=False),
    ]

    def __init__(
        self,
        title: str,
        about: list[Part],
        typed: Mapping[str, str],
        accept: Callable[[dict[str, str]], object],
    ) -> None:
        super().__init__()
        self._heading, self._about, self._typed, self._accept = title, about, typed, accept

    def compose(self) -> ComposeResult:
        with Vertical(classes="pane dialog") as box:
            box.border_title, box.border_subtitle = plain(self._heading), "enter shows the plan, esc cancels"
            for name, (label, hint) in FIELDS.items():
                field = Input(self._typed.get(name, ""), hint, name=name, compact=True, select_on_focus=False)
                yield Horizontal(Label(label), field)
            yield Static(id="refusal")
            if self._about:
                yield Document()

    def on_mount(self) -> None:
        self.query_one("#refusal").display = False
        for document in self.query(Document):
            document.show(self._about)

    def on_input_submitted(self) -> None:
        try:
            self._accept({str(field.name): field.value.strip() for field in self.query(Input)})
        except HorusError as error:
            refusal = self.query_one("#refusal", Static)
            refusal.display = True
            refusal.update(prose(str(error), "$text-error"))
        else:
            self.dismiss(True)
