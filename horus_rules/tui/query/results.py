"""A query's answer as a table, and the row of the graph behind each of its lines."""

from collections.abc import Callable
from dataclasses import dataclass

from horus_rules.diagnose.browse.listing import node_columns
from horus_rules.diagnose.browse.rows import Row, Rows
from horus_rules.diagnose.loaded import LoadedRun
from horus_rules.diagnose.query import Result
from horus_rules.lang.ir import Collection
from horus_rules.tui import cells
from horus_rules.tui.text import plain
from horus_rules.tui.widgets.table import Cells, Column, Sheet
from horus_rules.units import counted

EXAMPLES = {
    "kernels": [
        (
            "Time by kernel family",
            "[(family: g.key, time: covered(g.items)) for g in group(k for k in kernels by k.family)]",
        ),
        ("The ten longest kernels", "top(10, k for k in kernels by k.duration)"),
    ],
    "gaps": [("Gaps of over 50 us", "[g for g in gaps if g.duration > 50us]")],
    "steps": [("The median decode step", 'median(s.duration for s in steps if s.phase == "decode")')],
    "samples": [("Samples with a queue", "[x for x in samples if x.waiting > 0]")],
    "requests": [("The slowest request", "max(r for r in requests by r.duration)")],
    "flags": [("Flags that were given", "[f for f in flags if f.requested is not None]")],
    "run": [("The run itself", "run")],
}


@dataclass(frozen=True)
class Shown:
    title: str
    sheet: Sheet
    behind: Callable[[int], Row | None] | None  # None if no line can be walked to
    rows: Rows | None = None


def shown(run: LoadedRun, answer: Rows | Result) -> Shown:
    if isinstance(answer, Rows):
        title, sheet = f"{len(answer.ids):,} {answer.table}", cells.sheet_of(run, answer, "None.")
        return Shown(title, sheet, lambda line: Row(answer.table, int(answer.ids[line])), answer)
    table, nodes, is_one = answer.table, node_columns(answer), not isinstance(answer.value, Collection)

    def behind(line: int) -> Row | None:
        values = table.slice(0 if is_one else line, 1).to_pylist()[0]
        return next(
            (Row(kind, values[name]) for name, kind in nodes.items() if values[name] is not None), None
        )

    def fetch(start: int, stop: int) -> list[Cells]:
        return [
            [
                plain(cells.label(run, Row(nodes[name], value)))
                if name in nodes and value is not None
                else cells.cell(name, value, answer.units[name])
                for name, value in line.items()
            ]
            for line in table.slice(start, stop - start).to_pylist()
        ]

    if is_one and len(table):
        pairs = zip(table.column_names, fetch(0, 1)[0], strict=True)
        lines = [
            [plain(name, "$foreground-muted"), value] for name, value in pairs if not table[name].null_count
        ]
        sheet = Sheet.of([Column(), Column()], lines, "Unknown.")
    else:
        columns = [Column(name, bool(answer.units[name]), 24) for name in table.column_names]
        sheet = Sheet(columns, len(table), fetch, "Unknown." if is_one else "None.")
    return Shown("Answer" if is_one else counted(len(table), "row"), sheet, behind if nodes else None)
