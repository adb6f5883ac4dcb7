"""The built-in functions, and the types that they take and give."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from horus_rules.graph.schema import NODES
from horus_rules.lang.ir import Aggregate, Collection, Const, Distinct, Op, Value
from horus_rules.lang.operators import Mistake, collection, condition, element_type, quantity, scalar, unify
from horus_rules.lang.types import BOOL, COUNT, DURATION, NOTHING, NUMBER, Entity, Quantity, Text


@dataclass(frozen=True)
class Function:
    usage: str
    arity: range
    apply: Callable[..., Value]


def events(value: Value) -> Collection:
    for branch in collection(value).branches:
        kind = branch.element.type
        if not (isinstance(kind, Entity) and NODES[kind.table].is_event):
            raise Mistake(
                f"expected events with a start and an end, such as kernels or gaps, but each is {kind}"
            )
    return collection(value)


def _count(values: Value) -> Value:
    branches = collection(values).branches
    if any(branch.element.type == BOOL for branch in branches):
        raise Mistake("this would count false conditions too; write `count(x for x in xs if condition)`")
    tables = {branch.element.type.table for branch in branches if isinstance(branch.element.type, Entity)}
    return Aggregate(
        "count", collection(values), replace(COUNT, counts=tables.pop() if len(tables) == 1 else None)
    )


def _statistic(name: str, values: Value) -> Value:
    kind = element_type(collection(values))
    if kind != NOTHING and not isinstance(kind, Quantity):
        hint = f", as in `{name}(x.duration for x in xs)`" if isinstance(kind, Entity) else ""
        raise Mistake(f"`{name}` takes numbers or quantities{hint}, but each of these is {kind}")
    fractional = kind == NOTHING or (kind == COUNT and name in ("mean", "median"))
    return Aggregate(name, collection(values), NUMBER if fractional else kind)


def _extreme(name: str, *values: Value) -> Value:
    if len(values) == 1:
        return _statistic(name, values[0])
    for value in values:
        quantity(value)
    operands = tuple(map(scalar, values))
    return Op(name, operands, unify("compare", *operands))


def _quantifier(name: str, values: Value) -> Value:
    tests = (branch.giving(condition(branch.element)) for branch in collection(values).branches)
    return Aggregate(name, Collection(tuple(tests)), BOOL)


def _pick(name: str, values: Value) -> Value:
    over = events(values) if name == "longest" else collection(values)
    return Aggregate(name, over, element_type(over))


def _distinct(values: Value) -> Value:
    return Collection.of(Distinct(collection(values)), element_type(collection(values)))


def _coalesce(*values: Value) -> Value:
    operands = tuple(map(scalar, values))
    return Op("coalesce", operands, unify("mix", *operands))


def _number(value: Value) -> Value:
    if quantity(value).dimensions != (0, 0):
        raise Mistake(f"{quantity(value)} is no plain number; divide it by a unit, as in `x / 1ms`")
    return Op("coalesce", (scalar(value),), NUMBER)


def _matches(text: Value, pattern: Value) -> Value:
    import pyarrow as pa
    import pyarrow.compute as pc

    if not (isinstance(scalar(text).type, Text) and isinstance(scalar(pattern).type, Text)):
        raise Mistake("`matches` takes text and a pattern")
    if not isinstance(pattern, Const):
        raise Mistake("the pattern must be written out as a string")
    try:
        pc.match_substring_regex(pa.array([""]), pattern.value)  # RE2, as in DuckDB
    except pa.ArrowInvalid as error:
        raise Mistake(f"the pattern is not valid RE2: {str(error).partition(': ')[2]}") from None
    return Op("matches", (scalar(text), pattern), BOOL)


_ONE, _TWO, _SOME, _SEVERAL = range(1, 2), range(2, 3), range(1, 100), range(2, 100)

FUNCTIONS = {
    "count": Function("count(xs)", _ONE, _count),
    "covered": Function(
        "covered(events)", _ONE, lambda values: Aggregate("covered", events(values), DURATION)
    ),
    **{name: Function(f"{name}(xs)", _ONE, partial(_statistic, name)) for name in ("sum", "mean", "median")},
    **{
        name: Function(f"{name}(xs) or {name}(a, b)", _SOME, partial(_extreme, name))
        for name in ("min", "max")
    },
    **{name: Function(f"{name}(conditions)", _ONE, partial(_quantifier, name)) for name in ("any", "all")},
    **{name: Function(f"{name}(xs)", _ONE, partial(_pick, name)) for name in ("longest", "commonest")},
    "distinct": Function("distinct(xs)", _ONE, _distinct),
    "coalesce": Function("coalesce(a, b)", _SEVERAL, _coalesce),
    "abs": Function("abs(x)", _ONE, lambda value: Op("abs", (scalar(value),), quantity(value))),
    "floor": Function("floor(x)", _ONE, lambda value: Op("floor", (scalar(_number(value)),), COUNT)),
    "optional": Function("optional(x)", _ONE, lambda x: Op("optional", (scalar(x),), scalar(x).type)),
    "number": Function("number(share)", _ONE, _number),
    "matches": Function('matches(text, "pattern")', _TWO, _matches),
}
