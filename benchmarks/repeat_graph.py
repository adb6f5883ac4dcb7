"""Makes a large graph by repeating a loaded one along the time axis, with no file in between."""

import numpy as np

from horus_rules.graph.model import Graph
from horus_rules.graph.schema import NODES, id_columns
from horus_rules.graph.series import link_series
from horus_rules.graph.table import MISSING, Table, follow

_REPEATED = [name for name, node in NODES.items() if node.is_event or name == "turns"]


def repeated(graph: Graph, copies: int) -> Graph:
    """Events repeat, with their edges. Devices, flags and the like stay as they are."""
    tables = {name: table[:] for name, table in graph.tables.items()}
    traced = _length(graph["devices"], graph["hosts"])
    sampled = max(traced, _length(graph["servers"]))
    periods = dict.fromkeys(("servers", "samples", "gpu_samples"), sampled)
    for name in ("devices", "hosts", "servers"):
        owners, added = tables[name], (copies - 1) * periods.get(name, traced)
        owners.last, owners.serving_end = owners.last + added, owners.serving_end + added

    new_ids = {}
    for name in _REPEATED:
        table = _copies(graph, name, copies, periods.get(name, traced))
        # The ledger expects each device's events together.
        order = np.argsort(table.columns.get("device", np.zeros(len(table))), kind="stable")
        tables[name], new_ids[name] = table[order], np.argsort(order).astype(np.int32)
    for name in _REPEATED:
        columns = tables[name].columns
        columns |= {c: follow(new_ids[to], columns[c]) for c, to in id_columns(name).items() if to in new_ids}
        if NODES[name].series:
            link_series(tables[name], NODES[name].series)
    return Graph(tables, graph.texts, graph.notes)


def _length(*owners: Table) -> int:
    times = np.concatenate([column for each in owners for column in (each.first, each.last)])
    return int(np.ptp(times)) if len(times) else 0


def _copies(graph: Graph, name: str, copies: int, period: int) -> Table:
    size = len(graph[name])
    table, copy = graph[name][np.tile(np.arange(size), copies)], np.repeat(np.arange(copies), size)
    if NODES[name].is_event:
        table.start, table.end = table.start + copy * period, table.end + copy * period
    if name == "steps":
        table.index = table.index + copy * (graph[name].index.max(initial=0) + 1)
    for column, target in id_columns(name).items():
        if target in _REPEATED:
            ids = table.columns[column]
            table.columns[column] = np.where(ids == MISSING, ids, ids + copy * len(graph[target]))
    return table
