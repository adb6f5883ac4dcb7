"""The editor, what it could be completed with or what is wrong with it, and the answer."""

from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from horus_rules.authoring.completion import Completion, complete_query
from horus_rules.errors import HorusError
from horus_rules.lang.source import RuleError
from horus_rules.tui.base import RunScreen
from horus_rules.tui.highlighting import highlighted
from horus_rules.tui.query import results
from horus_rules.tui.query.editor import Editor
from horus_rules.tui.query.saving import file_named, save_rule, suggested_file
from horus_rules.tui.text import plain, prose
from horus_rules.tui.widgets.prompt import Ask
from horus_rules.tui.widgets.table import Column, PagedTable, Sheet


class QueryScreen(RunScreen):
    HELP = """
    Ask the graph anything, in the language of the rules: `[k for k in kernels if k.duration > 1ms]`.
    Units are part of it, and a mistake is underlined as you type. While a bracket is open, enter begins a
    new line.

    Escape leaves the editor, so that the number keys change screens again; F1 to F6 always do.

    A saved rule joins the run at once. Edit its file anywhere, and the findings follow.
    """
    AUTO_FOCUS = "#results"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "run", "Run", tooltip="Run the query"),
        Binding("enter", "follow", "Follow", tooltip="Walk to the row, or run the example"),
        Binding("tab", "complete", "Complete", tooltip="Complete the word"),
        Binding("down", "down", show=False, tooltip="The next completion, or a later query"),
        Binding("up", "up", show=False, tooltip="The completion before, or an earlier query"),
        Binding("escape", "leave", "To results", tooltip="Leave the editor"),
        Binding("i,slash", "write", "Edit", tooltip="Go to the editor"),
        Binding("w", "walk", "Walk all", tooltip="Walk the whole answer, to sort and filter it"),
        Binding("e", "examples", show=False, tooltip="Show the examples again"),
        Binding("ctrl+c", "stop", "Stop", priority=True, tooltip="Stop the query that is running"),
        Binding("ctrl+s", "save", "Save as rule", tooltip="Save the query as a rule"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._editor, self._remark = Editor(), Static(id="remark")
        self._menu, self._table = PagedTable(id="menu"), PagedTable(id="results")
        self._offers: list[Completion] = []
        self._answer: results.Shown | None = None
        self._history: list[str] = []
        self._table.takes_enter, self._is_running_query = False, False
        self._settled = ""  # a text that was run, completed or put there, and so needs no completing
        self._editor.border_title, self._menu.can_focus, self._menu.display = "Query", False, False

    def body(self) -> ComposeResult:
        yield from (self._editor, self._remark, self._menu, self._table)

    def show_run(self) -> None:
        self._complain(None)
        if self._answer and self._history:
            self._ask(self._history[-1])
        else:
            self.action_examples()

    def receive(self, expression: str) -> None:
        self._put(expression)
        self._ask(expression)

    def action_examples(self) -> None:
        graph, self._answer = self.run.analysis.graph, None
        self._examples = [
            each for table, own in results.EXAMPLES.items() if len(graph[table]) for each in own
        ]
        rows = [[plain(about), highlighted(text)] for about, text in self._examples]
        self._table.border_title, self._table.border_subtitle = "Examples", "i: write your own"
        self._table.show(Sheet.of([Column(), Column(least=20)], rows))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("run", "complete", "up", "down", "leave"):
            return self.focused is self._editor
        if action in ("write", "examples"):
            return self.focused is not self._editor
        if action == "stop":
            return self._is_running_query
        if action == "follow":
            return self.focused is self._table and not (self._answer and not self._answer.behind)
        return bool(self._answer and self._answer.rows) if action == "walk" else True

    def _put(self, text: str) -> None:
        self._settled = text
        self._editor.put(text)

    def on_text_area_changed(self) -> None:
        self._look_at_the_text()

    def _look_at_the_text(self, asked: bool = False) -> None:
        text, position, program = self._editor.text, self._editor.position, self.run.analysis.program
        last = text[position - 1 : position]
        is_typing = text != self._settled and (last in ("_", ".", '"') or last.isalpha())

        def look() -> tuple[list[Completion], HorusError | None]:
            offers = complete_query(program, text, position) if is_typing or asked else []
            try:
                program.check_query(text if text.strip() else "run")
            except HorusError as error:
                return offers, error
            return offers, None

        def show(found: tuple[list[Completion], HorusError | None]) -> None:
            offers, error = found
            if text == self._editor.text and (asked or [text] != self._history[-1:]):
                is_whole = len(offers) == 1 and text[:position].endswith(offers[0].label)
                self._offer([] if is_whole else offers)
                self._complain(None if self._offers else error)

        self._offer([])
        self.work("look", look, show)

    def _offer(self, offers: list[Completion]) -> None:
        self._offers, self._menu.display = offers, bool(offers) and self.focused is self._editor
        rows = [
            [
                plain(o.label, "bold"),
                plain(o.detail, "$text-primary").truncate(32, ellipsis=True),
                plain(o.doc, "$foreground-muted"),
            ]
            for o in offers
        ]
        self._menu.show(Sheet.of([Column(), Column(least=16), Column(spare=True)], rows))

    def _complain(self, error: HorusError | None) -> None:
        problems = error.problems if isinstance(error, RuleError) else []
        self._editor.mark([each for each in problems if each.place.source.text == self._editor.text])
        said = [f"{each.place.line}:{each.place.column}: {each.message}" for each in problems]
        self._say([f"✗ {line}" for line in said or [str(error)]] if error else [], "$text-error")

    def _say(self, remarks: list[str], style: str) -> None:
        self._remark.display = bool(remarks)
        self._remark.update(prose("\n".join(remarks), style))

    @on(PagedTable.Chosen, "#menu")
    def action_complete(self) -> None:
        if self._offers:
            self._editor.complete(self._offers[self._menu.cursor].label)
            self._settled = self._editor.text
        else:
            self._look_at_the_text(asked=True)

    def action_up(self) -> None:
        self._move(-1)

    def action_down(self) -> None:
        self._move(1)

    def _move(self, by: int) -> None:
        (row, _), text, history = self._editor.cursor_location, self._editor.text, self._history
        if self._offers:
            self._menu.action_move(by)
        elif 0 <= row + by < self._editor.document.line_count or (text.strip() and text not in history):
            (self._editor.action_cursor_up if by < 0 else self._editor.action_cursor_down)()
        elif 0 <= (at := (history.index(text) if text in history else len(history)) + by) <= len(history):
            self._put([*history, ""][at])
            self._complain(None)

    def action_leave(self) -> None:
        if self._offers:
            self._offer([])
        else:
            self.set_focus(self._table)

    def action_write(self) -> None:
        self.set_focus(self._editor)

    def action_run(self) -> None:
        if self._editor.is_open:
            self._editor.insert("\n  ")
        elif self._editor.text.strip():
            self._ask(self._editor.text)

    def _ask(self, text: str) -> None:
        def answer() -> tuple[results.Shown, list[str]]:
            found, warnings = self.run.select(text)
            return results.shown(self.run, found), warnings

        def show(found: tuple[results.Shown, list[str]]) -> None:
            self._answer, warnings = found
            self._query_ended()
            self._say([f"! {warning}" for warning in warnings], "$text-warning")
            self._table.border_title, self._table.border_subtitle = plain(self._answer.title), ""
            self._table.show(self._answer.sheet)

        self._settled, self._history = text, [*(each for each in self._history if each != text), text]
        self._offer([])
        self._say(["Running…"], "$foreground-muted")
        self._is_running_query = True
        self.refresh_bindings()
        self.work("query", answer, show, self._query_ended)

    def _query_ended(self, error: HorusError | None = None) -> None:
        self._is_running_query = False
        self._complain(error)
        self.refresh_bindings()

    def action_stop(self) -> None:
        self.workers.cancel_group(self, "query")
        self._query_ended()
        self._say(["Stopped."], "$foreground-muted")

    @on(PagedTable.Chosen, "#results")
    def action_follow(self) -> None:
        if not self._answer:
            self.receive(self._examples[self._table.cursor][1])
        elif (
            self._table.sheet.count
            and self._answer.behind
            and (row := self._answer.behind(self._table.cursor))
        ):
            self.walk_to(row)

    def action_walk(self) -> None:
        if self._answer and self._answer.rows:
            self.walk_to(self._answer.rows)

    def action_save(self) -> None:
        def saved(line: str | None) -> None:
            if line:
                self.notify(
                    f"Saved {file_named(line)}. It runs with the others now, and again whenever it is edited."
                )
                self.session.add_rules(file_named(line))
                self.check_again()

        text, program = self._editor.text, self.run.analysis.program
        if not text.strip():
            raise HorusError("Write a query first. The rule will fire when it finds anything, or holds.")
        about = "The file to write, which also names the rule. Nothing is overwritten."
        asking = Ask(
            "Save as a rule",
            about,
            suggested_file(self.session.options),
            lambda line: save_rule(file_named(line), text, program),
        )
        self.app.push_screen(asking, saved)
