"""What an experiment would run and cost. Its `y` is the one key in the app that starts a server."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from horus_rules import experiments
from horus_rules.errors import HorusError
from horus_rules.experiments import Candidate, Preview
from horus_rules.render.experiments.plan import preview_blocks
from horus_rules.render.layout import Labelled
from horus_rules.text_files import read_typed
from horus_rules.tui.base import RunScreen
from horus_rules.tui.experiments.change import ChangeForm
from horus_rules.tui.experiments.fields import as_typed, candidate_for, edited
from horus_rules.tui.experiments.follower import follow
from horus_rules.tui.experiments.offers import Offer
from horus_rules.tui.experiments.pilot_editor import PilotEditor
from horus_rules.tui.experiments.pilots import find_pilot, short
from horus_rules.tui.messages import Dialog
from horus_rules.tui.session import real_stderr
from horus_rules.tui.text import plain, prose
from horus_rules.tui.widgets.document import BLANK, Document, Part, hanging, heading, labelled
from horus_rules.tui.widgets.keys import KeyBar

T = TypeVar("T")

_BEFORE_A_SETTING = re.compile(r" (?=--?[A-Za-z]|[A-Z_][A-Z0-9_]*=)")
_FIRST = ("Change", "Cost", "Predicted", "Resumes")


@dataclass(frozen=True)
class _Plan:
    preview: Preview
    pilot_text: str


class Proposal(Dialog[int]):
    """Gives the number of the experiment that was queued, or None."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "confirm", "Yes, run it"),
        Binding("e", "edit", "Edit the change"),
        Binding("p", "pilot", "Pilot file"),
        Binding("a", "anew", "Anew"),
        Binding("escape,n,q", "leave", "No"),
    ]

    def __init__(
        self, owner: RunScreen, pilot: Path, offer: Offer, resumed: experiments.Entry | None
    ) -> None:
        super().__init__()
        self._owner, self._pilot, self._offer, self._resumed = owner, pilot, offer, resumed
        self._candidate = Candidate.model_validate(resumed.request) if resumed else candidate_for(offer)
        self._document, self._is_anew, self._is_queueing = Document("Plan", classes="dialog"), False, False
        if resumed and resumed.state == "finished" and not resumed.verdict.awaits:
            self._is_anew = True
        self._plan: _Plan | None = None
        self._trouble = ""

    def compose(self) -> ComposeResult:
        yield from (self._document, KeyBar())

    def on_mount(self) -> None:
        if self._resumed or self._offer.is_ready:
            self._make_plan()
        else:
            self.call_later(self.action_edit, is_first=True)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if self._is_queueing:
            return None
        if action == "anew":
            return self._is_anew or bool(self._plan and self._plan.preview.resumes)
        return action != "confirm" or bool(self._plan and not self._obstacle(self._plan.preview))

    def action_confirm(self) -> None:
        def enqueue() -> int | None:
            if not agreed or read_typed(self._pilot) != agreed.pilot_text:
                return None
            return experiments.enqueue(self._pilot, self._candidate, again=self._is_anew)[0].id

        def queued(number: int | None) -> None:
            if number and self.is_active:
                self.dismiss(number)
            elif not number:
                self.notify("The pilot file has changed, so nothing was started. This is its new plan.")
                self._make_plan()

        agreed, self._plan = self._plan, None  # so that it cannot be confirmed twice
        self._is_queueing, self._document.border_subtitle = True, "queueing…"
        self._work(enqueue, queued)

    def action_edit(self, is_first: bool = False) -> None:
        engine = self._plan.preview.design.engine if self._plan else self._owner.report.run.engine
        before = as_typed(self._candidate, self._offer, engine)

        def accept(typed: dict[str, str]) -> None:
            self._candidate = edited(self._candidate, before, typed)
            self._resumed, self._is_anew = None, False

        def closed(is_accepted: bool | None) -> None:
            self.remove_class("-covered")
            if is_accepted:
                self._make_plan()
            elif is_first:
                self.dismiss()

        self.add_class("-covered")
        self.app.push_screen(ChangeForm(self._offer.name, [*self._offer.by_hand()], before, accept), closed)

    def action_pilot(self) -> None:
        self.app.push_screen(PilotEditor(self._pilot, self._trouble), lambda _: self._make_plan())

    def action_anew(self) -> None:
        self._is_anew = not self._is_anew
        self._make_plan()

    def action_leave(self) -> None:
        self.dismiss()

    def _make_plan(self) -> None:
        candidate, is_anew, inputs = self._candidate, self._is_anew, self._owner.session.inputs

        def plan() -> _Plan:
            found, _ = find_pilot(self._pilot, inputs)
            if found and not (found.mistake or found.is_of_the_run or self._resumed) and candidate.finding:
                raise HorusError(
                    f"The `evidence` of {found.path} is not what is open here, so its findings are others. "
                    "Name this run as its `evidence`, or try a change of your own."
                )
            text = read_typed(self._pilot)
            return _Plan(experiments.plan(self._pilot, candidate, again=is_anew)[0], text)

        self._plan, self._trouble, self._document.border_subtitle = None, "", ""
        self._document.show([plain("Working out the plan…", "$foreground-muted")])
        self._work(plan, self._show)

    def _work(self, compute: Callable[[], T], then: Callable[[T], None]) -> None:
        def computing() -> T:
            try:
                with real_stderr():
                    return compute()
            finally:
                self._is_queueing = False

        def failed(error: HorusError) -> None:
            self._plan, self._trouble = None, str(error)
            self._document.border_subtitle = "nothing was started"
            self._document.show([prose(str(error), "$text-error")])
            self.refresh_bindings()

        self.refresh_bindings()
        self._owner.work("plan", computing, then, failed)

    def _show(self, plan: _Plan) -> None:
        self._plan, preview = plan, plan.preview
        remarks = [self._obstacle(preview)]
        if self._resumed and not self._is_anew and preview.resumes != self._resumed.id:
            remarks.append(
                f"This is not experiment {self._resumed.id}: its terms have changed, or it was repeated."
            )
        self._document.border_title = plain(
            f"{'Resume' if preview.resumes else 'Run'} {preview.design.name}{' anew' * self._is_anew}?"
        )
        self._document.border_subtitle = "" if remarks[0] else "nothing starts until you press y"
        warnings = [prose(each, "$text-warning") for each in remarks if each]
        self._document.show([*warnings, *_described(preview, self._pilot), *self._offer.by_hand()])
        self.refresh_bindings()

    def _obstacle(self, preview: Preview) -> str:
        reading = follow(self._owner.explorer).reading
        if (earlier := reading.entry(preview.resumes)) and reading.is_under_way(earlier):
            return f"Experiment {earlier.id} is already doing this."
        if not preview.most.runs:
            return "There is nothing left to run. `a` starts it anew, and `p` can raise the budget."
        return ""


def _described(preview: Preview, pilot: Path) -> Iterator[Part]:
    """What is being agreed to comes first."""
    rows = [row for block in preview_blocks(preview) if isinstance(block, Labelled) for row in block.rows]
    parts = labelled([*rows, ("Pilot", short(pilot))])
    order = [label for label, _ in rows]
    yield from (parts[order.index(label)] for label in _FIRST if label in order)
    control, candidate = preview.commands["control"], preview.commands["candidate"]
    yield from (
        BLANK,
        heading("Control"),
        hanging(plain("- ", "$text-error"), _marked(control, candidate, "error")),
    )
    yield from (
        heading("Candidate"),
        hanging(plain("+ ", "$text-success"), _marked(candidate, control, "success")),
    )
    yield BLANK
    yield from (part for label, part in zip([*order, ""], parts, strict=True) if label not in _FIRST)


def _marked(command: str, other: str, colour: str) -> Content:
    """The settings that the other command lacks stand out, also without colour."""
    shared = set(_BEFORE_A_SETTING.split(other))
    settings = _BEFORE_A_SETTING.split(command)
    return Content(" ").join(
        plain(each, "" if each in shared else f"bold reverse $text-{colour}") for each in settings
    )
