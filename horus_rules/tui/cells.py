"""Rows of the graph and of a query's answer, as the cells of a table."""

from collections.abc import Iterator
from typing import Any

from textual.content import Content

from horus_rules.diagnose.browse.rows import Row, Rows
from horus_rules.diagnose.loaded import LoadedRun
from horus_rules.graph.members import Field
from horus_rules.graph.schema import NODES
from horus_rules.lang.types import type_of, unit_of
from horus_rules.render.answer import format_cell
from horus_rules.render.names import short_name
from horus_rules.tui.text import plain
from horus_rules.tui.widgets.table import Cells, Column, Sheet
from horus_rules.units import MS, SECOND

_LONGEST, _SAMPLED = 200, 32
# Where the schema's order does not put first what tells the rows apart.
_FIRST = {
    "sites": ("file", "line", "code", "function", "kind", "name"),
    "flags": ("name", "requested", "effective", "declared"),
    "samples": ("start", "duration", "running", "waiting", "kv_usage"),
    "kernels": ("name", "start", "duration", "family", "stream", "layer", "role"),
    "steps": ("index", "phase", "start", "duration", "tokens", "running", "waiting", "busy"),
}


def shown(name: str, value: Any, unit: str | None) -> str:
    return format_cell(name, value, unit, _moment)


def _moment(nanoseconds: int) -> str:
    """To the microsecond, with its zeros, so that a column lines up."""
    if abs(nanoseconds) < 10 * SECOND:
        return f"{nanoseconds / MS:,.3f} ms"
    return f"{nanoseconds / SECOND:,.6f}".removesuffix("000") + " s"


def cell(name: str, value: Any, unit: str | None) -> Content:
    if value is None:
        return plain("-", "$foreground-muted")
    text = shown(name, value, unit)
    return plain(
        short_name(text, 64) if name.endswith(("name", "key")) and len(text) > 48 else text[:_LONGEST]
    )


def units(table: str) -> dict[str, str | None]:
    return {field.name: unit_of(type_of(field)) for field in NODES[table].fields}


def label(run: LoadedRun, row: Row) -> str:
    """A few words that say which row it is."""
    (fields,), node = run.values(row), NODES[row.table]
    if row.table == "run":
        return "run"
    if row.table == "sites":
        return f"{fields['file']}:{fields['line']}"
    if row.table == "devices":
        return f"rank {fields['rank']}"
    word, noun = fields.get(node.label), node.name.lower().replace("kv", "KV ").replace("gpu", "GPU ")
    if isinstance(word, str) and word and node.label in ("name", "text"):
        return short_name(word)
    return f"{noun} {fields.get('index', row.id)}" + f" ({word})" * bool(word and isinstance(word, str))


def sheet_of(run: LoadedRun, rows: Rows, empty: str = "") -> Sheet:
    fields, unit = list(_columns(run, rows)), units(rows.table)

    def fetch(start: int, stop: int) -> list[Cells]:
        page = run.values(rows, start, stop)
        return [[cell(f.name, row[f.name], unit[f.name]) for f in fields] for row in page]

    columns = [Column(f.name, bool(unit[f.name]), None if unit[f.name] else _least(f)) for f in fields]
    return Sheet(columns, len(rows.ids), fetch, empty)


def _least(field: Field) -> int:
    return {"name": 34, "file": 30, "code": 60, "text": 72}.get(field.name, 16)


def _columns(run: LoadedRun, rows: Rows) -> Iterator[Field]:
    """Those that say which row it is, then the schema's, less any that rows spread evenly know nothing of."""
    node = NODES[rows.table]
    fields = {field.name: field for field in node.fields if field.name != "end"}
    sample = run.values(Rows("", rows.table, rows.ids[:: len(rows.ids) // _SAMPLED + 1]))
    first = _FIRST.get(rows.table, (node.label, "start", "duration"))
    for name in dict.fromkeys([*first, *fields]):
        is_known = name in fields and any(row[name] is not None for row in sample)
        if is_known or (name in first and rows.table in ("flags", "sites")):
            yield fields[name]
