"""Columns of equal length. A row's id is its position, and -1 stands for a missing id or value."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

MISSING = -1


class Table:
    """`table.start` is a column, and `table[rows]` is a table of those rows."""

    def __init__(self, **columns: Array) -> None:
        vars(self).update(columns)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Array: ...
        def __setattr__(self, name: str, column: Array) -> None: ...

    @property
    def columns(self) -> dict[str, Array]:
        return vars(self)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, rows: Array | slice) -> "Table":
        if not isinstance(rows, slice) and rows.dtype == bool:
            rows = slice(None) if rows.all() else np.flatnonzero(rows)
        return Table(**{name: column[rows] for name, column in self.columns.items()})

    def only(self, *names: str) -> "Table":
        return Table(**{name: self.columns[name] for name in names})

    def sorted_by(self, *keys: Array) -> "Table":
        """A stable sort, most significant key first."""
        return self[np.lexsort(keys[::-1])]


def concat(tables: Sequence[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    return Table(**{name: np.concatenate([t.columns[name] for t in tables]) for name in tables[0].columns})


def missing(count: int, dtype: type = np.int32) -> Array:
    return np.full(count, MISSING, dtype)


def follow(column: Array, ids: Array, default: object = MISSING) -> Array:
    """`column[ids]`, with `default` where an id is missing."""
    return np.append(column, np.array(default, column.dtype))[ids]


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
