"""The summary, the areas and the metrics, side by side where there is room."""

from dataclasses import dataclass
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical

from horus_rules.lang.declarations import AREAS
from horus_rules.render.sections import TOP
from horus_rules.tui.base import RunScreen
from horus_rules.tui.findings.screen import ShowRules
from horus_rules.tui.overview import tables
from horus_rules.tui.overview.summary import first_moves, summary, title
from horus_rules.tui.text import plain, prose
from horus_rules.tui.widgets.document import Document
from horus_rules.tui.widgets.table import PagedTable


@dataclass(frozen=True)
class Define:
    metric: str


class OverviewScreen(RunScreen):
    HELP = """
    How fast the deployment is, where each GPU's time went, and what the rules found in each area.

    A rule has three answers. It found something; it cleared it, as no lever; or it needs evidence that
    these inputs lack.
    """
    AUTO_FOCUS = "#areas"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "Open area", tooltip="The answers of the area's rules"),
        Binding("d", "define", "Definitions", tooltip="The metrics, each with its definition"),
        Binding("escape", "leave_metrics", "Back", tooltip="Back to the areas"),
        Binding("tab", "app.focus_next", "Next pane", tooltip="The next pane"),
    ]

    def body(self) -> ComposeResult:
        self._summary, self._definition = Document(id="summary"), Document("Definition", id="definition")
        self._areas, self._metrics = PagedTable("Areas", id="areas"), PagedTable("Metrics", id="metrics")
        self._summary.border_subtitle = "tab to scroll"
        self._start = Document(TOP, id="start")
        self._definition.can_focus = self._start.can_focus = False
        self._areas.takes_enter = False
        yield self._summary
        yield Vertical(self._areas, self._start, self._metrics, self._definition, id="tables")

    def show_run(self) -> None:
        self._named = tables.all_metrics(self.report)
        self._summary.border_title = plain(title(self.report))
        self._summary.show(summary(self.report))
        self._start.show(first_moves(self.report))
        self.set_class(not self.report.findings, "-no-findings")
        self._areas.show(tables.areas(self.report), tables.first_area(self.report))
        self._metrics.show(tables.metrics(self._named))
        self._definition.show([])

    def receive(self, request: Define) -> None:
        self._metrics.move_to(list(self._named).index(request.metric))
        self._show_metrics(True)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        in_metrics = self.focused is self._metrics
        return {"open": not in_metrics, "leave_metrics": in_metrics}.get(action, True)

    @on(PagedTable.Chosen, "#areas")
    def action_open(self) -> None:
        self.explorer.go("findings", ShowRules(area=AREAS[self._areas.cursor]))

    def action_define(self) -> None:
        self._show_metrics(self.focused is not self._metrics)

    def action_leave_metrics(self) -> None:
        self._show_metrics(False)

    def _show_metrics(self, shown: bool) -> None:
        self.set_class(shown, "-defining")
        self.set_focus(self._metrics if shown else self._areas)

    @on(PagedTable.Moved, "#metrics")
    def _show_definition(self) -> None:
        name, metric = list(self._named.items())[self._metrics.cursor]
        self._definition.border_title = plain(name)
        self._definition.show([prose(metric.definition)])
