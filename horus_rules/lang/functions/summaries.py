"""Functions that reduce a collection to one value."""

from dataclasses import replace

from horus_rules.lang.ir import MISSING, TRUE, Aggregate, Collection, Const, Value
from horus_rules.lang.operators import Mistake, collection, condition, element_type, scalar
from horus_rules.lang.types import BOOL, COUNT, NOTHING, NUMBER, SHARE, Entity, Quantity


def count(values: Value) -> Value:
    branches = collection(values).branches
    if any(branch.element.type == BOOL for branch in branches):
        raise Mistake("this would count false conditions too; write `count(x for x in xs if condition)`")
    tables = {branch.element.type.table for branch in branches if isinstance(branch.element.type, Entity)}
    kind = replace(COUNT, counts=tables.pop() if len(tables) == 1 else None)
    return Aggregate("count", Collection(tuple(branch.giving(TRUE) for branch in branches)), kind)


def statistic(name: str, values: Value, option: float | None = None) -> Value:
    kind = element_type(collection(values))
    if kind != NOTHING and not isinstance(kind, Quantity):
        hint = f", as in `{name}(x.duration for x in xs)`" if isinstance(kind, Entity) else ""
        raise Mistake(f"`{name}` takes numbers or quantities{hint}, but each of these is {kind}")
    fractional = kind == NOTHING or (kind == COUNT and name not in ("sum", "min", "max"))
    return Aggregate(name, collection(values), NUMBER if fractional else kind, option)


def percentile(values: Value, share: Value) -> Value:
    match share:
        case Const(int() | float() as fraction, kind) if kind in (SHARE, NUMBER) and 0 <= fraction <= 1:
            return statistic("percentile", values, float(fraction))
    raise Mistake("give the percentile as a share that is written out, such as `99%`")


def quantifier(name: str, values: Value) -> Value:
    branches = collection(values).branches
    tests = (b.giving(TRUE if b.element == MISSING else condition(b.element)) for b in branches)
    return Aggregate(name, Collection(tuple(tests)), BOOL)


def commonest(values: Value) -> Value:
    for branch in collection(values).branches:
        scalar(branch.element)
    return Aggregate("commonest", collection(values), element_type(collection(values)))
