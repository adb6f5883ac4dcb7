"""A row's fields, its edges, and the engine's source at it."""

from collections.abc import Iterator
from functools import lru_cache

from textual.content import Content
from textual.highlight import highlight

from horus_rules.diagnose.browse.links import Link
from horus_rules.diagnose.browse.rows import Row, Rows
from horus_rules.diagnose.browse.source import SourceText
from horus_rules.diagnose.loaded import LoadedRun
from horus_rules.graph.schema import NODES
from horus_rules.tui import cells
from horus_rules.tui.text import lines, plain
from horus_rules.tui.widgets.document import BLANK, Part, hanging, labelled
from horus_rules.tui.widgets.table import Cells, Column, Sheet

_SHORT = 24
_NO_TEXT = "Only the index is here. --engine-source PATH shows the whole file."


def fields(run: LoadedRun, row: Row) -> list[Part]:
    """Long texts come last, across the whole pane."""
    known = _known(run, row)
    parts = labelled(each for each in known if len(each[1]) <= _SHORT)
    for name, text in known:
        parts += [plain(name, "$foreground-muted"), hanging(plain("  "), text)] * (len(text) > _SHORT)
    return parts


def _known(run: LoadedRun, row: Row) -> list[tuple[str, Content]]:
    (values,), units = run.values(row), cells.units(row.table)
    known = {name: value for name, value in values.items() if value is not None and name != "id"}
    return [(name, plain(cells.shown(name, value, units[name]))) for name, value in known.items()]


def definitions(table: str) -> Iterator[Part]:
    node = NODES[table]
    yield from (*labelled([(node.name, node.doc)], "bold"), BLANK)
    yield from labelled(((name, member.doc) for name, member in node.members.items()), "$text-primary")


def edges(run: LoadedRun, links: list[Link]) -> Sheet:
    def target(link: Link) -> Content:
        if isinstance(link.target, Row):
            return plain(cells.label(run, link.target))
        if len(link.target.ids) == 1:
            return plain(cells.label(run, Row(link.target.table, int(link.target.ids[0]))))
        return plain(f"{len(link.target.ids):,}", "bold") + plain(
            f" {link.target.table}", "$foreground-muted"
        )

    rows = [
        [plain(link.name, "$text-primary"), target(link), plain(link.doc, "$foreground-muted")]
        for link in links
    ]
    return Sheet.of([Column(), Column(least=12), Column(spare=True)], rows, "There is nothing to walk to.")


def preview(run: LoadedRun, target: Row | Rows) -> Sheet:
    """What lies at the end of an edge."""
    if isinstance(target, Rows):
        return cells.sheet_of(run, target)
    rows = [[plain(name, "$foreground-muted"), text] for name, text in _known(run, target)]
    return Sheet.of([Column(), Column(least=8)], rows)


def source(found: SourceText) -> tuple[Sheet, int]:
    """And the row of the site's own line. Colouring a file takes a moment, so call it off the event loop."""
    code = _coloured(found.text or found.indexed or "")
    first = 1 if found.text else found.line

    def fetch(start: int, stop: int) -> list[Cells]:
        return [
            [
                plain(
                    str(first + n),
                    "bold reverse $text-warning" if first + n == found.line else "$foreground 45%",
                ),
                code[n],
            ]
            for n in range(start, stop)
        ]

    columns = [Column(right=True), Column()]
    if found.text:
        return Sheet(columns, len(code), fetch), found.line - 1
    return Sheet.of(columns, [*fetch(0, 1), [BLANK, BLANK], [BLANK, plain(_NO_TEXT, "$foreground-muted")]]), 0


@lru_cache(maxsize=16)
def _coloured(text: str) -> list[Content]:
    return highlight(lines(text), language="python").split("\n", allow_blank=True)
