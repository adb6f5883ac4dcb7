"""Checks an expression's names, types and units, and gives it in the form that compiles."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import TypeVar

from lark import Token

from horus_rules.errors import did_you_mean
from horus_rules.graph.members import Field, Many, One
from horus_rules.graph.schema import NODES
from horus_rules.lang import ir
from horus_rules.lang.functions import FUNCTIONS
from horus_rules.lang.ir import Branch, Collection, Const, Op, Scalar, Value
from horus_rules.lang.operators import (
    Mistake,
    arithmetic,
    collection,
    compare,
    condition,
    contains,
    scalar,
    unify,
)
from horus_rules.lang.parser import subtrees, tokens, unquote
from horus_rules.lang.scope import Binding, Deferred, Definition, Scope
from horus_rules.lang.source import Syntax
from horus_rules.lang.types import BOOL, DURATION, NUMBER, SHARE, SIZE, TEXT, Entity, Quantity, Text, type_of
from horus_rules.units import BYTES, NANOSECONDS, split_quantity

T = TypeVar("T")

CONFIDENCE = Text(("high", "medium", "low"))
_CONSTANTS: dict[str, Scalar] = {
    **{word: Const(word.lower() == "true", BOOL) for word in ("true", "false", "True", "False")},
    **{word: Const(word, CONFIDENCE) for word in CONFIDENCE.choices},
    "run": ir.RUN,
}
_ARITHMETIC = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
_MOST_PARTS, _MOST_DEPTH = 10_000, 60


def check(syntax: Syntax, scope: Scope, expect: Callable[[Value], T]) -> T:
    """`expect` narrows the value, or raises `Mistake`."""
    return _Checker().check(syntax, scope, expect)


def anything(value: Value) -> Value:
    return value


@contextmanager
def blaming(at: Syntax | Token, scope: Scope) -> Iterator[None]:
    try:
        yield
    except Mistake as mistake:
        raise scope.source.error(at, str(mistake)) from None


class _Checker:
    def __init__(self) -> None:
        self._parts = self._depth = 0
        self._expanding: list[Deferred | Definition] = []

    def check(self, syntax: Syntax, scope: Scope, expect: Callable[[Value], T]) -> T:
        self._parts, self._depth = self._parts + 1, self._depth + 1
        try:
            if self._parts > _MOST_PARTS or self._depth > _MOST_DEPTH:
                raise Mistake("the expression is too large, with its lets and definitions written out")
            return expect(self._value(syntax, scope))
        except Mistake as mistake:
            raise scope.source.error(syntax, str(mistake)) from None
        finally:
            self._depth -= 1

    def _value(self, syntax: Syntax, scope: Scope) -> Value:
        parts, words = subtrees(syntax), tokens(syntax)

        def part(index: int, expect: Callable[[Value], T]) -> T:
            return self.check(parts[index], scope, expect)

        match syntax.data:
            case "quantity":
                return _literal(words[0])
            case "string":
                if re.search("[\0\ud800-\udfff]", words[0]):
                    raise Mistake("a string must be valid UTF-8, with no NUL character")
                return Const(unquote(words[0]), TEXT)
            case "none":
                return ir.MISSING
            case "name":
                return self._name(words[0], scope)
            case "attribute":
                base = part(0, anything)
                with blaming(words[0], scope):
                    return _member(base, words[0])
            case "call":
                return self._call(words[0], parts, scope)
            case "listing":
                items = [part(index, scalar) for index in range(len(parts))]
                return Collection(tuple(map(Branch, items or [ir.MISSING])))
            case "comprehension":
                return Collection(tuple(self._branches(parts[0], parts[1:], scope, Branch(ir.MISSING))))
            case "conditional":
                chosen, test, other = part(0, scalar), part(1, condition), part(2, scalar)
                return Op("if", (test, chosen, other), unify("mix", chosen, other))
            case "or_" | "and_" | "not_":
                return Op(
                    syntax.data[:-1], tuple(part(index, condition) for index in range(len(parts))), BOOL
                )
            case "compare":
                sides = pairwise(part(index, scalar) for index in range(0, len(parts), 2))
                symbols = (tokens(comparator)[0] for comparator in parts[1::2])
                return Op(
                    "and", tuple(compare(str(s), *pair) for s, pair in zip(symbols, sides, strict=True)), BOOL
                )
            case "in_":
                return contains(part(0, scalar), part(1, anything))
            case "not_in":
                item, container = part(0, scalar), part(1, anything)
                known = [
                    Op("known", (side,), BOOL)
                    for side in (item, container)
                    if not isinstance(side, Collection)
                ]
                return Op("and", (*known, Op("not", (contains(item, container),), BOOL)), BOOL)
            case "is_known":
                return Op("known", (part(0, scalar),), BOOL)
            case "is_missing":
                return Op("not", (Op("known", (part(0, scalar),), BOOL),), BOOL)
            case "negate":
                return arithmetic("-", Const(0, NUMBER), part(0, scalar))
        return arithmetic(_ARITHMETIC[syntax.data], part(0, anything), part(1, anything))

    def _name(self, name: str, scope: Scope) -> Value:
        match scope.names.get(name, _CONSTANTS.get(name)):
            case Deferred() as deferred:
                return self._expand(name, deferred, deferred.scope)
            case Definition():
                raise Mistake(f"`{name}` is a function; call it with its arguments")
            case None if name in NODES:
                return Collection.of(ir.Scan(name), Entity(name))
            case None:
                known = {*scope.names, *NODES, *_CONSTANTS}
                hint = f"; write `{FUNCTIONS[name].usage}`" if name in FUNCTIONS else _closest(name, known)
                raise Mistake(f"`{name}` is not defined{hint}")
            case value:
                return value

    def _call(self, name: Token, arguments: list[Syntax], scope: Scope) -> Value:
        definition = scope.names.get(name)
        if isinstance(definition, Definition):
            if len(arguments) != len(definition.parameters):
                raise Mistake(f"write `{name}({', '.join(definition.parameters)})`")
            given: dict[str, Binding] = {}
            for (parameter, kind), argument in zip(definition.parameters.items(), arguments, strict=True):
                given[parameter] = value = self.check(argument, scope, scalar)
                with blaming(argument, scope):
                    try:
                        unify("mix", ir.Var(kind), value)
                    except Mistake:
                        raise Mistake(
                            f"`{parameter}` of `{name}` is {kind}, but this is {value.type}"
                        ) from None
                self._parts += sum(1 for _ in ir.walk(value))
            return self._expand(name, definition, definition.scope.bind(given))
        if name not in FUNCTIONS:
            defined = [each for each, binding in scope.names.items() if isinstance(binding, Definition)]
            hint = "; write `count`" if name == "len" else did_you_mean(name, [*FUNCTIONS, *defined])
            raise scope.source.error(name, f"there is no function `{name}`{hint}")
        function = FUNCTIONS[name]
        if len(arguments) not in function.arity:
            raise Mistake(f"write `{function.usage}`")
        return function.apply(*(self.check(argument, scope, anything) for argument in arguments))

    def _expand(self, name: str, named: Deferred | Definition, scope: Scope) -> Value:
        if named in self._expanding:
            raise Mistake(f"`{name}` is defined in terms of itself")
        self._expanding.append(named)
        value = self.check(named.body, scope, anything)
        self._expanding.pop()
        return value

    def _branches(
        self, element: Syntax, clauses: list[Syntax], scope: Scope, outer: Branch
    ) -> Iterator[Branch]:
        """Flattens a comprehension: looping over another takes on that one's generators and conditions."""
        if not clauses:
            yield Branch(self.check(element, scope, scalar), outer.generators, outer.conditions)
            return
        clause, *rest = clauses
        if clause.data == "condition":
            test = self.check(subtrees(clause)[0], scope, condition)
            yield from self._branches(
                element, rest, scope, Branch(ir.MISSING, outer.generators, (*outer.conditions, test))
            )
            return
        for inner in self.check(subtrees(clause)[0], scope, collection).branches:
            joined = Branch(ir.MISSING, outer.generators + inner.generators, outer.conditions + inner.kept_if)
            yield from self._branches(
                element, rest, scope.bind({str(tokens(clause)[0]): inner.element}), joined
            )


def _closest(name: str, known: set[str]) -> str:
    hint = did_you_mean(name, known)
    return hint if hint.endswith("?") else f"; the collections are {', '.join(sorted(set(NODES) - {'run'}))}"


def _literal(text: str) -> Const:
    parsed = split_quantity(text)
    assert parsed
    amount, unit = parsed
    scales: dict[str, tuple[float, Quantity]] = {"": (1, NUMBER), "%": (1, SHARE)}
    scales |= {name: (size, DURATION) for name, size in NANOSECONDS.items()}
    scales |= {name: (size, SIZE) for name, size in BYTES.items()}
    if unit not in scales:
        raise Mistake(f"`{unit}` is not a unit{did_you_mean(unit, filter(None, scales))}")
    scale, kind = scales[unit]
    value = amount / 100 if unit == "%" else amount * int(scale)
    if value >= 2**63:
        raise Mistake("the number is too large")
    return Const(int(value) if value == int(value) and unit != "%" else float(value), kind)


def _member(base: Value, name: str) -> Value:
    if isinstance(base, Collection):
        raise Mistake(f"a collection has no `{name}`; write `[x.{name} for x in ...]`")
    if not isinstance(base.type, Entity):
        raise Mistake(f"{base.type} has no `{name}`")
    node = NODES[base.type.table]
    match node.members.get(name):
        case Field() as field:
            return ir.Get(base, field.name, type_of(field))
        case One(column, target):
            return ir.Get(base, column, Entity(target))
        case Many() as edge:
            (rows,) = Collection.of(ir.Follow(base, edge), Entity(edge.target)).branches
            return Collection((rows.giving(scalar(_member(rows.element, edge.then))) if edge.then else rows,))
    raise Mistake(f"`{node.name}` has no `{name}`{did_you_mean(name, node.members)}")
