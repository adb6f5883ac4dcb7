"""An unrolled description as the graph's tables, which remember what the test itself gave."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from horus_rules.authoring.testing.description import SERIES_EDGES, word_for
from horus_rules.authoring.testing.expansion import Expansion, Unrolled
from horus_rules.errors import did_you_mean
from horus_rules.graph.members import Field, One
from horus_rules.graph.model import Numbering
from horus_rules.graph.rows import table_of
from horus_rules.graph.schema import NODES, id_columns
from horus_rules.graph.table import MISSING, Array, Table, concat, follow

_TIMES = ("start", "end", "duration")
_NOT_BY_NESTING = {*SERIES_EDGES, "collective", "frame", "cause", "effect"}


class Draft:
    def __init__(self, expansion: Expansion) -> None:
        self.texts: Numbering[str] = Numbering()
        self.tables: dict[str, Table] = {}
        self._given: dict[str, Table] = {}
        self._blanks: dict[str, Table] = {}
        self._expansion = expansion
        for name, unrolled in expansion.tables.items():
            self._make_table(name, unrolled)
        _check_ranks(expansion.tables["devices"])
        self._link_outer_nodes()
        for name, unrolled in expansion.tables.items():
            self._link_named_nodes(name, unrolled)

    def __getitem__(self, table: str) -> Table:
        return self.tables[table]

    def values(self, table: str) -> list[dict[str, Any]]:
        """The described rows of a table that is neither sorted nor added to."""
        unrolled = self._expansion.tables[table]
        return [unrolled.values[row] for row in unrolled.row]

    def any_named(self, table: str) -> bool:
        return any(each and "name" in each.arguments for each in self._expansion.tables[table].described)

    def enclosing(self, table: str, outer: str) -> Array:
        """For each node before sorting, the innermost node of `outer` around it."""
        ids = np.array([each.get(outer, MISSING) for each in self._expansion.arounds])
        found, around = np.full(len(self[table]), MISSING), self._expansion.tables[table].around
        found[: len(around)] = ids[around]
        return found

    def given(self, table: str, column: str) -> Array:
        return self._given[table].columns.get(column, np.zeros(len(self[table]), bool))

    def fill(self, table: str, column: str, values: Any) -> None:
        """Sets a column where the test did not."""
        columns = self[table].columns
        columns[column] = np.where(self.given(table, column), columns[column], values)

    def fill_row(self, table: str, number: int, values: dict[str, Any]) -> None:
        encoded = table_of(table, [values], self.texts)
        for column in values.keys() & encoded.columns.keys():
            if not self.given(table, column)[number]:
                self[table].columns[column][number] = encoded.columns[column][0]

    def append(self, table: str, count: int, **columns: Any) -> Array:
        """Adds nodes that the test left out, and gives their ids."""
        first, added = len(self[table]), self._blanks[table][np.zeros(count, np.intp)]
        for name, values in columns.items():
            added.columns[name][:] = values
        if NODES[table].is_event:
            added.duration = added.end - added.start
        self.tables[table] = concat([self[table], added])
        given = self._given[table].columns
        given |= {name: np.append(mask, np.zeros(count, bool)) for name, mask in given.items()}
        return np.arange(first, first + count)

    def sort(self) -> None:
        """Events come by owner, then by start, as the ledger and `next` need."""
        for name in (name for name, node in NODES.items() if node.is_event and len(self[name])):
            table = self[name]
            owners = [table.columns[key] for key in ("server", "host", "device") if key in table.columns]
            order = np.lexsort([table.start, *owners])
            self.tables[name], self._given[name] = table[order], self._given[name][order]
            new_id = np.argsort(order)
            for other, edges in self.tables.items():
                for column in (c for c, target in id_columns(other).items() if target == name):
                    edges.columns[column] = follow(new_id, edges.columns[column])

    def given_fields(self) -> Iterator[tuple[str, str, Array, Array]]:
        """Each table and field that the test gave, a mask of the rows, and a copy of their values."""
        for name, masks in self._given.items():
            for column, mask in masks.columns.items():
                if isinstance(NODES[name].members.get(column), Field):
                    yield name, column, mask, self[name].columns[column][mask]

    def _make_table(self, name: str, unrolled: Unrolled) -> None:
        node, row = NODES[name], np.array(unrolled.row, np.intp)
        edges = id_columns(name)
        fields = ({key: value for key, value in each.items() if key not in edges} for each in unrolled.values)
        distinct = table_of(name, [*fields, {}], self.texts)
        for field in node.fields:  # one that cannot be unknown
            if field.unit in ("count", "bytes", "duration") and not field.optional:
                distinct.columns[field.name] = np.maximum(distinct.columns[field.name], 0)
        table, self._blanks[name] = distinct[row], distinct[-1:]
        if node.is_event:
            table.start, table.end = np.array(unrolled.extent, np.int64).reshape(-1, 2).T.copy()
            table.duration = table.end - table.start
        self.tables[name] = table
        for column, target in edges.items():
            if len(row) and column not in _NOT_BY_NESTING and (name, column) != ("gaps", "launch"):
                table.columns[column] = self.enclosing(name, target)
        keys = {key for each in unrolled.values for key in each if key in table.columns and key not in _TIMES}
        masks = {key: np.array([key in each for each in unrolled.values])[row] for key in keys}
        self._given[name] = Table(**masks)

    def _link_outer_nodes(self) -> None:
        """As a kernel with its site inside. The last edge is taken, so a gap's call is its blocker."""
        edges = {
            (name, edge.target): edge.name
            for name, node in NODES.items()
            for edge in node.edges
            if edge.name not in _NOT_BY_NESTING and edge.name != "parent"
        }
        for (outer, inner), column in edges.items():
            if len(self[outer]) and len(self[inner]):
                around, ids = self.enclosing(inner, outer), self[outer].columns[column]
                held = np.flatnonzero(around != MISSING)
                if inner != "spans":  # the first, where a span is the innermost
                    held = held[ids[around[held]] == MISSING][::-1]
                ids[around[held]] = held

    def _link_named_nodes(self, name: str, unrolled: Unrolled) -> None:
        for edge in (edge for edge in NODES[name].edges if edge.name in self._given[name].columns):
            labels = [each.get(NODES[edge.target].label) for each in self.values(edge.target)]
            ids = {n: n for n in range(len(labels))} | {
                label: n for n, label in reversed(list(enumerate(labels))) if isinstance(label, str)
            }
            found = [_named(edge, unrolled, row, ids) for row in range(len(unrolled.values))]
            mask = self.given(name, edge.name)
            self[name].columns[edge.name][mask] = np.array(found)[unrolled.row][mask]


def _check_ranks(devices: Unrolled) -> None:
    taken = set()
    for row in devices.row:
        if (item := devices.described[row]) and (rank := devices.values[row].get("rank")) is not None:
            if rank in taken:
                raise item.arguments["rank"].place.error(f"two devices have rank {rank}; give each one block")
            taken.add(rank)


def _named(edge: One, unrolled: Unrolled, row: int, ids: dict[Any, int]) -> int:
    wanted, described = unrolled.values[row].get(edge.name), unrolled.described[row]
    if wanted is None or not described:
        return MISSING
    if wanted not in ids:
        hint = did_you_mean(str(wanted), (label for label in ids if isinstance(label, str)))
        message = f"the test describes no {word_for(NODES[edge.target])} `{wanted}`{hint}"
        raise described.arguments[edge.name].place.error(message)
    return ids[wanted]
