"""Checked expressions. Lets, definitions and metrics are inlined, and nested comprehensions are flat."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from horus_rules.graph.members import Many
from horus_rules.graph.schema import NODES
from horus_rules.lang.types import BOOL, NOTHING, Entity, Type


@dataclass(frozen=True)
class Const:
    value: int | float | str | bool | None
    type: Type


@dataclass(frozen=True, eq=False)
class Var:
    """Equal only to itself, so that no name can capture another."""

    type: Type


@dataclass(frozen=True)
class Get:
    """A column of a node: a field, or an edge to one other node."""

    base: Scalar
    column: str
    type: Type

    @property
    def table(self) -> str:
        assert isinstance(self.base.type, Entity)
        return self.base.type.table


@dataclass(frozen=True)
class Op:
    name: str
    operands: tuple[Scalar, ...]
    type: Type


@dataclass(frozen=True)
class Aggregate:
    function: str
    over: Collection
    type: Type


Scalar = Const | Var | Get | Op | Aggregate


@dataclass(frozen=True)
class Scan:
    """A top-level collection."""

    table: str


@dataclass(frozen=True)
class Follow:
    base: Scalar
    edge: Many


@dataclass(frozen=True)
class Distinct:
    over: Collection


@dataclass(frozen=True)
class Generator:
    var: Var
    source: Scan | Follow | Distinct


@dataclass(frozen=True)
class Branch:
    """`[element for generators if conditions]`, less the missing elements."""

    element: Scalar
    generators: tuple[Generator, ...] = ()
    conditions: tuple[Scalar, ...] = ()

    def giving(self, element: Scalar) -> Branch:
        """The same rows with another element. Rows whose old element is missing stay out."""
        return replace(self, element=element, conditions=self.kept_if)

    @property
    def kept_if(self) -> tuple[Scalar, ...]:
        if any(self.element is generator.var for generator in self.generators):
            return self.conditions
        return (*self.conditions, Op("known", (self.element,), BOOL))


@dataclass(frozen=True)
class Collection:
    """The elements of all its branches, one after another."""

    branches: tuple[Branch, ...]

    @classmethod
    def of(cls, source: Scan | Follow | Distinct, element: Type) -> Collection:
        var = Var(element)
        return cls((Branch(var, (Generator(var, source),)),))


Value = Scalar | Collection
Part = Value | Branch | Generator | Scan | Follow | Distinct

MISSING = Const(None, NOTHING)
RUN = Const(0, Entity("run"))


def children(part: Part) -> tuple[Part, ...]:
    match part:
        case Get(base) | Follow(base):
            return (base,)
        case Op(_, operands):
            return operands
        case Aggregate(_, over) | Distinct(over):
            return (over,)
        case Collection(branches):
            return branches
        case Branch(element, generators, conditions):
            return (*generators, *conditions, element)
        case Generator(_, source):
            return (source,)
    return ()


def walk(part: Part, stop_at: Callable[[Part], bool] = lambda _: False) -> Iterator[Part]:
    pending = [part]
    while pending:
        yield (part := pending.pop())
        pending.extend(() if stop_at(part) else children(part))


def has_no_repeats(branch: Branch) -> bool:
    """True where each generator walks from owner to owned, down to the element."""
    owner: Scalar | None = branch.element
    for generator in reversed(branch.generators):
        source = generator.source
        if generator.var is not owner or (isinstance(source, Follow) and source.edge.key != "id"):
            return False
        owner = source.base if isinstance(source, Follow) else None
    return True


def tables_read(part: Part) -> set[str]:
    return {table for each in walk(part) if (table := _table_reached(each))}


def evidence_read(part: Part) -> set[str]:
    """The kinds of evidence without which its value would say nothing."""
    kinds: set[str | None] = set()
    for each in walk(part, stop_at=lambda each: isinstance(each, Op) and each.name == "optional"):
        match each:
            case Scan(table):
                kinds.add(NODES[table].evidence)
            case Follow(_, edge):
                kinds |= {edge.evidence, NODES[edge.target].evidence}
            case Get() if member := NODES[each.table].members.get(each.column):
                kinds.add(member.evidence)
    return {kind for kind in kinds if kind}


def without_evidence(scalar: Scalar, lacking: set[str]) -> Scalar:
    """Makes what rests on lacking evidence missing, where it would otherwise read as zero or false."""
    if not lacking & evidence_read(scalar):
        return scalar
    if isinstance(scalar, Op):
        return replace(scalar, operands=tuple(without_evidence(each, lacking) for each in scalar.operands))
    return Const(None, scalar.type)


def _table_reached(part: Part) -> str | None:
    match part:
        case Scan(table) | Get(type=Entity(table)) | Follow(edge=Many(target=table)):
            return table
    return None
