"""Works out a test's constant expressions in Python, which is far quicker than a query for each."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from horus_rules.lang.constants import COMPARISONS, TAKING_MISSING
from horus_rules.lang.ir import Const, Op, Scalar, Value, Var
from horus_rules.lang.operators import Mistake, scalar

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "mod": operator.mod,
    "pow": math.pow,
    "log2": math.log2,
    "abs": abs,
    "floor": math.floor,
    "ceil": math.ceil,
    "round": lambda x: math.copysign(math.floor(abs(x) + 0.5), x),  # a half goes away from 0, as in a rule
}


def constant(value: Value) -> Scalar:
    """Refuses what `fold` cannot work out."""
    match one := scalar(value):
        case Const() | Var():
            return one
        case Op(name, operands) if name in _ARITHMETIC | COMPARISONS | TAKING_MISSING:
            for operand in operands:
                constant(operand)
            return one
    raise Mistake("a test gives constants: use arithmetic on numbers, parameters and a repeat's counter")


def counters_in(value: Scalar) -> set[Var]:
    if isinstance(value, Op):
        return set().union(*map(counters_in, value.operands))
    return {value} if isinstance(value, Var) else set()


def fold(value: Scalar, counters: Mapping[Var, int]) -> Any:
    if isinstance(value, Const):
        return value.value
    if isinstance(value, Var):
        return counters[value]
    assert isinstance(value, Op)
    operands = [fold(operand, counters) for operand in value.operands]
    if value.name in TAKING_MISSING:
        return TAKING_MISSING[value.name](operands)
    if value.name in COMPARISONS:
        return None not in operands and COMPARISONS[value.name](*operands)
    try:
        return None if None in operands else _ARITHMETIC[value.name](*operands)
    except (ArithmeticError, ValueError):
        return None
