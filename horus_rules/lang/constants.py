"""Operations on constants that Python works out exactly as DuckDB does."""

import math
import operator
from collections.abc import Callable
from typing import Any

from horus_rules.lang.ir import Const, Op
from horus_rules.lang.types import Type

COMPARISONS: dict[str, Callable[..., Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "contains": operator.contains,
}
TAKING_MISSING: dict[str, Callable[[list[Any]], Any]] = {
    "and": all,
    "or": any,
    "not": lambda values: not values[0],
    "known": lambda values: values[0] is not None,
    "if": lambda values: values[1] if values[0] else values[2],
    "coalesce": lambda values: next((each for each in values if each is not None), None),
    "min": lambda values: min((each for each in values if each is not None), default=None),
    "max": lambda values: max((each for each in values if each is not None), default=None),
}
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": lambda left, right: float(left) * right,
    "/": lambda left, right: left / right if right else None,
    "abs": abs,
}
_EXACT = COMPARISONS | _ARITHMETIC
# One missing operand makes these missing, or false.
STRICT = {*_EXACT, "matches", "extract", "parse", "version", "floor", "ceil", "round", "mod", "pow", "log2"}


def worked_out(op: Op) -> Const | None:
    """None where DuckDB must be asked. The operands are constants, and none is missing if it is `STRICT`."""
    values: list[Any] = [operand.value for operand in op.operands if isinstance(operand, Const)]
    if any(isinstance(value, int) and abs(value) > 2**53 for value in values):  # no float holds it
        return None
    if op.name in TAKING_MISSING:
        return as_constant(TAKING_MISSING[op.name](values), op.type)
    return as_constant(_EXACT[op.name](*values), op.type) if op.name in _EXACT else None


def as_constant(value: Any, kind: Type) -> Const | None:
    """None for a value that is better not written into SQL."""
    match value:
        case str():
            is_spelt = value.isprintable()
        case float():
            is_spelt = math.isfinite(value)
        case _:
            is_spelt = value is None or (isinstance(value, int) and abs(value) < 2**63)
    return Const(value, kind) if is_spelt else None
