"""The run at a glance."""

from textual.app import ComposeResult
from textual.widgets import Static

from horus_rules.render import wording
from horus_rules.tui.base import RunScreen
from horus_rules.tui.text import prose
from horus_rules.tui.widgets.pane import Pane


class OverviewScreen(RunScreen):
    HELP = "The findings, best first."

    def body(self) -> ComposeResult:
        yield Pane(Static(), title="Findings")

    def show_run(self) -> None:
        moves = [wording.first_move(finding, self.report) for finding in self.report.findings]
        self.query_one(".pane Static", Static).update(prose("\n".join(moves)))
