"""Prints the answer to a query."""

from typing import Any

from rich.console import Console
from rich.table import Table

from horus_rules.diagnose.report import Answer
from horus_rules.render.names import short_name
from horus_rules.render.terminal import inert
from horus_rules.units import format_moment, format_value

_ROWS = 40
# The fields that a table of nodes has room for, and their units.
_COLUMNS = {
    **dict.fromkeys(("id", "rank", "pid", "name", "engine", "family", "kind", "cause", "phase", "tokens")),
    **dict.fromkeys(("start", "duration", "window", "busy"), "ns"),
    "bytes": "bytes",
}


def print_answer(answer: Answer, console: Console) -> None:
    items = answer.value if isinstance(answer.value, list) else [answer.value]
    if items and isinstance(items[0], dict):
        console.print(_table(items[:_ROWS]))
    else:
        for item in items[:_ROWS]:
            console.print(inert(format_value(item, answer.unit)), soft_wrap=True)
    if not items:
        console.print("none", style="dim")
    if len(items) > _ROWS:
        console.print(f"... and {len(items) - _ROWS:,} more; --format json prints them all.", style="dim")


def _table(nodes: list[dict[str, Any]]) -> Table:
    columns = {name: unit for name, unit in _COLUMNS.items() if name in nodes[0]}
    table = Table(*columns, box=None, pad_edge=False)
    for node in nodes:
        cells = {name: format_value(node[name], unit) for name, unit in columns.items()}
        if "start" in cells:
            cells["start"] = format_moment(node["start"])
        table.add_row(*(short_name(cell) if name == "name" else cell for name, cell in cells.items()))
    return table
