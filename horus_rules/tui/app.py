"""The shell: loads the run, moves between the screens, and turns errors into messages."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from textual.app import App
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.notifications import SeverityLevel
from textual.screen import ModalScreen

from horus_rules.errors import HorusError
from horus_rules.tui.base import RunScreen
from horus_rules.tui.help import help_for
from horus_rules.tui.loading import LoadingScreen
from horus_rules.tui.screens import SCREENS, screen_class
from horus_rules.tui.session import Session
from horus_rules.tui.text import lines

_NEEDS_A_RUN = ("go", "check_again")


class Progressed(Message):
    def __init__(self, stage: str, done: float) -> None:
        super().__init__()
        self.stage, self.done = stage, done


class Explorer(App[None]):
    TITLE = "horus-rules"
    CSS_PATH: ClassVar = sorted(Path(__file__).parent.rglob("*.tcss"), key=lambda path: len(path.parts))
    HORIZONTAL_BREAKPOINTS: ClassVar = [(0, "-narrow"), (120, "-wide")]
    VERTICAL_BREAKPOINTS: ClassVar = [(0, "-short"), (34, "-tall")]
    BINDINGS: ClassVar[list[BindingType]] = [
        *(
            Binding(f"{number},f{number}", f"go({name!r})", show=False, tooltip=name.capitalize())
            for number, name in enumerate(SCREENS, 1)
        ),
        Binding("ctrl+r", "check_again", show=False, tooltip="Read the inputs and the rules again"),
        Binding("ctrl+t", "toggle_dark", show=False, tooltip="Light or dark"),
        Binding("ctrl+p,colon", "command_palette", show=False, tooltip="Search the commands and the run"),
        Binding("question_mark", "help", "Help", tooltip="This help"),
        Binding("q", "quit", "Quit", tooltip="Quit"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.activity = ""  # what is going on behind the screen
        self.bugs: list[str] = []  # tracebacks, printed once the terminal is given back
        self.animation_level = "none"  # each frame costs over SSH
        for name in SCREENS:
            self.add_mode(name, lambda name=name: screen_class(name)())  # type: ignore[misc]

    def on_mount(self) -> None:
        if self.session.loads:
            self.go("overview")
        else:
            self.push_screen(LoadingScreen(" ".join(map(str, self.session.inputs))))
            self.call_after_refresh(self.action_check_again)

    def go(self, name: str, *requests: object) -> None:
        """Shows a screen, and hands it the requests."""
        if name not in SCREENS:
            raise HorusError(f"There is no {name} screen.")
        self.switch_mode(name)
        screen = self.get_screen_stack(name)[0]
        assert isinstance(screen, RunScreen)
        screen.catch_up(*requests)

    def action_go(self, name: str) -> None:
        self.go(name)

    def action_help(self) -> None:
        self.push_screen(help_for(self.screen))

    def action_check_again(self) -> None:
        self.run_worker(self._load(), group="load", exclusive=True)

    async def _load(self) -> None:
        def tell(stage: str, done: float) -> None:
            self.post_message(Progressed(stage, done))

        with self.showing_errors():
            await self.session.ask(lambda: self.session.load(tell))
            self.go(self.current_mode if self.current_mode in SCREENS else "overview")

    def on_progressed(self, message: Progressed) -> None:
        if isinstance(self.screen, LoadingScreen):
            self.screen.advance(message.stage, message.done)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in _NEEDS_A_RUN:
            return bool(self.session.loads) and not isinstance(self.screen, ModalScreen)
        return True

    def notify(
        self,
        message: str,
        *,
        title: str = "",
        severity: SeverityLevel = "information",
        timeout: float | None = None,
        markup: bool = False,
    ) -> None:
        """Never reads markup, whatever a widget passes on."""
        super().notify(lines(message), title=lines(title), severity=severity, timeout=timeout, markup=False)

    def show_error(self, error: Exception) -> None:
        if isinstance(error, HorusError):
            self.notify(str(error), severity="error", timeout=12)
        else:
            self.bugs.append("".join(traceback.format_exception(error)))
            self.notify(
                f"{type(error).__name__}: {error}\nThe details are printed when you quit.",
                title="This is a bug in horus-rules",
                severity="error",
                timeout=12,
            )

    @contextmanager
    def showing_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.show_error(error)

    async def run_action(self, *arguments: Any, **named: Any) -> bool:
        with self.showing_errors():
            return await super().run_action(*arguments, **named)
        return True
