"""Every node, field and edge, declared once. The type checker, the store and docs/schema.md read this."""

from horus_rules.graph.schema import costs, run, server, trace

NODES = {node.table: node for node in (run.RUN, *trace.NODES, *server.NODES, *costs.NODES)}

# Id columns that only a `Many` edge reads, and the table that each points into.
HIDDEN_EDGES = {
    "kernels": {"collective": "kernels", "span": "spans"},
    "sites": dict.fromkeys(("declared", "read", "rewritten"), "texts"),
}


def id_columns(table: str) -> dict[str, str]:
    """Each column of `table` that holds ids, and the table that they point into."""
    return {edge.name: edge.target for edge in NODES[table].edges} | HIDDEN_EDGES.get(table, {})
