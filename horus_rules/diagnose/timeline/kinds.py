"""What a stretch of a lane can be. On a GPU these are the ledger's buckets."""

from horus_rules.graph.table import Array, Table
from horus_rules.graph.vocabulary import FAMILIES, CallKind, Cause, PauseKind, Phase, SpanKind, words

# For each table: the column that tells its kinds apart, and their names.
_KINDS_OF: dict[str, tuple[str | None, list[str]]] = {
    "kernels": ("family", [*FAMILIES]),
    "replays": (None, ["replay"]),
    "copies": (None, ["copy"]),
    "gaps": ("cause", [f"idle.{cause}" for cause in words(Cause)]),
    "steps": ("phase", [f"step.{phase}" for phase in words(Phase)]),
    "batches": ("phase", [f"batch.{phase}" for phase in words(Phase)]),
    "spans": ("kind", [f"span.{kind}" for kind in words(SpanKind)]),
    "calls": ("kind", [f"call.{kind}" for kind in words(CallKind)]),
    "pauses": ("kind", [f"pause.{kind}" for kind in words(PauseKind)]),
    "samples": (None, ["sample"]),
    "evidence": (None, ["evidence"]),
}
KINDS = tuple(kind for _, kinds in _KINDS_OF.values() for kind in kinds)
TABLE_OF_KIND = tuple(table for table, (_, kinds) in _KINDS_OF.items() for _ in kinds)


def kinds_of(name: str, table: Table, rows: Array | int) -> Array | int:
    """Positions in `KINDS`."""
    column, first = _KINDS_OF[name][0], TABLE_OF_KIND.index(name)
    return table.columns[column][rows] + first if column else first
