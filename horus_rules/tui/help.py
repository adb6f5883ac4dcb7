"""What `?` shows: what the screen is for, and every key that works on it."""

from collections.abc import Iterator
from inspect import cleandoc
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen, Screen

from horus_rules.tui.text import plain, prose
from horus_rules.tui.widgets.document import BLANK, Document, Part, hanging, heading


class Note(ModalScreen[None]):
    """A text to read, over the screen."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,question_mark,enter,d", "dismiss", "Close")]

    def __init__(self, title: str, *parts: Part) -> None:
        super().__init__()
        self._document, self._parts = Document(title, classes="dialog"), parts

    def compose(self) -> ComposeResult:
        self._document.border_subtitle = "esc closes"
        yield self._document

    def on_mount(self) -> None:
        self._document.show(self._parts)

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
    about = [part for paragraph in paragraphs if paragraph for part in (prose(paragraph), BLANK)]
    return Note("Help", *about, *_keys("Here", here), BLANK, *_keys("Everywhere", everywhere))


def _keys(title: str, keys: dict[str, list[str]]) -> Iterator[Part]:
    yield heading(title)
    for what, each in keys.items():
        yield hanging(plain(f"{' '.join(dict.fromkeys(each)):>12}  ", "bold $text-accent"), plain(what))
