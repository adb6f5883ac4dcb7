"""Functions of single numbers and texts."""

from horus_rules.lang.ir import Const, Op, Scalar, Value, Var
from horus_rules.lang.operators import Mistake, quantity, scalar, text, unify
from horus_rules.lang.types import BOOL, COUNT, NUMBER, TEXT, Text


def extreme(name: str, *values: Value) -> Value:
    return Op(name, _quantities(values), unify("compare", *_quantities(values)))


def remainder(*values: Value) -> Value:
    return Op("mod", _quantities(values), unify("divide", *_quantities(values)))


def magnitude(value: Value) -> Value:
    return Op("abs", (scalar(value),), quantity(value))


def whole(name: str, value: Value) -> Value:
    return Op(name, (_plain(value),), COUNT)


def real(name: str, *values: Value) -> Value:
    return Op(name, tuple(map(_plain, values)), NUMBER)


def number(value: Value) -> Value:
    if isinstance(scalar(value).type, Text):
        return Op("parse", (scalar(value),), NUMBER)
    return Op("coalesce", (_plain(value),), NUMBER)


def coalesce(*values: Value) -> Value:
    operands = tuple(map(scalar, values))
    return Op("coalesce", operands, unify("mix", *operands))


def optional(value: Value) -> Value:
    return Op("optional", (scalar(value),), scalar(value).type)


def matches(subject: Value, pattern: Value) -> Value:
    return Op("matches", (text(subject), _pattern(pattern)), BOOL)


def extract(subject: Value, pattern: Value) -> Value:
    checked = _pattern(pattern)
    # A replacement may name the first group only if there is one.
    has_group = isinstance(checked, Const) and re2_fault(str(checked.value), r"\1") is None
    return Op("extract", (text(subject), checked, Const(int(has_group), COUNT)), TEXT)


def re2_fault(pattern: str, replacement: str = "") -> str | None:
    """Arrow has the same engine as DuckDB."""
    import pyarrow as pa
    import pyarrow.compute as pc

    try:
        pc.replace_substring_regex(pa.array([""]), pattern, replacement)
    except pa.ArrowInvalid as error:
        return str(error).partition(": ")[2]
    return None


def _pattern(value: Value) -> Scalar:
    """A variable may be a definition's parameter, which is written out where it is called."""
    pattern = text(value)
    if not isinstance(pattern, Const | Var):
        raise Mistake("the pattern must be written out as a string")
    if isinstance(pattern, Const) and (fault := re2_fault(str(pattern.value))):
        raise Mistake(f"the pattern is not valid RE2: {fault}")
    return pattern


def _quantities(values: tuple[Value, ...]) -> tuple[Scalar, ...]:
    return tuple(scalar(value) for value in values if quantity(value))


def _plain(value: Value) -> Scalar:
    if quantity(value).dimensions != (0, 0):
        raise Mistake(f"{quantity(value)} is no plain number; divide it by a unit, as in `x / 1ms`")
    return scalar(value)
