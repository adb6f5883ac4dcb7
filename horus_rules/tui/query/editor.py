"""The box that a query is typed in. It colours the text and underlines mistakes."""

from collections.abc import Sequence

from rich.style import Style
from rich.text import Text
from textual import events
from textual.color import Color
from textual.widgets import TextArea

from horus_rules.lang.outline import masked, unclosed
from horus_rules.lang.source import Problem
from horus_rules.tui.highlighting import COLOURS, tokens
from horus_rules.tui.text import lines

_ACTIONS = {"enter": "run", "tab": "complete", "up": "up", "down": "down", "escape": "leave"}


class Editor(TextArea):
    def __init__(self) -> None:
        super().__init__(compact=True, highlight_cursor_line=False, classes="pane")
        self.placeholder, self.cursor_blink = "Type an expression. Tab completes, enter runs.", False
        self._problems: Sequence[Problem] = ()

    @property
    def position(self) -> int:
        return len(self.get_text_range((0, 0), self.cursor_location))

    @property
    def is_open(self) -> bool:
        """Enter then begins a new line; but not after an empty one, so that a missing bracket is no trap."""
        row, _ = self.cursor_location
        return bool(unclosed(masked(self.text), 0, len(self.text)) and self.document[row].strip())

    def put(self, text: str) -> None:
        self.replace(text, (0, 0), self.document.end)
        self.move_cursor(self.document.end)

    def complete(self, word: str) -> None:
        """In place of the letters before the cursor."""
        row, end = self.cursor_location
        before = self.document[row][:end]
        start = next((at for at in range(end, 0, -1) if not f"_{before[at - 1]}".isidentifier()), 0)
        self.replace(word, (row, start), (row, end), maintain_selection_offset=False)

    def mark(self, problems: Sequence[Problem]) -> None:
        self._problems = problems
        self.notify_style_update()  # drops the lines that it has drawn
        self.refresh()

    def get_line(self, line_index: int) -> Text:
        line, colours = super().get_line(line_index), self.app.theme_variables
        for start, end, kind in tokens(line.plain):
            colour = None if kind == "comment" else Color.parse(colours[COLOURS[kind]]).rich_color
            line.stylize(Style(color=colour, dim=kind == "comment"), start, end)
        for place in (each.place for each in self._problems if each.place.line == line_index + 1):
            start = min(place.column, len(line)) - 1
            wrong = Style(color=Color.parse(colours["text-error"]).rich_color, underline=True, bold=True)
            line.stylize(wrong, start, start + max(place.end - place.start, 1))
        return line

    async def on_key(self, event: events.Key) -> None:
        """These are the screen's, but in their turn: a binding with priority overtakes what was typed."""
        if action := _ACTIONS.get(event.key):
            event.stop().prevent_default()
            await self.app.run_action(action, self.screen)

    def on_paste(self, event: events.Paste) -> None:
        event.text = lines(event.text.replace("\r\n", "\n").replace("\r", "\n"))
