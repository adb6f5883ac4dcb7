"""Checked expressions. Lets, definitions and metrics are inlined, and nested comprehensions are flat."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar, dataclass_transform

from horus_rules.graph.members import Many
from horus_rules.lang.types import BOOL, NOTHING, RECORD, Entity, Type

P = TypeVar("P", bound="Part")
T = TypeVar("T")


class Part:
    """What `traversal` looks inside. Parts never change, and one may stand in many expressions."""

    __match_args__: ClassVar[tuple[str, ...]] = ()

    def values_of_fields(self) -> list[Any]:
        return [*map(self.__getattribute__, self.__match_args__)]

    def __reduce__(self) -> tuple[Any, ...] | str:
        """What is remembered holds in one process only, and the constants below are known by identity."""
        return _NAMED.get(id(self)) or (type(self), tuple(self.values_of_fields()))


def remembered(function: Callable[[P], T]) -> Callable[[P], T]:
    """Keeps the result on the part, so that a shared part is looked through once."""

    def remembering(part: P) -> T:
        if (result := part.__dict__.get(key)) is None:
            result = part.__dict__[key] = function(part)
        return result

    key = f"_{function.__name__}"
    return remembering


@dataclass_transform(frozen_default=True)
def _part(kind: type[P]) -> type[P]:
    kind = dataclass(frozen=True)(kind)
    kind.__hash__ = remembered(kind.__hash__)  # type: ignore[method-assign,assignment,type-var]
    return kind


@_part
class Const(Part):
    value: int | float | str | bool | None
    type: Type


@dataclass(frozen=True, eq=False)
class Var(Part):
    """Equal only to itself, so that no name can capture another."""

    type: Type


@_part
class Get(Part):
    """A column of a node: a field, or an edge to one other node."""

    base: Scalar
    column: str
    type: Type

    @property
    def table(self) -> str:
        assert isinstance(self.base.type, Entity)
        return self.base.type.table


@_part
class Op(Part):
    name: str
    operands: tuple[Scalar, ...]
    type: Type


@_part
class Aggregate(Part):
    function: str  # in `aggregates`
    over: Collection
    type: Type
    option: float | None = None


@_part
class InBaseline(Part):
    """`body` on the second run. Its only outer variables are `vars`, which hold `values` of this run."""

    body: Scalar
    vars: tuple[Var, ...]
    values: tuple[Scalar, ...]
    type: Type


Scalar = Const | Var | Get | Op | Aggregate | InBaseline


@_part
class Record(Part):
    """Named values. It is gone once compiled: reading a field gives that field's own expression."""

    items: tuple[tuple[str, Value], ...]
    type: Type = RECORD
    exists: Scalar | None = None  # where this does not hold the record is missing
    sampled: bool = False  # an interval on the clock of a server's samples

    @classmethod
    def of(cls, **fields: Value) -> Record:
        return cls(tuple(fields.items()))

    @property
    def fields(self) -> dict[str, Value]:
        """Those that a rule can read."""
        return {name: value for name, value in self.items if not name.startswith("$")}


Element = Scalar | Record


@_part
class Scan(Part):
    """A top-level collection."""

    table: str
    whole: bool = False  # also what lies outside the focus window


@_part
class Follow(Part):
    base: Scalar
    edge: Many


@_part
class Derived(Part):
    """Rows made from all the rows of another collection, whose elements are records of its columns."""

    operation: str  # in `derivations`
    over: Collection
    outputs: tuple[str, ...]
    options: tuple[int | str | None, ...] = ()
    lookup: Collection | None = None  # a second input, which reads no outer variable


@_part
class Generator(Part):
    vars: tuple[Var, ...]  # a node, or one for each output of a derived source
    source: Scan | Follow | Derived


@_part
class Branch(Part):
    """`[element for generators if conditions by key]`, less the missing elements."""

    element: Element
    generators: tuple[Generator, ...] = ()
    conditions: tuple[Scalar, ...] = ()
    key: Element | None = None

    def giving(self, element: Element, *conditions: Scalar) -> Branch:
        """The same rows with another element. Rows whose old element is missing stay out."""
        return replace(self, element=element, conditions=(*self.kept_if, *conditions), key=None)

    @property
    def kept_if(self) -> tuple[Scalar, ...]:
        nodes = (each.vars[0] for each in self.generators if not isinstance(each.source, Derived))
        test = TRUE if any(self.element is node for node in nodes) else known(self.element)
        return self.conditions if test is TRUE else (*self.conditions, test)


@_part
class Collection(Part):
    """The elements of all its branches, one after another."""

    branches: tuple[Branch, ...]

    @classmethod
    def of(cls, source: Scan | Follow) -> Collection:
        node = Var(Entity(source.table if isinstance(source, Scan) else source.edge.target))
        return cls((Branch(node, (Generator((node,), source),)),))

    @classmethod
    def joining(cls, branches: Iterable[Branch]) -> Collection:
        """A written None gives no element, and would only keep a loop's body from being checked."""
        return cls(tuple(branch for branch in branches if branch.element != MISSING) or (Branch(MISSING),))


Value = Element | Collection

MISSING, TRUE, FALSE = Const(None, NOTHING), Const(True, BOOL), Const(False, BOOL)
RUN = Const(0, Entity("run"))
_NAMED = {id(MISSING): "MISSING", id(TRUE): "TRUE", id(FALSE): "FALSE", id(RUN): "RUN"}


def known(element: Element) -> Scalar:
    if isinstance(element, Record):
        return element.exists or TRUE
    return TRUE if isinstance(element, Const) and element.value is not None else Op("known", (element,), BOOL)


def all_of(*tests: Scalar) -> Scalar:
    return Op("and", tests, BOOL)


def negation(test: Scalar) -> Scalar:
    return Op("not", (test,), BOOL)


def within(outer: Branch, inner: Branch) -> Branch:
    """`inner`'s rows for each of `outer`'s."""
    return replace(
        inner, generators=outer.generators + inner.generators, conditions=outer.conditions + inner.conditions
    )


def has_no_repeats(branch: Branch) -> bool:
    """True where each generator walks from owner to owned, down to the element."""
    owner: Element | None = branch.element
    for generator in reversed(branch.generators):
        source = generator.source
        if generator.vars[0] is not owner or isinstance(source, Derived):
            return False
        if isinstance(source, Follow) and source.edge.key != "id":
            return False
        owner = source.base if isinstance(source, Follow) else None
    return True
