"""Prints the answer to a query, for people."""

from collections.abc import Callable
from typing import Any

from pyarrow.types import is_integer
from rich.cells import cell_len
from rich.console import Console

from horus_rules.diagnose.query import Result, as_collection
from horus_rules.graph.members import Node
from horus_rules.graph.schema import NODES
from horus_rules.lang.ir import Collection, Record
from horus_rules.lang.types import Entity
from horus_rules.render.layout import Labelled, print_blocks
from horus_rules.render.names import short_name
from horus_rules.render.terminal import inert
from horus_rules.units import counted, format_moment, format_value

_GAP = "  "
_WIDEST_TEXT = 48
_MOMENTS = ("start", "end")
_IDENTIFIERS = ("id", "pid", "thread", "stream", "line")


def print_text(result: Result, console: Console, limit: int | None) -> list[str]:
    """As much as reads well. Returns the fields of a node that there was no room for."""
    element = as_collection(result.value).branches[0].element
    node = NODES[element.type.table] if isinstance(element.type, Entity) else None
    is_one, shown = not isinstance(result.value, Collection), result.table[:limit]
    if not len(shown):
        console.print(format_value(None, None) if is_one else "none", style="dim")
    elif not (node or isinstance(element, Record)):
        values = (format_value(value, result.units["value"]) for value in shown["value"].to_pylist())
        console.file.writelines(inert(value) + "\n" for value in values)
    elif is_one:
        known = {name: value for name, value in shown.to_pylist()[0].items() if value is not None or not node}
        rows = [(name, format_cell(name, value, result.units[name])) for name, value in known.items()]
        print_blocks([Labelled(rows)], console)
    else:
        columns = _columns(result, limit, shorten=True)
        if node:
            columns = {name: cells for name, cells in columns.items() if shown[name].null_count < len(shown)}
        fitting = _fitting(columns, node, console.width) if node else columns
        _print_columns(fitting, result, console)
        return [name for name in columns if name not in fitting]
    return []


def print_table(result: Result, console: Console, limit: int | None) -> None:
    """Every column, in full, however wide that makes it."""
    _print_columns(_columns(result, limit, shorten=False), result, console)


def left_out(result: Result, limit: int | None, fields: list[str], rows_by: str, fields_by: str) -> list[str]:
    """Says what was not shown, and how to see it."""
    more = len(result.table) - len(result.table[:limit])
    notes = [f"... and {more:,} more; {rows_by} prints them all."] * bool(more)
    return notes + [f"{fields_by} shows {counted(len(fields), 'more field')}."] * bool(fields)


def _columns(result: Result, limit: int | None, shorten: bool) -> dict[str, list[str]]:
    """Each column's cells, under its name."""

    def cell(name: str, value: Any) -> str:
        text = "-" if value is None else format_cell(name, value, result.units[name])
        return _shortened(name, text) if shorten and len(text) > _WIDEST_TEXT else inert(text)

    columns = result.table[:limit].to_pydict()
    return {name: [name, *(cell(name, value) for value in values)] for name, values in columns.items()}


def format_cell(name: str, value: Any, unit: str | None, moment: Callable[[int], str] = format_moment) -> str:
    field = name.rpartition(".")[2]
    if type(value) is int and field in _MOMENTS and unit == "ns":
        return moment(value)
    if type(value) is int and (field in _IDENTIFIERS or unit is None):  # with no unit it is a node's id
        return str(value)
    return format_value(value, unit)


def _shortened(name: str, text: str) -> str:
    return short_name(text) if name.endswith(("name", "key")) else inert(text[: _WIDEST_TEXT - 3]) + "..."


def _fitting(columns: dict[str, list[str]], node: Node, width: int) -> dict[str, list[str]]:
    """Those that say which node it is, then the schema's first. `end` follows from the two beside it."""
    essential = [name for name in ("id", node.label, "start", "duration") if name in columns]
    chosen: list[str] = []
    for name in dict.fromkeys([*essential, *(name for name in columns if name != "end"), *columns]):
        width -= max(map(cell_len, columns[name])) + len(_GAP) * bool(chosen)
        if width < 0 and name not in essential:
            break
        chosen.append(name)
    return {name: cells for name, cells in columns.items() if name in chosen}


def _print_columns(columns: dict[str, list[str]], result: Result, console: Console) -> None:
    def padded(name: str, cells: list[str]) -> list[str]:
        width, is_number = (
            max(map(cell_len, cells)),
            result.units[name] or is_integer(result.table[name].type),
        )
        blanks = (" " * (width - cell_len(cell)) for cell in cells)
        return [b + cell if is_number else cell + b for b, cell in zip(blanks, cells, strict=True)]

    lines = [_GAP.join(row).rstrip() for row in zip(*map(padded, columns, columns.values()), strict=True)]
    console.print("".join(lines[:1]), style="dim", soft_wrap=True)
    console.file.writelines(line + "\n" for line in lines[1:])
