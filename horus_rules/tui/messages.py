"""An app in which an error is a message, and a message is never markup."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from textual.app import App
from textual.message import Message
from textual.notifications import SeverityLevel
from textual.screen import ModalScreen, Screen

from horus_rules.errors import HorusError
from horus_rules.tui.text import lines

T = TypeVar("T")


class ForgivingApp(App[None]):
    def __init__(self) -> None:
        super().__init__()
        self.bugs: list[str] = []  # tracebacks, printed once the terminal is given back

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


class ForgivingScreen(Screen[T]):
    async def _dispatch_message(self, message: Message) -> None:
        # Textual has no public hook between a handler's exception and the end of the app.
        with cast(ForgivingApp, self.app).showing_errors():
            await super()._dispatch_message(message)


class Dialog(ModalScreen[T], ForgivingScreen[T]):
    pass
