"""Links the rows of a series with `next` and `previous`."""

import numpy as np

from horus_rules.graph.table import Table, missing


def link_series(table: Table, shared: tuple[str, ...]) -> None:
    """Rows with the same values in the `shared` columns follow each other in the order of their ids."""
    keys = np.array([table.columns[name] for name in shared])
    order = np.lexsort(keys)
    same = (keys[:, order[1:]] == keys[:, order[:-1]]).all(axis=0)
    earlier, later = order[:-1][same], order[1:][same]
    table.next, table.previous = missing(len(table)), missing(len(table))
    table.next[earlier], table.previous[later] = later, earlier
