"""Reads what follows `given` against the schema: nodes, their arguments, and repeats."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from horus_rules.authoring.testing.constants import constant, counters_in, fold
from horus_rules.errors import did_you_mean
from horus_rules.graph.members import Field, Node, One
from horus_rules.graph.schema import NODES
from horus_rules.lang.checker import check
from horus_rules.lang.ir import Const, Scalar, Value, Var
from horus_rules.lang.operators import Mistake, check_choice, unify
from horus_rules.lang.parser import subtrees, tokens
from horus_rules.lang.scope import Scope
from horus_rules.lang.source import Place, Syntax, assembled, every
from horus_rules.lang.types import BOOL, NOTHING, NUMBER, Quantity, Text, type_of

MOST_NODES, _DEEPEST = 200_000, 40
OWNERS = ("servers", "hosts", "devices")
SERIES_EDGES = ("next", "previous")
BY_WORD = {re.sub(r"(?<=.)(?=[A-Z])", "_", node.name).lower(): node for node in NODES.values()}

_OFFSET = Field("offset", "duration", "Its start, counted from the start of the event around it.")
_LAUNCH_CALLS = Field("launch_calls", "bool", "Whether GPU work is given the calls that launched it.")
_WHOLE = ("duration", "bytes", "count")
_LARGEST, _LONGEST = 2**62, 2**62 // MOST_NODES  # so that the times of all nodes add up; 6 hours


@dataclass(frozen=True)
class Argument:
    member: Field | One
    value: Scalar
    place: Place

    def worked_out(self, counters: Mapping[Var, int]) -> Any:
        value = fold(self.value, counters)
        if value is None or isinstance(self.member, One):
            return value
        if self.member.unit == "setting":
            return _spelled(value)
        if self.member.unit == "choice" and value not in self.member.choices:
            raise self.place.error(f'this is never "{value}"{did_you_mean(value, self.member.choices)}')
        most = _LONGEST if self.member.unit == "duration" else _LARGEST
        if self.member.unit in _WHOLE and not 0 <= value < most:
            fault = "negative" if value < 0 else "too large"
            raise self.place.error(f"`{self.member.name}` is {fault} here")
        if self.member.unit == "share" and self.value.type == NUMBER and value > 1:
            raise self.place.error(f"`{self.member.name}` is a share; write `{value}%` if that is meant")
        return round(value) if self.member.unit in _WHOLE else value


@dataclass(frozen=True, eq=False)
class Described:
    node: Node
    place: Place
    arguments: dict[str, Argument]
    contents: tuple[Item, ...]

    @cached_property
    def counters(self) -> tuple[Var, ...]:
        return tuple(set().union(*(counters_in(each.value) for each in self.arguments.values())))

    @cached_property
    def holds(self) -> frozenset[str]:
        """The tables of all that is inside it."""
        return _tables(self.contents)


@dataclass(frozen=True)
class Repeat:
    place: Place
    times: int
    counter: Var
    contents: tuple[Item, ...]


Item = Described | Repeat


def read_description(written: Sequence[Syntax], scope: Scope) -> tuple[Item, ...]:
    items = _items(written, scope, None, 0)
    if (size := _size(items)) > MOST_NODES:
        raise max(items, key=lambda item: _size([item])).place.error(
            f"this describes {size:,} nodes, and the most is {MOST_NODES:,}; repeat less, or give a file"
        )
    return items


def word_for(node: Node) -> str:
    return next(word for word, each in BY_WORD.items() if each is node)


def _items(written: Sequence[Syntax], scope: Scope, outer: Node | None, depth: int) -> tuple[Item, ...]:
    if written and depth > _DEEPEST:
        raise scope.source.error(written[0], f"this is nested more than {_DEEPEST} deep; flatten it")
    items = every(
        lambda each: (_repeat if each.data == "repeat" else _node)(each, scope, outer, depth), written
    )
    # A bare `server(...)` or `device(...)` is the owner of what stands beside it, wherever it is written.
    return tuple(sorted(items, key=_precedence))


def _precedence(item: Item) -> int:
    is_bare_owner = isinstance(item, Described) and item.node.table in OWNERS and not item.contents
    return OWNERS.index(item.node.table) if isinstance(item, Described) and is_bare_owner else len(OWNERS)


def _repeat(syntax: Syntax, scope: Scope, outer: Node | None, depth: int) -> Repeat:
    (times, *name), counter = tokens(syntax), Var(NUMBER)
    if not re.fullmatch(r"[0-9_]{1,18}", times):
        raise scope.source.error(times, "`repeat` takes a whole number, such as 50")
    contents = _items(subtrees(syntax), scope.bind(name[0], counter) if name else scope, outer, depth + 1)
    count = int(times.replace("_", "")) if _size(contents) else 0
    return Repeat(scope.source.place(times), count, counter, contents)


def _node(syntax: Syntax, scope: Scope, outer: Node | None, depth: int) -> Described:
    word, parts = tokens(syntax)[0], subtrees(syntax)
    if not (node := BY_WORD.get(word)):
        raise scope.source.error(word, f"`{word}` is not a kind of node{did_you_mean(word, BY_WORD)}")
    if outer and not _may_hold(outer, node):
        raise scope.source.error(word, f"no edge joins `{word_for(outer)}` and `{word}`; move this out of it")
    written = [part for part in parts if part.data == "argument"]
    names = [tokens(argument)[0] for argument in written]
    for repeated in (name for position, name in enumerate(names) if name in names[:position]):
        raise scope.source.error(repeated, f"`{repeated}` is given twice")
    for first, second in (("start", "offset"), ("end", "duration")):
        if first in names and second in names:
            raise scope.source.error(word, f"give `{first}` or `{second}`, and not both")
    return assembled(
        Described,
        node=lambda: node,
        place=lambda: scope.source.place(word),
        arguments=lambda: {a.member.name: a for a in every(partial(_argument, node, scope), written)},
        contents=lambda: _items(parts[len(written) :], scope, node, depth + 1),
    )


def _may_hold(outer: Node, inner: Node) -> bool:
    if inner.table in OWNERS:
        return outer.table == "run" or outer.table in OWNERS[: OWNERS.index(inner.table)]
    if outer.table in ("run", *OWNERS) or (outer.is_event and inner.is_event):
        return True
    pairs = ((outer, inner), (inner, outer))
    return any(edge.target == other.table for one, other in pairs for edge in one.edges)


def _argument(node: Node, scope: Scope, syntax: Syntax) -> Argument:
    name, written = tokens(syntax)[0], subtrees(syntax)[0]
    extra = [_OFFSET] if node.is_event else [_LAUNCH_CALLS] if node.table == "run" else []
    edges = (edge for edge in node.edges if edge.name not in SERIES_EDGES and edge.target not in OWNERS)
    members: dict[str, Field | One] = {each.name: each for each in (*node.fields, *extra)}
    members |= {edge.name: edge for edge in edges}
    if name not in members:
        hint = "; nesting and order set it" if name in node.members else did_you_mean(name, members)
        raise scope.source.error(name, f"`{word_for(node)}` takes no `{name}`{hint}")
    value = check(written, scope, lambda value: _fitting(members[name], value))
    return Argument(members[name], value, scope.source.place(written))


def _fitting(member: Field | One, given: Value) -> Scalar:
    value = constant(given)
    if isinstance(member, One):
        if not isinstance(value.type, Text) and value.type not in (NUMBER, NOTHING):
            target = NODES[member.target]
            raise Mistake(f"name a {word_for(target)} by its `{target.label}` or its position, or write None")
    elif member.unit == "setting":
        if isinstance(value.type, Quantity) and value.type.time:
            raise Mistake("a flag's value is text, a number, true or false")
    elif value.type != NOTHING:
        wanted = type_of(member)
        try:
            unify("mix", Var(wanted), value)
        except Mistake as mistake:
            what = "true or false" if wanted == BOOL else wanted
            hint = "".join(str(mistake).partition(";")[1:])
            if wanted == NUMBER and isinstance(value.type, Quantity):
                hint = "; divide it by the unit that is meant, as in `2s / 1ns`"
            raise Mistake(f"`{member.name}` is {what}, but this is {value.type}{hint}") from None
        if isinstance(value, Const):
            check_choice(str(value.value), member.choices or member.known)
    return value


def _spelled(value: object) -> str:
    """As a flag's value is kept."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _size(items: Sequence[Item]) -> int:
    return sum(i.times * _size(i.contents) if isinstance(i, Repeat) else 1 + _size(i.contents) for i in items)


def _tables(items: Sequence[Item]) -> frozenset[str]:
    own = (item.node.table for item in items if isinstance(item, Described))
    return frozenset(own).union(*(_tables(item.contents) for item in items))
