"""The notebook and the remedies in one list, with all about the one under the cursor."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal

from horus_rules.errors import HorusError
from horus_rules.tui.base import RunScreen, TryRemedy
from horus_rules.tui.experiments.first_pilot import offer_a_pilot
from horus_rules.tui.experiments.follower import Follower, Reading, follow
from horus_rules.tui.experiments.listing import files, notices, sheet, title
from horus_rules.tui.experiments.offers import Offer, offers
from horus_rules.tui.experiments.panes import LiveDocument
from horus_rules.tui.experiments.pilot_editor import PilotEditor
from horus_rules.tui.experiments.runs import Runs, RunsPanel, read_runs
from horus_rules.tui.findings.screen import ShowRules
from horus_rules.tui.text import plain, prose
from horus_rules.tui.widgets.prompt import Choose
from horus_rules.tui.widgets.table import PagedTable

if TYPE_CHECKING:
    from horus_rules.experiments import Entry


class ExperimentsScreen(RunScreen):
    HELP = """
    The notebook's experiments, newest first, and then the remedies that there are to try. Enter shows a
    remedy's commands and cost. No server starts until you answer that with `y`.

    An experiment runs in a process of its own. You can quit or lose the connection, and find it here again.

    In the plot the control's mean is x1. A change is faster once its interval is clear of x1. The
    prediction is the most that the finding's bound allows.
    """
    AUTO_FOCUS = "#experiments"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "plan", "Plan", tooltip="The commands and the cost, to confirm"),
        Binding("enter", "runs", "Runs and logs", tooltip="Each run, with its command and log"),
        Binding("n", "own", "Own change", tooltip="Try a change of your own"),
        Binding("c", "cancel", "Cancel", tooltip="Stop it, or take it off the queue"),
        Binding("r", "resume", "Resume", tooltip="Go on from its finished runs"),
        Binding("r", "repeat", "Repeat", tooltip="Run it anew, as it was or with its change edited"),
        Binding("f", "finding", "Finding", tooltip="Go to its finding"),
        Binding("p", "pilot", "Pilot", tooltip="Edit the pilot file, or write one"),
        Binding("tab", "app.focus_next", show=False, tooltip="The next pane, to scroll it"),
        Binding("escape", "back", "Back", tooltip="Back to the list"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._table, self._about = PagedTable(id="experiments"), LiveDocument(id="account")
        self._runs, self._table.takes_enter = RunsPanel(), False
        self._listed: list[Entry | Offer] = []
        self._reading = Reading()  # the one that is on the screen
        self._runs_as_of: object = None

    def body(self) -> ComposeResult:
        yield from (self._table, Horizontal(self._about, self._runs))

    def show_run(self) -> None:
        self._follower.on_look = self._redraw
        self._after_a_look(lambda: self._list(self._current))

    def receive(self, request: TryRemedy) -> None:
        remedies = [request.remedy] if request.remedy else request.finding.remedies
        offered = [Offer(request.finding, each) for each in remedies] or [Offer(request.finding)]
        self.action_back()
        self._after_a_look(lambda: self._list(offered[0]))
        if len(offered) == 1:
            self._propose(offered[0])
            return
        offered.append(Offer(request.finding))
        rows = [[plain(each.name.partition(": ")[2], "bold"), plain(each.summary)] for each in offered]
        choice = Choose(f"Remedies for {request.finding.rule}", rows)
        self.app.push_screen(choice, lambda at: None if at is None else self._propose(offered[at]))

    @property
    def _follower(self) -> Follower:
        return follow(self.explorer)

    @property
    def _current(self) -> "Entry | Offer | None":
        return self._listed[self._table.cursor] if self._listed else None

    @property
    def _entry(self) -> "Entry | None":
        return None if isinstance(self._current, Offer) else self._current

    def _after_a_look(self, then: Callable[[], object]) -> None:
        async def looking() -> None:
            await self._follower.look()
            with self.explorer.showing_errors():
                then()

        self.run_worker(looking)  # type: ignore[arg-type]

    def _redraw(self) -> None:
        now, shown = self._follower.reading, self._reading
        if not (self.is_current and self._listed):
            return
        is_reading = any(each.group == "runs" and not each.is_finished for each in self.workers)
        if now.outline != shown.outline:
            self._list(self._current)
        elif (now != shown or now.live) and not is_reading:  # a log grows without a word to the notebook
            self._reading = now
            self._describe()

    def _list(self, at: "Entry | Offer | None") -> None:
        def identity(each: "Entry | Offer") -> object:
            return each.name if isinstance(each, Offer) else each.id

        self._reading = reading = self._follower.reading
        self._listed = [*reversed(reading.entries), *offers(self.report)]
        at = at or (reading.entry(reading.live.experiment) if reading.live else None)
        cursor = next(
            (row for row, each in enumerate(self._listed) if at and identity(each) == identity(at)), 0
        )
        self._table.border_title, self._table.border_subtitle = title(self._listed), files(reading)
        self.set_class(not reading.entries, "-empty")
        self._table.show(sheet(self._listed, reading), cursor)

    @on(PagedTable.Moved)
    def _describe(self) -> None:
        current, reading, shown = self._current, self._reading, self._runs.shown
        self.refresh_bindings()
        self.set_class(isinstance(current, Offer), "-offer")
        if isinstance(current, Offer):
            self.remove_class("-runs")
            self._about.border_title, self._about.border_subtitle = plain(current.name), ""
            self._about.follow(current.name, [*current.described(self.report), *notices(reading)])
        elif current and (notebook := reading.notebook):
            is_same = shown and shown.experiment == current.id
            chosen = self._runs.chosen if is_same else None
            as_of = notebook, reading.written, current.id
            known = shown.runs if shown and reading.written and as_of == self._runs_as_of else None

            def read(runs: Runs) -> None:
                self._runs_as_of = as_of
                self._show_runs(runs)

            def failed(error: HorusError) -> None:
                self._about.show([prose(str(error), "$text-error")])

            self.work(
                "runs", lambda: read_runs(notebook, current.id, chosen, known), read, failed, evaluates=False
            )

    def _show_runs(self, runs: Runs) -> None:
        from horus_rules.tui.experiments.account import account, plotted

        reading, entry = self._reading, self._entry
        if entry and entry.id == runs.experiment:
            self._about.border_title = plain(f"Experiment {entry.id}: {entry.design.name}")
            self._about.border_subtitle = plain(plotted(entry))
            self._about.follow(entry.id, account(entry, runs.runs, reading, self.report))
            self._runs.show(runs, is_live=bool(reading.live and reading.live.of(entry.id)))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        entry, reading = self._entry, self._reading
        is_over = entry and entry.state == "finished" and not entry.verdict.awaits
        able = {
            "plan": isinstance(self._current, Offer),
            "runs": entry and not self.has_class("-runs"),
            "back": self.focused is not self._table or self.has_class("-runs"),
            "cancel": entry and reading.standing(entry) in ("queued", "running", "unfinished"),
            "resume": entry and not (is_over or reading.is_under_way(entry)),
            "repeat": is_over,
            "finding": self._offer.finding,
        }
        return bool(able.get(action, True))

    @property
    def _offer(self) -> Offer:
        """The one under the cursor, or that which its experiment took up."""
        if isinstance(self._current, Offer):
            return self._current
        claim = self._current.design.claim if self._current else None
        for finding in self.report.findings if claim else ():
            if claim and finding.rule == claim.rule:
                return Offer(
                    finding, next((each for each in finding.remedies if each.name == claim.remedy), None)
                )
        return Offer()

    @on(PagedTable.Chosen, "#experiments")
    def _open(self) -> None:
        self.action_runs() if self._entry else self.action_plan()

    def action_plan(self) -> None:
        self._propose(self._offer)

    def action_own(self) -> None:
        self._propose(Offer())

    def action_resume(self) -> None:
        if entry := self._entry:
            self._confirm(Path(entry.pilot), self._offer, entry)

    action_repeat = action_resume

    def _propose(self, offer: Offer) -> None:
        self._with_a_pilot(lambda pilot: self._confirm(pilot, offer))

    def _with_a_pilot(self, then: Callable[[Path], object]) -> None:
        def looked() -> None:
            pilot = self._follower.reading.pilot
            if self.is_active:
                then(pilot.path) if pilot else offer_a_pilot(self, then)

        self._after_a_look(looked)

    def _confirm(self, pilot: Path, offer: Offer, resumed: "Entry | None" = None) -> None:
        from horus_rules.tui.experiments.proposal import Proposal

        def closed(number: int | None) -> None:
            if number:  # it is in this pilot's notebook, which may not be the one on the screen
                self._follower.pilot, self._follower.keeps_notebook = pilot, False
            self._after_a_look(lambda: self._list(self._follower.reading.entry(number) or self._current))

        self.app.push_screen(Proposal(self, pilot, offer, resumed), closed)

    def action_cancel(self) -> None:
        entry, notebook = self._entry, self._reading.notebook
        if not (entry and notebook):
            return
        from horus_rules.experiments import Notebook, cancel

        def chosen(row: int | None) -> None:
            if row == 0:
                self.work("cancel", lambda: cancel(Notebook(notebook), entry.id), self._look, evaluates=False)

        rows = [("Stop it", "its finished runs are kept, and r resumes it"), ("Let it go on", "")]
        cells = [[plain(choice, "bold"), plain(remark, "$foreground-muted")] for choice, remark in rows]
        self.app.push_screen(Choose(f"Stop experiment {entry.id}?", cells), chosen)

    def action_pilot(self) -> None:
        self._with_a_pilot(lambda pilot: self.app.push_screen(PilotEditor(pilot), self._look))

    def _look(self, _: object = None) -> None:
        self._after_a_look(self._redraw)

    def action_finding(self) -> None:
        if finding := self._offer.finding:
            self.explorer.go("findings", ShowRules(rule=finding.rule))

    def action_runs(self) -> None:
        self.add_class("-runs")
        self.set_focus(self._runs.table)

    def action_back(self) -> None:
        self.remove_class("-runs")
        self.set_focus(self._table)
