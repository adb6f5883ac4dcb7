"""The typing of operators. Each raises `Mistake` for operands that do not fit, and the checker says where."""

import re

from horus_rules.errors import did_you_mean
from horus_rules.lang.ir import FALSE, TRUE, Aggregate, Collection, Const, Element, Op, Record, Scalar, Value
from horus_rules.lang.types import (
    BOOL,
    COUNT,
    NOTHING,
    NUMBER,
    RATE,
    SHARE,
    TEXT,
    Entity,
    Quantity,
    Text,
    Type,
    common,
    product,
    quotient,
)


class Mistake(Exception):
    pass


def describe(value: Value) -> str:
    return "a collection" if isinstance(value, Collection) else str(value.type)


def element(value: Value) -> Element:
    if isinstance(value, Collection):
        raise Mistake(
            "expected one value, but this is a collection; reduce it with count, sum, covered or any"
        )
    return value


def scalar(value: Value) -> Scalar:
    if isinstance(one := element(value), Record):
        raise Mistake(f"expected a plain value, but this is {one.type}; read one of {', '.join(one.fields)}")
    return one


def collection(value: Value) -> Collection:
    if not isinstance(value, Collection):
        raise Mistake(f"expected a collection, but this is {value.type}")
    return value


def condition(value: Value) -> Scalar:
    if isinstance(value, Collection):
        raise Mistake("expected a condition, but this is a collection; write `count(...) > 0`")
    value = scalar(value)
    if isinstance(value.type, Text) and value.type.is_setting:
        return Op(
            "and",
            tuple(Op("!=", (value, Const(off, TEXT)), BOOL) for off in ("false", "0", "none", "")),
            BOOL,
        )
    if value.type != BOOL:
        fix = "`is not None`" if isinstance(value.type, Entity) else "a comparison"
        raise Mistake(f"expected a condition, but this is {value.type}; add {fix}")
    return value


def quantity(value: Value) -> Quantity:
    if isinstance(value, Collection) or not isinstance(value.type, Quantity):
        raise Mistake(f"expected a number or a quantity, but this is {describe(value)}")
    return value.type


def text(value: Value) -> Scalar:
    if not isinstance(scalar(value).type, Text):
        raise Mistake(f"expected text, but this is {describe(value)}")
    return scalar(value)


def unify(verb: str, *values: Element) -> Type:
    """Their common type. A bare 0 fits any unit."""
    typed = [v for v in values if not (isinstance(v, Const) and v.type == NUMBER and v.value == 0)]
    if not any(isinstance(value.type, Quantity) for value in typed):
        typed = list(values)
    result: Type = NOTHING
    for value in typed:
        # A whole number beside a count leaves it a count.
        if _is_whole(value) and any(each.type == COUNT for each in typed):
            continue
        if (both := common(result, value.type)) is None:
            joiner = "with" if verb == "compare" else "and"
            raise Mistake(f"cannot {verb} {result} {joiner} {value.type}{_how_to_mix(result, value.type)}")
        result = both
    return result


def element_type(values: Collection) -> Type:
    return unify("mix", *(branch.element for branch in values.branches))


def arithmetic(symbol: str, left: Value, right: Value) -> Value:
    if symbol == "+" and isinstance(left, Collection) and isinstance(right, Collection):
        return Collection.joining(left.branches + right.branches)
    operands = scalar(left), scalar(right)
    units = quantity(left), quantity(right)
    if symbol in "+-":
        return Op(symbol, operands, unify("add" if symbol == "+" else "subtract", *operands))
    if symbol == "*" and COUNT in units and any(map(_is_whole, operands)):
        return Op(symbol, operands, COUNT)
    return Op(symbol, operands, product(*units) if symbol == "*" else quotient(*units))


def compare(symbol: str, left: Scalar, right: Scalar) -> Scalar:
    if NOTHING in (left.type, right.type):
        raise Mistake("a comparison with None is always false; write `is None` or `is not None`")
    if any(isinstance(side.type, Text) and side.type.is_version for side in (left, right)):
        return Op(symbol, (_version(left), _version(right)), BOOL)
    both = unify("compare", left, right)
    if symbol not in ("==", "!=") and not isinstance(both, Quantity):
        raise Mistake(f"{both} has no order; compare with `==` or `!=`")
    for choice, other in ((left, right), (right, left)):
        if isinstance(choice.type, Text) and isinstance(other, Const):
            check_choice(str(other.value), choice.type.choices or choice.type.known)
            if choice.type.is_setting and other.value in ("True", "False", "None"):
                raise Mistake(f'a flag\'s value is in lower case; write "{str(other.value).lower()}"')
    return Op(symbol, (left, right), BOOL)


def check_choice(word: str, choices: tuple[str, ...]) -> None:
    if choices and word not in choices:
        raise Mistake(f'this is never "{word}"{did_you_mean(word, choices)}')


def contains(item: Scalar, container: Value) -> Scalar:
    if not isinstance(container, Collection):
        container = scalar(container)
        if not (isinstance(item.type, Text) and isinstance(container.type, Text)):
            raise Mistake(
                f"`in` looks in a collection or for text in text, not for {item.type} in {container.type}"
            )
        return Op("contains", (container, item), BOOL)
    tests = [compare("==", item, scalar(branch.element)) for branch in container.branches]
    if any(branch.generators or branch.conditions for branch in container.branches):
        # As a condition on the rows, the comparison becomes the key of a join.
        matching = (branch.giving(TRUE, test) for branch, test in zip(container.branches, tests, strict=True))
        return Aggregate("any", Collection(tuple(matching)), BOOL)
    return Op("or", (FALSE, *tests), BOOL)


def _version(value: Scalar) -> Scalar:
    if not isinstance(value.type, Text) or (
        isinstance(value, Const) and not re.fullmatch(r"[0-9]+(\.[0-9]+){0,2}", str(value.value))
    ):
        raise Mistake('compare a version with up to three numbers in quotes, such as "0.15" or "1.0.1"')
    return Op("version", (value,), NUMBER)


def _is_whole(value: Element) -> bool:
    return isinstance(value, Const) and isinstance(value.value, int) and value.type == NUMBER


def _how_to_mix(*kinds: Type) -> str:
    if any(isinstance(kind, Text) and kind.is_setting for kind in kinds):
        return "; a flag's value is text: read the flag's `.number`, or let the value stand as a condition"
    if NUMBER in kinds and all(isinstance(kind, Quantity) and kind != SHARE for kind in kinds):
        return "; give the number a unit, as in `5us`, `2GiB` or `x * 1ns`"
    if RATE in kinds and SHARE in kinds:
        return "; a plain number was divided by a duration, so give it its unit first, as in `x * 1ns`"
    return ""
