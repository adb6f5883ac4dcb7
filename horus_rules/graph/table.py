"""Columns of equal length. A row's id is its position, and -1 stands for a missing id or value."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from horus_rules.graph.spill import joined, placed
from horus_rules.workers import on_threads

Array = NDArray[Any]

MISSING = -1


class _Columns(dict[str, Array]):
    def __setitem__(self, name: str, column: Array) -> None:
        super().__setitem__(name, placed(column))


class Table:
    """`table.start` is a column, and `table[rows]` is a table of those rows.

    A large column may be copied to a file as it is set, so change it in place only through the table.
    """

    def __init__(self, **columns: Array) -> None:
        self.__setstate__(columns)

    def __setstate__(self, columns: dict[str, Array]) -> None:
        super().__setattr__("__dict__", _Columns({name: placed(each) for name, each in columns.items()}))

    def __setattr__(self, name: str, column: Array) -> None:
        self.columns[name] = column

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Array: ...

    @property
    def columns(self) -> dict[str, Array]:
        return vars(self)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, rows: Array | slice) -> "Table":
        if not isinstance(rows, slice) and rows.dtype == bool:
            rows = slice(None) if rows.all() else np.flatnonzero(rows)
        if isinstance(rows, slice):
            return Table(**{name: column[rows] for name, column in self.columns.items()})
        taken = on_threads(lambda column: placed(column.take(rows, 0)), self.columns.values(), rows.size)
        return Table(**dict(zip(self.columns, taken, strict=True)))

    def only(self, *names: str) -> "Table":
        return Table(**{name: self.columns[name] for name in names})

    def sorted_by(self, *keys: Array) -> "Table":
        """A stable sort, most significant key first."""
        return self[order_of(*keys)]


def order_of(*keys: Array) -> Array | slice:
    """Most events come in order, and looking takes a fraction of the time of sorting and moving them."""
    varying = [key for key in reversed(keys) if (key[1:] != key[:-1]).any()]
    descends = np.zeros(len(keys[0][1:]), bool)
    for key in varying:
        descends = (key[1:] < key[:-1]) | ((key[1:] == key[:-1]) & descends)
    return np.lexsort(varying) if descends.any() else slice(None)


def concat(tables: Sequence[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    return drained([Table(**table.columns) for table in tables])


def drained(tables: Sequence[Table]) -> Table:
    """As `concat`, but each column leaves the parts as it is joined, so that nothing is held twice."""
    names, size = [*tables[0].columns], sum(len(table) for table in tables if table.columns)
    whole = on_threads(lambda name: joined([table.columns.pop(name) for table in tables]), names, size)
    return Table(**dict(zip(names, whole, strict=True)))


def missing(count: int, dtype: type = np.int32) -> Array:
    return np.full(count, MISSING, dtype)


def follow(column: Array, ids: Array, default: object = MISSING) -> Array:
    """`column[ids]`, with `default` where an id is missing or one past the end."""
    if len(column) <= np.size(ids):
        return np.append(column, np.array(default, column.dtype)).take(ids)
    lacking = (ids == MISSING) | (ids == len(column))
    return np.where(lacking, np.array(default, column.dtype), column.take(ids, mode="clip"))


def runs(keys: Array) -> Iterator[tuple[int, slice]]:
    """Each run of equal keys, and its rows."""
    if len(keys):
        edges = [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist(), len(keys)]
        for first, stop in pairwise(edges):
            yield int(keys[first]), slice(first, stop)


def groups(keys: Array) -> Iterator[tuple[int, Array]]:
    """Each distinct key, and the ids of its rows in their order."""
    order = np.argsort(keys, kind="stable")
    for key, rows in runs(keys[order]):
        yield key, order[rows]


def reduce_by(operation: np.ufunc, keys: Array, values: Array, size: int, initial: int = 0) -> Array:
    """An exact integer reduction for each key below `size`. Rows with a missing key are left out."""
    totals = np.full(size + 1, initial, np.int64)
    operation.at(totals, keys, values.astype(np.int64, copy=False))
    return totals[:size]


def count_by(keys: Array, size: int) -> Array:
    return np.bincount(keys[keys != MISSING], minlength=size)
