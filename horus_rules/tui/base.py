"""What every screen of an open run is built on."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

from textual.app import ComposeResult
from textual.containers import Container
from textual.events import ScreenResume

from horus_rules.diagnose.browse.rows import Events, Row, Rows
from horus_rules.diagnose.report import Finding, Remedy, Report
from horus_rules.errors import HorusError
from horus_rules.tui.messages import ForgivingScreen
from horus_rules.tui.session import Session
from horus_rules.tui.widgets.keys import KeyBar
from horus_rules.tui.widgets.tabs import TabBar

if TYPE_CHECKING:
    from horus_rules.diagnose.loaded import LoadedRun
    from horus_rules.tui.app import Explorer

T = TypeVar("T")


@dataclass(frozen=True)
class ShowEvents:
    """What the timeline receives."""

    title: str
    events: Sequence[Events]


@dataclass(frozen=True)
class TryRemedy:
    """What the experiments screen receives. With no remedy, the user has yet to choose one."""

    finding: Finding
    remedy: Remedy | None = None


class RunScreen(ForgivingScreen[None]):
    """A screen gives `body`, `show_run` and `HELP`, and `receive` if others send it anything."""

    HELP: ClassVar[str] = ""  # plain paragraphs; the keys are listed from the bindings

    def __init__(self) -> None:
        super().__init__()
        self._shown_load = 0
        self._requests: list[object] = []

    def body(self) -> ComposeResult:
        """The widgets between the tabs and the footer."""
        raise NotImplementedError

    def show_run(self) -> None:
        """Fills the widgets. Called when the screen is first in view, and again after each new check."""

    def receive(self, request: Any) -> None:
        """Acts on what another screen sent. `show_run` has been called by then."""

    @property
    def explorer(self) -> "Explorer":
        return cast("Explorer", self.app)

    @property
    def session(self) -> Session:
        return self.explorer.session

    @property
    def run(self) -> "LoadedRun":
        """Evaluate with it only inside `work`. Its graph and its program can be read anywhere."""
        return self.session.run

    @property
    def report(self) -> Report:
        return self.session.report

    def work(
        self,
        name: str,
        compute: Callable[[], T],
        then: Callable[[T], object],
        failed: Callable[[HorusError], object] | None = None,
        evaluates: bool = True,
        after: float = 0,
    ) -> None:
        """Computes off the event loop, and hands the result to `then` on it.

        Later work of the same name replaces this. Errors are shown, unless `failed` takes them. Work that
        evaluates no rule or query need not wait its turn behind those that do. Work that begins only
        `after` some seconds leaves the interpreter to the repaint, and is never begun while a key repeats.
        """

        async def working() -> None:
            await asyncio.sleep(after)
            with self.explorer.showing_errors():
                try:
                    result = await (self.session.ask if evaluates else asyncio.to_thread)(compute)
                except HorusError as error:
                    (failed or self.explorer.show_error)(error)
                else:
                    then(result)

        self.run_worker(cast(Any, working), name, group=name, exclusive=True)

    def walk_to(self, place: Row | Rows) -> None:
        self.explorer.go("walk", place)

    def show_on_timeline(self, title: str, events: Sequence[Events]) -> None:
        self.explorer.go("timeline", ShowEvents(title, events))

    def try_remedy(self, finding: Finding, remedy: Remedy | None = None) -> None:
        self.explorer.go("experiments", TryRemedy(finding, remedy))

    def check_again(self) -> None:
        self.explorer.action_check_again()

    def compose(self) -> ComposeResult:
        yield TabBar()
        with Container(id="body"):
            yield from self.body()
        yield KeyBar()

    def catch_up(self, *requests: object) -> None:
        """Brings the screen up to date with the session, once it is mounted."""
        self._requests += requests
        self.call_later(self._catch_up)

    def on_screen_resume(self, event: ScreenResume) -> None:
        event.refresh_styles = False  # a new theme or size restyles it anyway
        self.catch_up()

    def _catch_up(self) -> None:
        with self.explorer.showing_errors():
            if self._shown_load != self.session.loads:
                self._shown_load = self.session.loads
                self.query_one(TabBar).refresh()
                self.show_run()
            while self._requests:
                self.receive(self._requests.pop(0))
