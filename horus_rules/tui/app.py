"""The shell: loads the run, watches the rule files, and moves between the screens."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.command import CommandPalette
from textual.message import Message
from textual.screen import ModalScreen

from horus_rules.errors import HorusError
from horus_rules.tui.base import RunScreen
from horus_rules.tui.chooser import ChooserScreen
from horus_rules.tui.help import help_for
from horus_rules.tui.loading import LoadingScreen
from horus_rules.tui.messages import ForgivingApp
from horus_rules.tui.palette import Everything
from horus_rules.tui.rule_files import state_of_rules
from horus_rules.tui.screens import SCREENS, screen_class
from horus_rules.tui.session import AbandonedError, Session
from horus_rules.tui.widgets.tabs import TabBar

_DOORWAY = "_default"  # Textual's first mode, which holds the chooser or the loading screen
_WATCH_SECONDS = 1
_CHECKING = "check"  # 80 columns leave ten beside the tabs
_STYLE_SHEETS = sorted(Path(__file__).parent.rglob("*.tcss"), key=lambda path: (len(path.parts), path))


class Progressed(Message):
    def __init__(self, stage: str, done: float) -> None:
        super().__init__()
        self.stage, self.done = stage, done


class Explorer(ForgivingApp):
    TITLE = "horus-rules"
    CSS_PATH: ClassVar = [*_STYLE_SHEETS]
    COMMANDS: ClassVar = {Everything}
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (34, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        *(
            Binding(f"{number},f{number}", f"go({name!r})", show=False, tooltip=name.capitalize())
            for number, name in enumerate(SCREENS, 1)
        ),
        Binding("ctrl+p,colon", "command_palette", show=False, tooltip="Search the commands and the run"),
        Binding("ctrl+o", "choose", show=False, tooltip="Open another run"),
        Binding("ctrl+r", "check_again", show=False, tooltip="Read the inputs and the rules again"),
        Binding("ctrl+t", "toggle_dark", show=False, tooltip="Light or dark"),
        Binding("question_mark", "help", "Help", tooltip="This help"),
        Binding("q", "quit", "Quit", tooltip="Quit"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.activity = ""  # what is going on behind the screen, or is wrong there
        self.came_from = _DOORWAY  # the screen that was in view at the last `go`
        self.animation_level = "none"  # each frame costs over SSH
        self._attempt = 0  # a load goes on only while it is the latest
        self._rules_seen: object = None
        for name in SCREENS:
            self.add_mode(name, lambda name=name: screen_class(name)())  # type: ignore[misc]

    def on_mount(self) -> None:
        if self.session.loads:
            self._rules_seen = self._state_of_rules()
            self.go("overview")
        elif self.session.inputs:
            self.open(self.session.inputs)
        else:
            self.action_choose()
        self.set_interval(_WATCH_SECONDS, self.look_at_rules)

    def on_unmount(self) -> None:
        self._attempt += 1

    def go(self, name: str, *requests: object) -> None:
        """Shows a screen, and hands it the requests."""
        if name not in SCREENS:
            raise HorusError(f"There is no {name} screen.")
        self.came_from = self.current_mode
        self.switch_mode(name)
        screen = self.get_screen_stack(name)[0]
        assert isinstance(screen, RunScreen)
        screen.catch_up(*requests)

    def open(self, inputs: Sequence[Path]) -> None:
        self._cover_with(LoadingScreen(" ".join(map(str, inputs))))
        self.call_after_refresh(self._start_loading, inputs)

    def action_go(self, name: str) -> None:
        self.go(name)

    def action_help(self) -> None:
        self.push_screen(help_for(self.screen))

    def action_choose(self, trouble: str = "") -> None:
        self._attempt += 1
        self._tell("")
        self._cover_with(ChooserScreen(self.open, can_go_back=self.current_mode != _DOORWAY, trouble=trouble))

    def action_check_again(self) -> None:
        self._tell(_CHECKING)
        self._start_loading(())

    def _cover_with(self, screen: ChooserScreen | LoadingScreen) -> None:
        is_covered = isinstance(self.screen, ChooserScreen | LoadingScreen)
        self.switch_screen(screen) if is_covered else self.push_screen(screen)

    def _start_loading(self, inputs: Sequence[Path]) -> None:
        self._attempt += 1
        self.run_worker(self._load(inputs, self._attempt), group="load")

    async def _load(self, inputs: Sequence[Path], attempt: int) -> None:
        """With no inputs, those that are open are checked again, behind the screen that is in view."""

        def tell(stage: str, done: float) -> None:
            if attempt != self._attempt:
                raise AbandonedError
            self.post_message(Progressed(stage, done))

        def load() -> None:
            self._rules_seen = self._state_of_rules()
            self.session.load(inputs, tell)
            for name in SCREENS:  # here, so that no key waits for an import
                screen_class(name)

        trouble = None
        try:
            await self.session.ask(load)
        except Exception as error:
            trouble = error
        if attempt == self._attempt:
            with self.showing_errors():
                await self._loaded(trouble, is_another=bool(inputs))

    async def _loaded(self, trouble: Exception | None, is_another: bool) -> None:
        self._tell("stale (^r)" if trouble and not is_another else "")
        while is_another and isinstance(self.screen, ModalScreen):
            await self.pop_screen()
        if trouble and is_another:
            self.action_choose(str(trouble))
        if trouble and not (is_another and isinstance(trouble, HorusError)):
            self.show_error(trouble)
        if not trouble:
            if is_another and self.current_mode != _DOORWAY:
                await self.pop_screen()
            self.go("overview" if is_another else self.current_mode)

    def on_progressed(self, message: Progressed) -> None:
        if isinstance(self.screen, LoadingScreen):
            self.screen.advance(message.stage, message.done)
        elif self.activity.startswith(_CHECKING):
            self._tell(f"{_CHECKING} {message.done:.0%}")

    def _tell(self, activity: str) -> None:
        self.activity = activity
        self.screen_stack[0].query(TabBar).refresh()

    def _state_of_rules(self) -> object:
        return state_of_rules(self.session.options, self.session.rule_sources)

    async def look_at_rules(self) -> None:
        if (
            self.check_action("check_again", ())
            and await asyncio.to_thread(self._state_of_rules) != self._rules_seen
        ):
            self._rules_seen = self._state_of_rules()
            self.action_check_again()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if not self.screen_stack:  # a timer can still fire while the app closes
            return False
        if action in ("go", "check_again"):
            return isinstance(self.screen, RunScreen)
        if action == "command_palette":
            return isinstance(self.screen, RunScreen | CommandPalette)
        return not (action == "choose" and isinstance(self.screen, ModalScreen | ChooserScreen))
