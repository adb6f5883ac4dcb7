"""Edits a pilot file. Mistakes are shown on their lines, and a file with one is not saved."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.color import Color
from textual.containers import Vertical
from textual.widgets import Static, TextArea

from horus_rules.errors import HorusError, InputError
from horus_rules.text_files import read_typed
from horus_rules.tui.experiments.pilots import short
from horus_rules.tui.messages import Dialog
from horus_rules.tui.rule_files import edit
from horus_rules.tui.text import lines, plain, prose
from horus_rules.tui.widgets.keys import KeyBar

_TOKEN = re.compile(r"""(?P<accent>^\s*\[.*?\]+)|(?P<success>"(?:\\.|[^"\\])*"|'[^']*')|(?P<comment>#.*)""")
_LINE = re.compile(r"\bline (\d+)")


class _Toml(TextArea):
    def __init__(self, text: str) -> None:
        self.wrong: list[int] = []  # lines, from 1
        super().__init__(text, show_line_numbers=True, compact=True, highlight_cursor_line=False)
        self.cursor_blink = False

    def mark(self, wrong: list[int]) -> None:
        self.wrong = wrong
        self.notify_style_update()  # drops the lines that it has drawn
        self.refresh()

    def get_line(self, line_index: int) -> Text:
        def colour(name: str | None) -> Style:
            return Style(color=Color.parse(self.app.theme_variables[f"text-{name}"]).rich_color)

        line = super().get_line(line_index)
        for found in _TOKEN.finditer(line.plain):
            line.stylize("dim" if found["comment"] else colour(found.lastgroup), *found.span())
        if line_index + 1 in self.wrong:
            line.stylize(colour("error") + Style(underline=True, bold=True))
        return line

    def on_paste(self, event: events.Paste) -> None:
        event.text = lines(event.text.replace("\r\n", "\n").replace("\r", "\n"))


class PilotEditor(Dialog[bool]):
    """Gives whether it was saved. `trouble` is a mistake that only a plan could find."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "save", "Save"),
        Binding("ctrl+g", "elsewhere", "Open in $EDITOR"),
        Binding("escape", "leave", "Close", priority=True),
    ]

    def __init__(self, path: Path, trouble: str = "") -> None:
        super().__init__()
        self._path, self._read = path, read_typed(path)
        self._trouble = trouble.removeprefix(f"{path}: ") if trouble.startswith(f"{path}: ") else ""
        self._editor, self._remark, self._is_warned = _Toml(lines(self._read)), Static(), False

    def compose(self) -> ComposeResult:
        with Vertical(self._editor, self._remark, classes="pane dialog") as box:
            box.border_title = plain(short(self._path))
        yield KeyBar()

    async def on_mount(self) -> None:
        self._say(self._trouble or await self._mistake(), moves=True)

    def on_text_area_changed(self) -> None:
        async def check() -> None:
            self._say(await self._mistake())

        self._is_warned = False
        self.run_worker(check, group="check", exclusive=True, exit_on_error=False)  # type: ignore[arg-type]

    async def action_save(self) -> None:
        if mistake := await self._mistake():
            self._say(f"Not saved: {mistake}", moves=True)
            return
        if self._path.exists() and read_typed(self._path) != self._read:
            self._read = read_typed(self._path)
            self._say("The file has been changed elsewhere. ^s again writes over that.")
            return
        try:
            self._path.write_text(self._editor.text, encoding="utf-8")
        except OSError as error:
            raise InputError(
                self._path, f"cannot be written ({error.strerror})", "It was not saved."
            ) from None
        self.dismiss(True)

    async def action_elsewhere(self) -> None:
        with _copy(self._editor.text, self._path.name) as copy:
            edit(self.app, copy, self._editor.cursor_location[0] + 1)
            self._editor.replace(lines(read_typed(copy)), (0, 0), self._editor.document.end)
        await self.action_save()

    def action_leave(self) -> None:
        if self._is_warned or self._editor.text == lines(self._read):
            self.dismiss(False)
        else:
            self._is_warned = True
            self._remark.update(
                plain("It is not saved. ^s saves it, and esc again drops your changes.", "$text-warning")
            )

    async def _mistake(self) -> str:
        return await asyncio.to_thread(_mistake_in, self._editor.text)

    def _say(self, mistake: str, moves: bool = False) -> None:
        self._editor.mark([int(number) for number in _LINE.findall(mistake)])
        fine = plain("✓ No mistakes. docs/pilot.md lists the keys.", "$foreground-muted")
        self._remark.update(prose(f"✗ {mistake}", "$text-error") if mistake else fine)
        if moves and self._editor.wrong:
            self._editor.move_cursor((self._editor.wrong[0] - 1, 0), center=True)


@contextmanager
def _copy(text: str, name: str) -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        (path := Path(folder, name)).write_text(text, encoding="utf-8")
        yield path


def _mistake_in(text: str) -> str:
    from horus_rules.experiments import PILOT_NAME, read_pilot

    with _copy(text, PILOT_NAME) as copy:
        try:
            read_pilot(copy)
        except HorusError as error:
            return str(error).removeprefix(f"{copy}: ")
    return ""
