"""An experiment's runs, with the command and the log of the one under the cursor."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from textual.containers import Vertical

from horus_rules.render.layout import Grid
from horus_rules.tui.experiments.listing import word
from horus_rules.tui.experiments.panes import LiveDocument, LogPane
from horus_rules.tui.text import plain, prose
from horus_rules.tui.widgets.table import Column, PagedTable, Sheet

if TYPE_CHECKING:
    from horus_rules.experiments import Run


@dataclass(frozen=True)
class Runs:
    experiment: int
    runs: "Sequence[Run]"
    shown: int  # an index
    log: str


def read_runs(path: Path, experiment: int, shown: int | None, known: "Sequence[Run] | None") -> Runs:
    """With no run chosen it is the last. `known` spares reading them from a notebook that is unchanged."""
    from horus_rules import experiments

    notebook = experiments.Notebook(path)
    runs = notebook.runs(experiment) if known is None else known
    at = len(runs) - 1 if shown is None else min(shown, len(runs) - 1)
    log = experiments.server_log(notebook, experiment, runs[at].number) if runs else ""
    return Runs(experiment, runs, at, log)


class RunsPanel(Vertical):
    def __init__(self) -> None:
        self.table, self._command = PagedTable("Runs", id="runs"), LiveDocument("Command", id="command")
        self._log_pane = LogPane(id="log")
        super().__init__(self.table, self._command, self._log_pane)
        self.shown: Runs | None = None
        self._rows: object = None

    @property
    def chosen(self) -> int | None:
        """None on the last run, from which the cursor moves on with each new one."""
        return self.table.cursor if self.table.cursor < self.table.sheet.count - 1 else None

    def show(self, shown: Runs, is_live: bool) -> None:
        self.shown = shown
        self._list(shown, is_live)
        if not shown.runs:
            self._command.show([])
            self._log_pane.border_title = "Server log"
            self._log_pane.follow(None, "")
            return
        run = shown.runs[shown.shown]
        failure = [prose(run.failure.partition("\n")[0], "$text-error")] if run.failure else []
        self._command.follow((shown.experiment, run.number), [*failure, plain(str(run.command))])
        self._log_pane.border_title = plain(f"Server log of run {run.number}: {run.title}")
        kept = f"Its log is in the capture {run.watched.capture}." if run.watched else ""
        self._log_pane.follow((shown.experiment, run.number), shown.log or kept)

    def _list(self, shown: Runs, is_live: bool) -> None:
        from horus_rules.render.experiments.notebook import run_blocks

        # A run whose process was killed is marked so only by the next process.
        runs = [
            run.model_copy(update={"status": "interrupted"})
            if run.status == "running" and not is_live
            else run
            for run in shown.runs
        ]
        grid = next(block for block in run_blocks(runs) if isinstance(block, Grid))
        if (shown.experiment, grid.rows) == self._rows:
            return
        self._rows = shown.experiment, grid.rows
        kept = [at for at, name in enumerate(grid.columns) if name != "Began"]
        columns = [Column(grid.columns[at].lower(), right=grid.align[at] == ">") for at in kept]
        rows = [
            [(word if grid.columns[at] == "Status" else plain)(row[at]) for at in kept] for row in grid.rows
        ]
        self.table.show(Sheet.of(columns, rows, "No server has been started."), shown.shown)
