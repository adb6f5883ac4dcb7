"""What an expression reads of the graph, and so what evidence it rests on."""

from collections.abc import Callable
from dataclasses import replace

from horus_rules.graph.members import Field, Many
from horus_rules.graph.schema import NODES
from horus_rules.lang.ir import RUN, Const, Follow, Get, InBaseline, Op, Part, Scalar, Scan, Var, remembered
from horus_rules.lang.traversal import children, walk
from horus_rules.lang.types import Entity

BASELINE = "baseline"  # a kind of evidence, and with a dot the prefix of the kinds that the second run needs


def is_constant(part: Part) -> bool:
    return not any(each is RUN or isinstance(each, Scan | Var | InBaseline) for each in walk(part))


def tables_read(part: Part) -> set[str]:
    return {table for each in walk(part) if (table := _table_reached(each))}


def fields_read(part: Part) -> set[tuple[str, Field]]:
    return {
        (each.table, member)
        for each in walk(part)
        if isinstance(each, Get) and each.table in NODES
        if isinstance(member := NODES[each.table].members.get(each.column), Field)
    }


@remembered
def evidence_read(part: Part) -> frozenset[str]:
    """The kinds of evidence without which its value would say nothing."""
    own: list[str | None] = []
    inner = children(part)
    match part:
        case Op("optional"):
            inner = []
        case InBaseline(body, _, values):
            own, inner = [BASELINE, *(f"{BASELINE}.{kind}" for kind in evidence_read(body))], list(values)
        case Scan(table):
            own = [NODES[table].evidence]
        case Follow(_, edge):
            own = [edge.evidence, NODES[edge.target].evidence]
        case Get() if part.table in NODES and (member := NODES[part.table].members.get(part.column)):
            own = [member.evidence]
    return frozenset(filter(None, own)).union(*map(evidence_read, inner))


def without_evidence(scalar: Scalar, lacks_any: Callable[[frozenset[str]], object]) -> Scalar:
    """Makes what rests on lacking evidence missing, where it would otherwise read as zero or false."""
    if not lacks_any(evidence_read(scalar)):
        return scalar
    if isinstance(scalar, Op):
        return replace(scalar, operands=tuple(without_evidence(each, lacks_any) for each in scalar.operands))
    return Const(None, scalar.type)


def _table_reached(part: Part) -> str | None:
    match part:
        case Scan(table) | Get(type=Entity(table)) | Follow(edge=Many(target=table)):
            return table
    return None
