"""What `?` shows: what the screen is for, and every key that works on it."""

from collections.abc import Iterator
from inspect import cleandoc
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen

from horus_rules.tui.messages import Dialog
from horus_rules.tui.text import plain, prose
from horus_rules.tui.widgets.document import BLANK, Document, Part, hanging, heading
from horus_rules.tui.widgets.pane import MOVING


class Note(Dialog[None]):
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
    sections: dict[str, dict[str, list[str]]] = {"Here": {}, "Moving": {}, "Everywhere": {}}
    for node, binding, _, _ in screen.active_bindings.values():
        # Textual's own bindings need no telling, and but for this one have no tooltip.
        if (binding.tooltip or binding.show) and binding.key != "ctrl+q":
            title = "Everywhere" if node is screen.app else "Moving" if binding.group is MOVING else "Here"
            what, key = binding.tooltip or binding.description, screen.app.get_key_display(binding)
            sections[title].setdefault(what, []).append(key)
    parts: list[list[Part]] = [[prose(paragraph)] for paragraph in paragraphs if paragraph]
    parts += [[heading(title), *_keys(own)] for title, own in sections.items() if own]
    return Note("Help", *[part for section in parts for part in (BLANK, *section)][1:])


def _keys(keys: dict[str, list[str]]) -> Iterator[Part]:
    for what, each in keys.items():
        yield hanging(plain(f"{' '.join(dict.fromkeys(each)):>12}  ", "bold $text-accent"), plain(what))
