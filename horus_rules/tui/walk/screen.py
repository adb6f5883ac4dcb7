"""One stop of a walk: a row with its edges, or a collection with its rows."""

from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical

from horus_rules.diagnose.browse import listing
from horus_rules.diagnose.browse.links import RUN, Link, events_of, source_of
from horus_rules.diagnose.browse.rows import Row, Rows
from horus_rules.graph.schema import NODES
from horus_rules.tui import cells
from horus_rules.tui.base import RunScreen
from horus_rules.tui.help import Note
from horus_rules.tui.text import plain
from horus_rules.tui.walk import details
from horus_rules.tui.walk.trail import Stop, Trail
from horus_rules.tui.widgets.document import Document
from horus_rules.tui.widgets.prompt import Choose, Filter
from horus_rules.tui.widgets.table import PagedTable, Sheet


class WalkScreen(RunScreen):
    HELP = """
    Everything that was read is one graph. Follow its edges: from a kernel to its launch and its step, from
    a step to its requests, KV allocations and flags, and from a flag to the lines of the engine that
    declare, read and rewrite it.

    The names are those of the rule language, so what you see here can be asked for in a query.
    """
    AUTO_FOCUS = "#list"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "follow", "Follow", tooltip="Go to the row or along the edge"),
        Binding(
            "escape,backspace,left_square_bracket",
            "step(-1)",
            "Back",
            tooltip="Back, and at last to where it began",
        ),
        Binding("right_square_bracket", "step(1)", "Forward", tooltip="Forward"),
        Binding("slash", "filter", "Filter", tooltip="Narrow the rows by any word in them"),
        Binding("s", "sort", "Sort", tooltip="Sort by a field; again to turn the order round"),
        Binding("t", "timeline", "Timeline", tooltip="Show it on the timeline"),
        Binding("d", "define", show=False, tooltip="What each field and edge means"),
        Binding("tilde", "root", show=False, tooltip="To the run, and all its collections"),
        Binding("tab", "app.focus_next", show=False, tooltip="The next pane, to scroll it"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._trail, self._list, self._fields = Trail(), PagedTable(id="list"), Document(id="fields")
        self._source, self._filter = PagedTable(id="source"), Filter(self._list)
        self._preview = PagedTable(id="preview", has_cursor=False)
        self._shown: Rows | list[Link] = []
        self._listed_stop = Stop("run", RUN)  # behind the trail while the next is being read
        self._list.takes_enter = False
        self._site: Row | None = None
        self._graph_shape: object = None

    def body(self) -> ComposeResult:
        yield from (self._trail, Horizontal(Vertical(self._list, self._preview), self._fields))
        yield from (self._source, self._filter)

    def show_run(self) -> None:
        self._graph, self._site = self.run.analysis.graph, None
        given = self.session.options.get("engine_source")
        self._engine = self.run.engine_source(given)
        # A check with other rules leaves the rows as they were, and the trail with them.
        shape = (self.report.inputs, [len(table) for table in self._graph.tables.values()])
        if shape != self._graph_shape:
            self._graph_shape, self._shown = shape, []
            self._listed_stop = Stop("run", RUN)
            self._trail.start(self._listed_stop)
        self._arrive()

    def receive(self, place: Row | Rows) -> None:
        self._visit(place, "" if self.explorer.came_from == "walk" else self.explorer.came_from)

    def _visit(self, place: Row | Rows, origin: str = "") -> None:
        if isinstance(place, Rows) and len(place.ids) == 1:
            place = Row(place.table, int(place.ids[0]))
        stop = Stop(cells.label(self.run, place) if isinstance(place, Row) else place.title, place)
        self._trail.start(stop, origin) if origin else self._trail.add(stop)
        self._arrive()

    def _arrive(self) -> None:
        stop = self._trail.here
        self._filter.set(stop.words)
        self.set_focus(self._list)
        self._fill()

    def _fill(self) -> None:
        stop, run, graph = self._trail.here, self.run, self._graph
        place, words, order = stop.place, stop.words, stop.order

        def read() -> tuple[Rows | list[Link], Sheet]:
            if isinstance(place, Row):
                links = run.links(place)
                return links, details.edges(run, links)
            rows = listing.matching(graph, place, words)
            rows = listing.sorted_by(graph, rows, *order) if order else rows
            return rows, cells.sheet_of(run, rows, "No row has those words." if words else "There are none.")

        def show(found: tuple[Rows | list[Link], Sheet]) -> None:
            self._shown, self._listed_stop = found[0], stop
            self.set_class(isinstance(place, Rows), "-rows")
            self._list.border_title = plain(self._title(stop))
            self._list.border_subtitle = "" if place == RUN else "~: collections"
            self._list.show(found[1], stop.cursor)
            self._preview.border_title = ""
            self._preview.show(Sheet())
            self._describe()

        self.work("list", read, show, evaluates=False)

    def _title(self, stop: Stop) -> str:
        if isinstance(stop.place, Row) or not isinstance(self._shown, Rows):
            return "Collections" if stop.place == RUN else "Edges"
        count, whole = len(self._shown.ids), len(stop.place.ids)
        order = f", by {stop.order[0]} {'↓' if stop.order[1] else '↑'}" if stop.order else ""
        return f"{count:,} of " * (count != whole) + f"{whole:,} {stop.place.table}{order}"

    @property
    def _row(self) -> Row | None:
        """The one that the walk stands on, or in a collection the one under the cursor."""
        if isinstance(rows := self._shown, Rows):
            return Row(rows.table, int(rows.ids[self._list.cursor])) if len(rows.ids) else None
        return self._listed_stop.place if isinstance(self._listed_stop.place, Row) else None

    @on(PagedTable.Moved, "#list")
    def _moved(self) -> None:
        self._listed_stop.cursor = self._list.cursor
        if isinstance(self._shown, Rows):
            self._describe()
        elif self._shown:
            link = self._shown[self._list.cursor]
            self._preview.border_title = plain(link.name)
            self._preview.show(details.preview(self.run, link.target))

    def _describe(self) -> None:
        row = self._row
        self._fields.border_title = plain(NODES[row.table].name if row else "")
        self._fields.border_subtitle = "d: meanings" if row else ""
        self._fields.show(details.fields(self.run, row) if row else [])
        self.refresh_bindings()
        site = row and source_of(self._graph, row)
        # In a list of kernels or flags the pane would come and go with the cursor.
        self._show_source(None if site != row and isinstance(self._shown, Rows) else site)

    def _show_source(self, site: Row | None) -> None:
        def show(found: tuple[Sheet, int]) -> None:
            self._source.border_title = plain(title)
            self._source.show(*found)

        self.set_class(site is not None, "-source")
        if site and site != self._site:
            title = cells.label(self.run, site)
            self._source.border_title = plain(f"{title} …")
            self.work("source", lambda: details.source(self._engine.at(site)), show, evaluates=False)
        self._site = site

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("follow", "filter") and self.focused is self._filter:
            return False
        if action in ("filter", "sort"):
            return isinstance(self._shown, Rows)
        if action == "timeline":
            return bool(self._row and NODES[self._row.table].is_event)
        if action == "step" and isinstance(parameters[0], int):
            return -bool(self._trail.origin) <= self._trail.at + parameters[0] < len(self._trail.stops)
        return True

    @on(PagedTable.Chosen, "#list")
    def action_follow(self) -> None:
        if isinstance(self._shown, Rows):
            target: Row | Rows | None = self._row
        else:
            target = self._shown[self._list.cursor].target if self._shown else None
        if target and self._listed_stop is self._trail.here:
            self._visit(target)

    def action_step(self, by: int) -> None:
        if self._trail.at + by < 0:
            self.explorer.go(self._trail.origin)
        else:
            self.action_stop(self._trail.at + by)

    def action_stop(self, number: int) -> None:
        self._trail.go(number)
        self._arrive()

    def action_root(self) -> None:
        self._visit(RUN)

    def action_filter(self) -> None:
        self._filter.open()

    @on(Filter.Changed)
    def _narrow(self) -> None:
        self._trail.here.words, self._trail.here.cursor = self._filter.value, 0
        self._fill()

    def action_sort(self) -> None:
        names, members = (
            [column.name for column in self._list.sheet.columns],
            NODES[self._trail.here.place.table].members,
        )
        now = self._trail.here.order[0] if self._trail.here.order else "duration"
        rows = [[plain(name), plain(members[name].doc, "$foreground-muted")] for name in names]
        if rows:
            choosing = Choose("Sort by", rows, names.index(now) if now in names else 0)
            self.app.push_screen(
                choosing, lambda number: None if number is None else self._sort(names[number])
            )

    def on_paged_table_header_clicked(self, event: PagedTable.HeaderClicked) -> None:
        if isinstance(self._shown, Rows):
            self._sort(event.column)

    def _sort(self, field: str) -> None:
        """An amount goes largest first, and a name or a moment from the beginning."""
        stop = self._trail.here
        is_amount = bool(cells.units(stop.place.table)[field]) and field not in ("start", "index", "line")
        stop.order = field, not stop.order[1] if stop.order and stop.order[0] == field else is_amount
        stop.cursor = 0
        self._fill()

    def action_timeline(self) -> None:
        if (row := self._row) and (events := events_of(self._graph, row, cells.label(self.run, row))):
            self.show_on_timeline(events.title, [events])

    def action_define(self) -> None:
        table = self._trail.here.place.table
        self.app.push_screen(Note(table, *details.definitions(table)))
