"""The run on a time axis."""

from functools import partial
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from horus_rules.diagnose.browse.rows import Row
from horus_rules.diagnose.timeline import Timeline
from horus_rules.diagnose.timeline.chart import Chart
from horus_rules.diagnose.timeline.marks import Marks
from horus_rules.tui.base import RunScreen, ShowEvents
from horus_rules.tui.text import prose
from horus_rules.tui.timeline.canvas import Canvas
from horus_rules.tui.timeline.details import details, heading
from horus_rules.tui.timeline.view import View

_PAGE = 10  # lanes
_MANY = 10**6


def _key(keys: str, action: str, tooltip: str, shown: str = "", display: str | None = None) -> Binding:
    return Binding(keys, action, shown, show=bool(shown), tooltip=tooltip, key_display=display)


class TimelineScreen(RunScreen):
    HELP = """
    A column is as high as it is busy, and has the colours of what fills it; idle time is blank, and time
    that was not traced is dotted. The last two lines give the exact shares in the cursor's lane, and are the
    key to the colours.

    Run has the whole input, and Compare the run given with `--baseline` beside it. A block is one decoder
    layer that stands for the others. The bar under the lanes shows which part is in sight, and is dotted
    outside the focus window.

    With the mouse: click to point, click twice to walk, drag to pan, and turn the wheel to zoom.
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        _key("left,h", "move(-1)", "A column left"),
        _key("right,l", "move(1)", "A column right"),
        _key("up,k", "lane(-1)", "The lane above"),
        _key("down,j", "lane(1)", "The lane below"),
        _key("pageup,ctrl+u", f"lane({-_PAGE})", "Ten lanes up"),
        _key("pagedown,ctrl+d", f"lane({_PAGE})", "Ten lanes down"),
        _key("g", f"lane({-_MANY})", "The first lane"),
        _key("G", f"lane({_MANY})", "The last lane"),
        _key("shift+left,H", "pan(-1)", "Pan left"),
        _key("shift+right,L", "pan(1)", "Pan right"),
        _key("b", "event(-1)", "The previous event in the lane"),
        _key("w", "event(1)", "The next event in the lane"),
        _key("plus", "zoom(0.5)", "Zoom in", "Zoom", "+ -"),
        _key("equals_sign,i", "zoom(0.5)", "Zoom in"),
        _key("minus,o", "zoom(2)", "Zoom out"),
        _key("z", "fit", "Zoom to the event"),
        _key("0,home", "home", "Back to the first view"),
        _key("space", "fold", "Open or close a rank or a host"),
        _key("enter", "walk", "Walk to the event", "Walk"),
        _key("f", "finding", "The next finding's evidence", "Finding"),
        _key("n", "mark(1)", "The next piece of evidence", "Next"),
        _key("N", "mark(-1)", "The previous piece of evidence"),
        _key("escape", "unmark", "Put the evidence away"),
        _key("v", "chart", "The next chart: the run, the comparison, a block", "View"),
        _key("e", "export", "Export what is in view, for Perfetto", "Export"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._heading, self._empty = Static(id="charts"), Static(id="empty")
        self._canvas, self._details = Canvas(), Static(id="details")
        self._timeline: Timeline | None = None
        self._chart: Chart | None = None
        self._views: dict[Chart, View] = {}
        self._asked: ShowEvents | None = None  # while the timeline is being made
        self._finding = -1
        self._is_indexing = False

    def body(self) -> ComposeResult:
        yield from (self._heading, self._empty, self._canvas, self._details)

    def show_run(self) -> None:
        self._timeline, self._chart, self._canvas.view, self._views, self._finding = None, None, None, {}, -1
        self.workers.cancel_group(self, "marks")
        self._say("")
        self._heading.update(" Laying out the lanes…", layout=False)
        self._draw()
        self.work("timeline", self.run.timeline, self._made, evaluates=False)

    def receive(self, request: ShowEvents) -> None:
        if self._timeline is None:
            self._asked = request
        else:
            marking = partial(self._timeline.marks, request.title, request.events)
            self.work("marks", marking, self._marked, evaluates=False)

    def on_canvas_changed(self) -> None:
        self._draw()

    def on_canvas_opened(self) -> None:
        self.action_walk()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        view = self._canvas.view
        if action in ("mark", "unmark"):
            return bool(view and view.marks)
        if action == "chart":
            return bool(self._timeline and len(self._timeline.charts) > 1)
        if action == "finding":
            return bool(self._timeline) and any(finding.evidence for finding in self.report.findings)
        return bool(view) or f"action_{action}" not in vars(TimelineScreen)

    @property
    def _view(self) -> View:
        assert self._canvas.view
        return self._canvas.view

    def action_move(self, by: int) -> None:
        self._view.move(by)
        self._draw()

    def action_lane(self, by: int) -> None:
        self._view.change_lane(by)
        self._draw()

    def action_pan(self, by: int) -> None:
        self._view.pan(by * (self._view.width // 4))
        self._draw()

    def action_event(self, by: int) -> None:
        self._view.next_event(by)
        self._draw()

    def action_zoom(self, factor: float) -> None:
        self._view.zoom(factor)
        self._draw()

    def action_fit(self) -> None:
        self._view.fit_event()
        self._draw()

    def action_home(self) -> None:
        self._view.fit(self._view.chart.home)
        self._draw()

    def action_fold(self) -> None:
        self._view.toggle()
        self._draw()

    def action_mark(self, by: int) -> None:
        self._view.next_mark(by)
        self._draw()

    def action_unmark(self) -> None:
        self._view.show_marks(None)
        self.refresh_bindings()
        self._draw()

    def action_walk(self) -> None:
        if (event := self._view.event) is None:
            self.notify("There is no event under the cursor. Press w or b to go to one.")
        elif self._view.lane.side == "before":
            self.notify("This event is the baseline's. To walk it, open that run with `horus-rules explore`.")
        elif event.table is None:
            self.notify("The rule worked out this interval. Move down to a lane, to walk to what ran in it.")
        else:
            self.walk_to(Row(event.table, event.row))

    def action_finding(self) -> None:
        findings = [finding for finding in self.report.findings if finding.evidence]
        self._finding = (self._finding + 1) % len(findings)
        run, finding = self.run, findings[self._finding]
        self.work("marks", lambda: ShowEvents(finding.title, run.evidence(finding.rule)), self.receive)

    def action_chart(self, number: int | None = None) -> None:
        assert self._timeline and self._chart
        charts = self._timeline.charts
        self._show(charts[(charts.index(self._chart) + 1) % len(charts) if number is None else number])

    def action_export(self) -> None:
        assert self._timeline
        view = self._view
        writing = partial(self._timeline.export, view.chart, (view.start, view.end), Path.cwd())
        self.work("export", writing, self._exported, evaluates=False)

    def _exported(self, path: Path) -> None:
        self.notify(f"Wrote {path}\nOpen it at ui.perfetto.dev.", timeout=12)

    def _made(self, timeline: Timeline) -> None:
        self._timeline, asked, self._asked = timeline, self._asked, None
        self._show(timeline.run)
        if asked:
            self.receive(asked)

    def _marked(self, found: tuple[Chart, Marks] | None) -> None:
        if found is None:
            self.notify("This has no events in time to show.")
            return
        self._show(found[0])
        if view := self._canvas.view:
            view.show_marks(found[1])
            self.refresh_bindings()
            self._draw()

    def _show(self, chart: Chart) -> None:
        self._chart = chart
        if chart not in self._views and (chart.lanes or chart.load):
            self._views[chart] = View(chart, self.size.width)
        self._canvas.view = self._views.get(chart)
        self._say("" if self._canvas.view else chart.note)
        self.refresh_bindings()
        self._draw()

    def _say(self, text: str) -> None:
        self._empty.update(prose(text), layout=bool(text))
        self._empty.display = bool(text)

    def _draw(self) -> None:
        view, canvas = self._canvas.view, self._canvas
        if self._timeline and self._chart:
            self._heading.update(
                heading(self._timeline.charts, self._chart, view, self.size.width), layout=False
            )
        canvas.draw()
        self._details.update(details(view, canvas.palette, self.size.width - 2) if view else "", layout=False)
        if (lanes := canvas.unready) and not self._is_indexing:
            self._is_indexing = True
            self.work("lanes", lambda: [lane.track for lane in lanes], self._indexed, evaluates=False)

    def _indexed(self, tracks: object) -> None:
        self._is_indexing = False
        self._draw()
