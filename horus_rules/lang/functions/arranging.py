"""Functions that group and order a collection."""

from dataclasses import replace

from horus_rules.lang import ir
from horus_rules.lang.functions.columns import Columns, derive, rows_of
from horus_rules.lang.functions.scalars import whole
from horus_rules.lang.ir import Aggregate, Branch, Collection, Const, Element, Op, Record, Scalar, Value
from horus_rules.lang.operators import Mistake, collection, scalar
from horus_rules.lang.traversal import fresh
from horus_rules.lang.types import BOOL, COUNT, GROUP, NUMBER, RECORD, Entity


def is_keyed(values: Value) -> bool:
    return isinstance(values, Collection) and values.branches[0].key is not None


def unkeyed(value: Value) -> Value:
    if is_keyed(value):
        raise Mistake("`by` has no meaning here")
    return value


def keys_of(over: Collection) -> Columns:
    return Columns(over, [_comparable(branch.key or branch.element) for branch in over.branches], "key")


def distinct(values: Value) -> Value:
    over = collection(values)
    elements = Columns(over, [_comparable(branch.element) for branch in over.branches])
    generators, found = derive("group", rows_of(over, elements.of_branch), elements.types)
    return Collection((Branch(elements.rebuilt(found), generators),))


def group(values: Value) -> Value:
    if not is_keyed(values):
        raise Mistake("say what to group by, as in `group(k for k in kernels by k.name)`")
    over = collection(values)
    keys = keys_of(over)
    generators, found = derive("group", rows_of(over, keys.of_branch), keys.types | {"count": COUNT})
    items = tuple(
        branch.giving(
            branch.element, *(Op("same", (value, found[name]), BOOL) for name, value in key.items())
        )
        for branch, key in zip(over.branches, keys.of_branch, strict=True)
    )
    fields = Record.of(key=keys.rebuilt(found), count=found["count"], items=fresh(Collection(items)))
    return Collection((Branch(replace(fields, type=GROUP), generators),))


def in_order(values: Value) -> Value:
    return _ordered(collection(values), None, descending=False)[0]


def top(how_many: Value, values: Value) -> Value:
    match how_many:
        case Const(int(most), kind) if kind in (NUMBER, COUNT) and most > 0:
            return _ordered(collection(values), most, descending=True)[0]
    raise Mistake("first comes a whole number or a `param`, as in `top(5, k for k in kernels by k.duration)`")


def pick(values: Value, descending: bool) -> Value:
    """The first element in that order."""
    ordered, elements, found = _ordered(collection(values), 1, descending)
    (first,) = ordered.branches
    picked: dict[str, Scalar] = {
        name: Aggregate("only", fresh(Collection((Branch(var, first.generators),))), var.type)
        for name, var in found.items()
    }
    one = elements.rebuilt(picked)
    return replace(one, exists=ir.known(picked["position"])) if isinstance(one, Record) else one


def counting(low: Value, high: Value) -> Value:
    limits = Record.of(low=whole("ceil", low), high=whole("ceil", high))
    generators, found = derive("range", Collection((Branch(limits),)), {"value": COUNT})
    return Collection((Branch(found["value"], generators),))


def _comparable(value: Element) -> Element:
    for name, field in value.items if isinstance(value, Record) and value.type == RECORD else ():
        if isinstance(field, Collection):
            raise Mistake(
                f"`{name}` is a collection, and those cannot be told apart; reduce it or leave it out"
            )
        _comparable(field)
    return value


def _elements(over: Collection) -> Columns:
    return Columns(over, [branch.element for branch in over.branches])


def _ordered(
    over: Collection, most: int | None, descending: bool
) -> tuple[Collection, Columns, dict[str, ir.Var]]:
    """Ties go to the smaller element, which among events is the earlier, so that every run agrees."""
    if not is_keyed(over) and isinstance(kind := over.branches[0].element.type, Entity):
        raise Mistake(f"{kind} has no order; add `by` and a key, as in `k for k in kernels by k.duration`")
    for branch in over.branches:
        scalar(branch.key or branch.element)
    elements = _elements(over)
    rows = rows_of(over, keys_of(over).of_branch, elements.of_branch)
    generators, found = derive("order", rows, {"position": COUNT} | elements.types, most, descending)
    return Collection((Branch(elements.rebuilt(found), generators),)), elements, found
