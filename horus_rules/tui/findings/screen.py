"""The ranked list, with the explanation and the working of the one under the cursor."""

from dataclasses import dataclass
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content

from horus_rules.diagnose.browse.evidence import Leads
from horus_rules.diagnose.browse.rows import Events
from horus_rules.diagnose.browse.rule_text import RuleLine
from horus_rules.diagnose.report import Finding, Remedy
from horus_rules.errors import HorusError
from horus_rules.lang.declarations import Rule
from horus_rules.tui.base import RunScreen
from horus_rules.tui.findings.explanation import explanation, filled_in, rule_file
from horus_rules.tui.findings.leads import choices
from horus_rules.tui.rule_files import edit
from horus_rules.tui.session import is_built_in
from horus_rules.tui.status import RuleAnswer, answers, badge, bound
from horus_rules.tui.text import plain, prose
from horus_rules.tui.widgets.document import Document
from horus_rules.tui.widgets.prompt import Choose, Filter
from horus_rules.tui.widgets.table import Cells, Column, PagedTable, Sheet
from horus_rules.units import counted

_REST_SECONDS = 0.08
_COLUMNS = (
    Column(" status"),
    Column("bound", right=True),
    Column("rule"),
    Column("answer", least=16),
    Column("area", spare=True),
)


@dataclass(frozen=True)
class ShowRules:
    area: str = ""
    rule: str = ""


class FindingsScreen(RunScreen):
    HELP = """
    The findings, best first: by bound, confidence and cost. A bound is the most time that a change could
    save; do not add them.

    A finding is a DRAFT until an experiment makes it a VERDICT, or has REFUTED it.
    """
    AUTO_FOCUS = "#answers"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "follow", "Follow", tooltip="Go to its evidence, steps or flags"),
        Binding("r", "rule", "Rule", tooltip="The rule's source, with its values filled in"),
        Binding("t", "timeline", "Timeline", tooltip="Show its evidence on the timeline"),
        Binding("x", "experiment", "Try", tooltip="Try a remedy in an experiment"),
        Binding("slash", "filter", "Filter", tooltip="Narrow the list by rule, area, status or any word"),
        Binding("a", "all", "All", tooltip="Also the rules that are cleared or need evidence"),
        Binding("e", "edit", "Edit", tooltip="Open your own rule in $EDITOR"),
        Binding("tab", "app.focus_next", show=False, tooltip="The next pane, to scroll it"),
        Binding("escape", "back", show=False, tooltip="Back to the list, then to all the findings"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._table = PagedTable(id="answers")
        self._filter, self._about, self._rule = Filter(self._table), Document(id="about"), Document(id="rule")
        self._listed: list[RuleAnswer] = []
        self._all, self._area, self._table.takes_enter = False, "", False

    def body(self) -> ComposeResult:
        yield from (self._table, Horizontal(self._about, self._rule), self._filter)

    def show_run(self) -> None:
        self._worked: dict[str, tuple[str | None, list[RuleLine]]] = {}
        self._list(self._current.rule if self._current else "")

    def receive(self, request: ShowRules) -> None:
        self._area = request.area
        self._all = bool(request.rule) and all(each.rule != request.rule for each in self.report.findings)
        self._filter.set("")
        self._list(request.rule)
        self.set_focus(self._table)

    @property
    def _current(self) -> RuleAnswer | None:
        return self._listed[self._table.cursor] if self._listed else None

    def _rule_of(self, answer: RuleAnswer) -> Rule:
        return self.run.analysis.program.rule(answer.rule)

    @on(Filter.Changed)
    def _narrow(self) -> None:
        self._list()

    def _list(self, at: str = "") -> None:
        every, words = list(answers(self.report)), self._filter.value.lower().split()
        shows_all = self._all or self._area or words or not self.report.findings
        self._listed = [
            each
            for each in every
            if (shows_all or each.is_ranked) and self._area in ("", each.area)
            if all(word in self._words(each) for word in words)
        ]
        found = counted(sum(each.is_ranked for each in self._listed), "finding")
        among = f" among {counted(len(self._listed), 'rule')}" if shows_all else ""
        self._table.border_title = plain(found + among + f" in {self._area}" * bool(self._area))
        if hidden := len(every) - len(self._listed):
            hint = "esc: all areas" if self._area else f"{hidden} more do not match"
            self._table.border_subtitle = hint if shows_all else f"a: {counted(hidden, 'more rule')}"
        else:
            self._table.border_subtitle = ""
        cursor = next((row for row, each in enumerate(self._listed) if each.rule == at), 0)
        self._table.show(Sheet.of(_COLUMNS, [*map(self._cells, self._listed)], "No rule matches."), cursor)
        if not self._listed:
            self._explain()

    def _words(self, answer: RuleAnswer) -> str:
        title = self._rule_of(answer).title
        return f"{answer.rule} {answer.area} {answer.status} {title} {answer.message}".lower()

    def _cells(self, answer: RuleAnswer) -> Cells:
        faint = "" if answer.is_ranked else "$foreground-muted"
        return [
            badge(answer.status),
            bound(answer.bound, faint or "bold") if answer.status != "needs" else Content(""),
            plain(answer.rule),
            plain(answer.finding.title if answer.finding else answer.message, faint),
            plain(answer.area, "$foreground-muted"),
        ]

    @on(PagedTable.Moved)
    def _explain(self) -> None:
        self.refresh_bindings()
        if not (answer := self._current):
            for pane in (self._about, self._rule):
                pane.border_title = ""
                pane.show([])
            return
        self._about.border_title = plain(answer.rule)
        self._about.show(explanation(answer, self._rule_of(answer), self.report))
        self._work_out()

    def on_resize(self) -> None:
        self.call_later(self._work_out)

    def _work_out(self) -> None:
        """Only while it is in view, as it takes as long as the rule did."""
        if not (answer := self._current) or not (self.has_class("-wide") or self.has_class("-rule")):
            return
        name, worked = answer.rule, self._worked
        self._rule.border_title = title = plain(rule_file(self._rule_of(answer)).name)
        if name in worked:
            subject, source = worked[name]
            self._rule.border_title = title + plain(f", on {subject}" if subject else "")
            self._rule.border_subtitle = (
                "" if subject else "no values: the input has nothing that it runs over"
            )
            self._rule.show(filled_in(source))
            return

        def failed(error: HorusError) -> None:
            self._rule.show([prose(str(error), "$text-error")])

        self._rule.show([plain("Working out its values…", "$foreground-muted")])
        self.work(
            "rule",
            lambda: worked.update({name: self.run.rule_lines(name)}),
            lambda _: self._work_out(),
            failed,
            after=_REST_SECONDS,
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        answer = self._current
        finding = answer and answer.finding
        if action == "edit":
            return bool(answer and not is_built_in(rule_file(self._rule_of(answer))))
        if action in ("follow", "filter") and self.focused is self._filter:
            return False
        able = {
            "follow": finding,
            "timeline": finding and finding.evidence,
            "experiment": finding and finding.remedies,
        }
        return bool(able.get(action, True)) or None

    @on(PagedTable.Chosen)
    def action_follow(self) -> None:
        if finding := self._current and self._current.finding:
            self.work("follow", lambda: self.run.leads(finding), lambda leads: self._offer(finding, leads))

    def _offer(self, finding: Finding, leads: Leads) -> None:
        offered = list(choices(finding, leads, self.run))

        def chosen(number: int | None) -> None:
            if number is not None:
                target = offered[number][2]
                self.try_remedy(finding, target) if isinstance(target, Remedy) else self.walk_to(target)

        if not offered:
            self.notify("This finding has no events to walk to. `r` shows the values that it rests on.")
        elif self.is_active:
            rows = [[plain(kind, "bold $text-primary"), plain(words)] for kind, words, _ in offered]
            self.app.push_screen(Choose(f"From {finding.rule}", rows), chosen)

    def action_timeline(self) -> None:
        def show(events: list[Events]) -> None:
            if self.is_active:
                self.show_on_timeline(name, events)

        if name := self._current.rule if self._current else "":
            self.work("follow", lambda: self.run.evidence(name), show)

    def action_experiment(self) -> None:
        if finding := self._current and self._current.finding:
            self.try_remedy(finding)

    def action_rule(self) -> None:
        reading = self.focused is not self._rule
        self.set_class(reading, "-rule")
        self.set_focus(self._rule if reading else self._table)
        self._work_out()

    def action_filter(self) -> None:
        self._filter.open()

    def action_all(self) -> None:
        self._all, self._area = not self._all or bool(self._area), ""
        self._list(self._current.rule if self._current else "")

    def action_edit(self) -> None:
        if self._current:
            rule = self._rule_of(self._current)
            edit(self.app, rule_file(rule), rule.place.line)

    def action_back(self) -> None:
        if self.focused is self._table and not self.has_class("-rule"):
            self.receive(ShowRules())
        self.remove_class("-rule")
        self.set_focus(self._table)
