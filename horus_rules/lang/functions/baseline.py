"""`baseline(x)`: an expression computed on the second run."""

from dataclasses import replace

from horus_rules.lang import ir
from horus_rules.lang.ir import (
    Aggregate,
    Collection,
    Const,
    Get,
    InBaseline,
    Op,
    Part,
    Record,
    Scalar,
    Value,
    Var,
)
from horus_rules.lang.operators import Mistake, describe, scalar
from horus_rules.lang.traversal import free_variables, path_to, rewritten, walk
from horus_rules.lang.types import BOOL, COUNT, Entity

# The column by which a node of this run has a counterpart in the other.
_MATCHED_BY = {Entity("devices"): "rank", Entity("hosts"): "id", Entity("servers"): "id"}


def in_baseline(value: Value) -> Value:
    if isinstance(value, Collection) or isinstance(scalar(value).type, Entity):
        raise Mistake(
            f"`baseline` gives a figure or a text, not {describe(value)}; reduce it inside the call"
        )
    if any(isinstance(part, InBaseline) for part in walk(value)):
        raise Mistake("this is of the baseline already")
    free = free_variables(value)
    given: dict[Scalar, Var] = {}
    counterparts = {var: _counterpart(var, given) for var in free if var.type in _MATCHED_BY}

    def moved(part: Part) -> Part | None:
        if (
            not isinstance(part, Var | Get)
            or not isinstance(root := path_to(part)[-1], Var)
            or root not in free
        ):
            return None
        if root in counterparts:
            return counterparts[root] if part is root else None
        if isinstance(part.type, Entity):
            raise Mistake(
                f"{part.type} of this run has no counterpart in the baseline; match them by a field"
            )
        return given.setdefault(part, Var(part.type))

    body = rewritten(scalar(value), moved)
    if not any(part is ir.RUN or isinstance(part, ir.Scan) for part in walk(body)):
        raise Mistake("this reads nothing of the baseline; loop over its nodes inside the call")
    if counterparts:
        body = Op("if", (ir.all_of(*map(ir.known, counterparts.values())), body, ir.MISSING), body.type)
    return InBaseline(body, tuple(given.values()), tuple(given), body.type)


def held(value: Value, values: dict[Var, Scalar]) -> Value:
    """The same with variables for its single values, which are noted in `values`."""
    if isinstance(value, Record):
        items = tuple((name, held(each, values)) for name, each in value.items)
        return replace(value, items=items, exists=value.exists and scalar(held(value.exists, values)))
    if isinstance(value, Collection | Const | Var):
        return value
    values[var := Var(value.type)] = value
    return var


def _counterpart(node: Var, given: dict[Scalar, Var]) -> Scalar:
    assert isinstance(node.type, Entity)
    column = _MATCHED_BY[node.type]
    (others,) = Collection.of(ir.Scan(node.type.table)).branches
    wanted = given.setdefault(Get(node, column, COUNT), Var(COUNT))
    same = Op("==", (Get(scalar(others.element), column, COUNT), wanted), BOOL)
    return Aggregate("only", Collection((others.giving(others.element, same),)), node.type)
