"""Reads, sorts and narrows rows. Only the rows that are asked for become Python values."""

from dataclasses import replace
from typing import Any

import numpy as np

from horus_rules.diagnose.analysis import Analysis
from horus_rules.diagnose.browse.rows import Row, Rows
from horus_rules.diagnose.query import Result, run_query
from horus_rules.graph.members import TEXT_UNITS, Field
from horus_rules.graph.model import Graph
from horus_rules.graph.rows import rows as field_values
from horus_rules.graph.schema import NODES
from horus_rules.graph.table import MISSING, Array
from horus_rules.lang.evaluate import columns_of
from horus_rules.lang.ir import Collection, Record, Value
from horus_rules.lang.types import Entity


def values(graph: Graph, place: Row | Rows, start: int = 0, stop: int | None = None) -> list[dict[str, Any]]:
    ids = np.array([place.id]) if isinstance(place, Row) else place.ids[start:stop]
    found = field_values(graph, place.table, ids)
    return [{"id": row, **fields} for row, fields in zip(ids.tolist(), found, strict=True)]


def sorted_by(graph: Graph, rows: Rows, field: str, descending: bool = False) -> Rows:
    """Unknown values come last, either way."""
    member, column = NODES[rows.table].members[field], graph[rows.table].columns[field][rows.ids]
    assert isinstance(member, Field)
    unknown = (column == MISSING) & (member.optional or _is_word(member))
    if _is_word(member):
        words, word_of = _words(graph, member, column)
        column = np.argsort(sorted(range(len(words)), key=words.__getitem__))[word_of]
    key = np.where(unknown, np.nan, column * (-1.0 if descending else 1.0))
    return replace(rows, ids=rows.ids[np.argsort(key, kind="stable")])


def matching(graph: Graph, rows: Rows, text: str) -> Rows:
    """Those that have each word in one of their texts. `max-num` finds `max_num`."""
    wanted = _loosely(text).split()
    found = np.zeros((len(wanted), len(rows.ids)), bool)
    for member in filter(_is_word, NODES[rows.table].fields if wanted else ()):
        words, word_of = _words(graph, member, graph[rows.table].columns[member.name][rows.ids])
        for has, part in zip(found, wanted, strict=True):
            has |= np.array([part in _loosely(word) for word in words], bool)[word_of]
    return replace(rows, ids=rows.ids[found.all(axis=0)])


def named(graph: Graph, rows: Rows, label: str | None) -> Rows:
    """Those with exactly this label, which is what a finding's evidence is grouped by."""
    member = NODES[rows.table].members[NODES[rows.table].label]
    if not isinstance(member, Field) or not _is_word(member):
        return rows
    words, word_of = _words(graph, member, graph[rows.table].columns[member.name][rows.ids])
    return replace(rows, ids=rows.ids[np.array([word == (label or "") for word in words], bool)[word_of]])


def select(value: Value, title: str, analysis: Analysis) -> tuple[Rows | Result, list[str]]:
    """A query's answer and its warnings. Of a collection of nodes only the ids are computed."""
    if not isinstance(value, Collection) or not isinstance(kind := value.branches[0].element.type, Entity):
        result = run_query(value, analysis)
        return result, result.warnings
    ids = Collection(tuple(branch.giving(Record.of(id=branch.element)) for branch in value.branches))
    result = run_query(ids, analysis)
    return Rows(title, str(kind.table), result.table["id"].to_numpy().astype(np.int64)), result.warnings


def node_columns(result: Result) -> dict[str, str]:
    """The columns of an answer that hold nodes, and their tables."""
    element = result.value.branches[0].element if isinstance(result.value, Collection) else result.value
    kinds = {name: column.type for name, column in columns_of(element).items()}
    return {name: kind.table for name, kind in kinds.items() if isinstance(kind, Entity)}


def _is_word(member: Field) -> bool:
    return member.unit in (*TEXT_UNITS, "choice")


def _words(graph: Graph, member: Field, codes: Array) -> tuple[list[str], Array]:
    distinct, word_of = np.unique(codes, return_inverse=True)
    return [graph.word(member, code) or "" for code in distinct.tolist()], word_of


def _loosely(text: str) -> str:
    return text.lower().replace("-", "_")
