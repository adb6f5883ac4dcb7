"""The types written on a definition's parameters and result."""

from horus_rules.errors import did_you_mean
from horus_rules.lang.functions.intervals import interval_on, is_event
from horus_rules.lang.ir import Branch, Collection, Element, Value, Var
from horus_rules.lang.operators import Mistake, describe, unify
from horus_rules.lang.parser import tokens
from horus_rules.lang.scope import Annotation
from horus_rules.lang.source import Source, Syntax
from horus_rules.lang.types import COUNT, DURATION, INTERVAL, NAMED_TYPES


def read_annotation(syntax: Syntax, source: Source) -> Annotation:
    (name,) = tokens(syntax)
    if name not in NAMED_TYPES:
        raise source.error(name, f"`{name}` is not a type{did_you_mean(name, NAMED_TYPES)}")
    return Annotation(NAMED_TYPES[name], many=syntax.data == "many")


def stand_in(annotation: Annotation) -> Value:
    """Any value of the type, to check a definition before it is called."""
    one: Element = Var(annotation.type)
    if annotation.type == INTERVAL:
        one = interval_on(Var(COUNT), Var(DURATION), Var(DURATION))
    return Collection((Branch(one),)) if annotation.many else one


def conforming(value: Value, annotation: Annotation, what: str) -> Value:
    elements = [branch.element for branch in value.branches] if isinstance(value, Collection) else [value]
    misfits = [each for each in elements if not _fits(each, annotation)]
    if misfits or isinstance(value, Collection) != annotation.many:
        found = f"each of these is {misfits[0].type}" if misfits and value not in elements else None
        raise Mistake(f"{what} is {annotation}, but {found or f'this is {describe(value)}'}")
    return value


def _fits(element: Element, annotation: Annotation) -> bool:
    if annotation.type == INTERVAL:
        return is_event(element)
    try:
        unify("mix", Var(annotation.type), element)
    except Mistake:
        return False
    return True
