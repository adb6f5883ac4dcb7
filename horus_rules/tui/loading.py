"""What is on the screen while the inputs are read."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import Screen
from textual.widgets import ProgressBar, Static

from horus_rules.tui.text import plain
from horus_rules.tui.widgets.keys import KeyBar


class LoadingScreen(Screen[None]):
    HELP = "The inputs are being read, and the rules run. Both are cached, so the next time is quicker."
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "app.choose", "Open another")]

    def __init__(self, name: str) -> None:
        super().__init__()
        self._subject = Static(plain(name, "bold"))
        self._bar = ProgressBar(total=1, show_eta=False)
        self._stage = Static("Starting", classes="muted")

    def compose(self) -> ComposeResult:
        with Vertical(classes="pane") as box:
            box.border_title = "horus-rules"
            yield from (self._subject, self._bar, self._stage)
        yield KeyBar()

    def advance(self, stage: str, done: float) -> None:
        self._bar.update(progress=done)
        self._stage.update(plain(stage))
