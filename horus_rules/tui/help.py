"""What `?` shows: what the screen is for, and every key that works on it."""

from inspect import cleandoc
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import ModalScreen, Screen
from textual.widgets import Static

from horus_rules.tui.text import plain, prose
from horus_rules.tui.widgets.pane import Pane


class Note(ModalScreen[None]):
    """A text to read, over the screen."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,question_mark,enter,d", "dismiss", "Close")]

    def __init__(self, title: str, text: Content) -> None:
        super().__init__()
        self._heading, self._text = title, text

    def compose(self) -> ComposeResult:
        with Pane(title=self._heading, classes="dialog") as pane:
            pane.border_subtitle = "esc closes"
            yield Static(self._text)

    def on_click(self) -> None:
        if self.app.mouse_over is self:
            self.dismiss()


def help_for(screen: Screen[Any]) -> Note:
    paragraphs = [" ".join(each.split()) for each in cleandoc(screen.HELP or "").split("\n\n")]
    here: dict[str, list[str]] = {}
    everywhere: dict[str, list[str]] = {}
    for node, binding, _, _ in screen.active_bindings.values():
        # Textual's own bindings have no tooltip, and need no telling.
        if binding.tooltip or (binding.show and binding.description):
            keys = everywhere if node is screen.app else here
            key = screen.app.get_key_display(binding)
            keys.setdefault(binding.tooltip or binding.description, []).append(key)
    parts = [*map(prose, paragraphs), _keys("Here", here), _keys("Everywhere", everywhere)]
    return Note("Help", Content("\n\n").join(part for part in parts if part))


def _keys(title: str, keys: dict[str, list[str]]) -> Content:
    rows = [
        plain(f"{' '.join(dict.fromkeys(each)):>12}  ", "bold $text-accent") + plain(what)
        for what, each in keys.items()
    ]
    return Content("\n").join([plain(title, "bold"), *rows] if rows else [])
