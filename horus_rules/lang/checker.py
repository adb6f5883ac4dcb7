"""Checks an expression's names, types and units, and gives it in the form that compiles."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import TypeVar
from weakref import WeakKeyDictionary

from lark import Token, Tree

from horus_rules.errors import did_you_mean
from horus_rules.graph.schema import NODES
from horus_rules.lang import ir
from horus_rules.lang.annotations import conforming, stand_in
from horus_rules.lang.functions import FUNCTIONS, OTHER_NAMES
from horus_rules.lang.functions.baseline import held, in_baseline
from horus_rules.lang.ir import Branch, Collection, Const, Op, Record, Scalar, Value, Var
from horus_rules.lang.literals import WORDS, quantity_literal, string_literal
from horus_rules.lang.members import member, transitive
from horus_rules.lang.operators import (
    Mistake,
    arithmetic,
    collection,
    compare,
    condition,
    contains,
    element,
    scalar,
    unify,
)
from horus_rules.lang.parser import subtrees, tokens
from horus_rules.lang.scope import Binding, Deferred, Definition, Named, Scope, Seen
from horus_rules.lang.source import Errors, RuleError, Syntax, every
from horus_rules.lang.traversal import extent, fresh, substituted
from horus_rules.lang.types import BOOL, NUMBER

T = TypeVar("T")

_ARITHMETIC = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
_TOO_LARGE = "the expression is too large, with its lets and definitions written out; split the rule"
_EXPANSIONS: WeakKeyDictionary[Definition, dict[tuple[Value, ...], Value]] = WeakKeyDictionary()
_MOST_STEPS, _MOST_NESTING = 10_000, 60  # of the text
_MOST_PARTS, _MOST_DEPTH = 50_000, 100  # of the result


def check(syntax: Syntax, scope: Scope, expect: Callable[[Value], T]) -> T:
    """`expect` narrows the value, or raises `Mistake`."""
    try:
        return _Checker().check(syntax, scope, lambda value: expect(_small(value)))
    except RecursionError:  # a long chain of definitions
        raise scope.source.error(syntax, _TOO_LARGE) from None


def anything(value: Value) -> Value:
    return value


def resolve(binding: Deferred | Definition) -> Value:
    """Checks a metric, parameter or definition, once."""
    if binding.outcome is None:
        binding.outcome = binding.place.error(f"`{binding.place.text}` is defined in terms of itself")
        try:
            binding.outcome = binding.work_out() if isinstance(binding, Deferred) else _on_stand_ins(binding)
        except RuleError as error:
            binding.outcome = error
    if isinstance(binding.outcome, RuleError):
        raise RuleError(*binding.outcome.problems)
    return binding.outcome


@contextmanager
def blaming(at: Syntax | Token, scope: Scope) -> Iterator[None]:
    try:
        yield
    except Mistake as mistake:
        raise scope.source.error(at, str(mistake)) from None


def _on_stand_ins(definition: Definition) -> Value:
    scope, result = definition.scope, definition.result
    for name, annotation in definition.parameters.items():
        scope = scope.bind(name, stand_in(annotation))
    what = f"the result of `{definition.place.text}`"
    return check(definition.body, scope, lambda value: conforming(value, result, what) if result else value)


def _small(value: Value) -> Value:
    size, depth = extent(value)
    if size > _MOST_PARTS or depth > _MOST_DEPTH:
        raise Mistake(_TOO_LARGE)
    return value


class _Checker:
    def __init__(self) -> None:
        self._steps = self._nesting = 0
        self._loops: list[tuple[Token, Binding]] = []

    def check(self, syntax: Syntax, scope: Scope, expect: Callable[[Value], T], keyed: bool = False) -> T:
        if self._steps > _MOST_STEPS:
            raise RuleError
        self._steps, self._nesting, value = self._steps + 1, self._nesting + 1, None
        try:
            if self._steps > _MOST_STEPS or self._nesting > _MOST_NESTING:
                self._steps = _MOST_STEPS + 1
                raise Mistake(_TOO_LARGE)
            if not keyed and syntax.data == "comprehension" and subtrees(syntax)[-1].data == "key":
                takers = ", ".join(name for name, function in FUNCTIONS.items() if function.keyed)
                raise scope.source.error(subtrees(syntax)[-1], f"`by` belongs directly inside {takers}")
            return expect(value := self._value(syntax, scope))
        except Mistake as mistake:
            raise scope.source.error(syntax, str(mistake)) from None
        finally:
            self._nesting -= 1
            if scope.seen is not None:
                scope.seen.append(Seen(syntax, scope, value))

    def _value(self, syntax: Syntax, scope: Scope) -> Value:
        match syntax.data, syntax.children:  # over half of all there are
            case "name", [Token() as word]:
                return _name(str(word), scope)
            case "attribute", [Tree() as base, Token() as word]:
                value = self.check(base, scope, anything)
                try:
                    return member(value, str(word))
                except Mistake as mistake:
                    raise scope.source.error(word, str(mistake)) from None
        parts, words = subtrees(syntax), tokens(syntax)

        def each(expect: Callable[[Value], T], among: list[Syntax] = parts) -> tuple[T, ...]:
            return every(lambda part: self.check(part, scope, expect), among)

        match syntax.data:
            case "quantity":
                return quantity_literal(words[0])
            case "string":
                return string_literal(words[0])
            case "none":
                return ir.MISSING
            case "call":
                return self._call(words[0], parts, scope)
            case "listing":
                return Collection.joining(map(Branch, each(element)))
            case "record":
                names = [str(tokens(part)[0]) for part in parts]
                if len(set(names)) < len(names):
                    raise Mistake("two fields have one name; rename one of them")
                return Record(tuple(zip(names, each(anything, [subtrees(p)[0] for p in parts]), strict=True)))
            case "comprehension":
                return Collection(self._branches(parts[0], parts[1:], scope, Branch(ir.MISSING)))
            case "conditional":
                chosen, test, other = each(scalar)
                with blaming(parts[1], scope):
                    test = condition(test)
                return Op("if", (test, chosen, other), unify("mix", chosen, other))
            case "or_" | "and_" | "not_":
                return Op(syntax.data[:-1], each(condition), BOOL)
            case "compare":
                symbols = (str(tokens(comparator)[0]) for comparator in parts[1::2])
                sides = pairwise(each(scalar, parts[::2]))
                return ir.all_of(*(compare(s, *pair) for s, pair in zip(symbols, sides, strict=True)))
            case "in_" | "not_in":
                item, container = each(anything)
                found = contains(scalar(item), container)
                known = (ir.known(side) for side in (item, container) if not isinstance(side, Collection))
                return found if syntax.data == "in_" else ir.all_of(*known, ir.negation(found))
            case "is_known":
                return ir.known(*each(element))
            case "is_missing":
                return ir.negation(ir.known(*each(element)))
            case "negate":
                return arithmetic("-", Const(0, NUMBER), *each(scalar))
        return arithmetic(_ARITHMETIC[syntax.data], *each(anything))

    def _call(self, name: Token, arguments: list[Syntax], scope: Scope) -> Value:
        binding = scope.find(name)
        if isinstance(binding, Definition):
            return self._expand(binding, arguments, scope)
        if isinstance(binding, Named) and binding.value is None:
            raise RuleError
        if name not in FUNCTIONS:
            defined = [each for each, binding in scope.names.items() if isinstance(binding, Definition)]
            hint = did_you_mean(OTHER_NAMES.get(name, name), [*FUNCTIONS, *defined])
            raise scope.source.error(name, f"there is no function `{name}`{hint}")
        function = FUNCTIONS[name]
        if len(arguments) not in function.arity or (
            name == "transitive" and arguments[0].data != "attribute"
        ):
            raise Mistake(f"write `{function.usage}`")
        if name == "transitive":  # it takes the edge itself, and not where that leads
            return transitive(self.check(subtrees(arguments[0])[0], scope, anything), tokens(arguments[0])[0])
        if name == "baseline":
            return self._in_baseline(arguments[0], scope)
        values = every(lambda argument: self.check(argument, scope, anything, function.keyed), arguments)
        result = function.apply(*values)
        return _small(result) if function.keyed else result  # these copy their argument

    def _in_baseline(self, argument: Syntax, scope: Scope) -> Value:
        """A loop variable keeps its value, where its expression written out would be computed again."""
        values: dict[Var, Scalar] = {}
        for name, binding in self._loops:
            if scope.find(name) is binding and isinstance(binding, Named) and binding.value:
                scope = scope.bind(name, held(binding.value, values))
        return substituted(in_baseline(self.check(argument, scope, anything)), values)

    def _expand(self, definition: Definition, arguments: list[Syntax], scope: Scope) -> Value:
        name, parameters = definition.place.text, definition.parameters
        if len(arguments) != len(parameters):
            raise Mistake(f"write `{name}({', '.join(parameters)})`")

        def given(pair: tuple[Token, Syntax]) -> Value:
            wanted, what = parameters[pair[0]], f"`{pair[0]}` of `{name}`"
            return self.check(pair[1], scope, lambda value: _small(conforming(value, wanted, what)))

        values = every(given, zip(parameters, arguments, strict=True))
        resolve(definition)
        known = _EXPANSIONS.setdefault(definition, {})
        if values not in known:
            known[values] = self._expansion(definition, values)
        return _copied(known[values])

    def _expansion(self, definition: Definition, values: tuple[Value, ...]) -> Value:
        inner = replace(definition.scope, seen=None)
        for parameter, value in zip(definition.parameters, values, strict=True):
            inner = inner.bind(parameter, value)
        try:
            return self.check(definition.body, inner, anything)
        except RuleError as error:
            if not error.problems:
                raise
            # The body is sound, so these arguments are at fault.
            raise Mistake(error.problems[0].message) from None

    def _branches(
        self, item: Syntax, clauses: list[Syntax], scope: Scope, outer: Branch
    ) -> tuple[Branch, ...]:
        """Flattens a comprehension: looping over another takes on that one's generators and conditions."""
        if not clauses or clauses[0].data == "key":
            found, *key = every(lambda part: self.check(part, scope, element), [item, *map(_body, clauses)])
            return (replace(outer, element=found, key=key[0] if key else None),)
        clause, *rest = clauses
        errors, branches = Errors(), tuple[Branch, ...]()
        if clause.data == "condition":
            with errors.caught():
                test = self.check(_body(clause), scope, condition)
                outer = replace(outer, conditions=(*outer.conditions, test))
            with errors.caught():
                branches = self._branches(item, rest, scope, outer)
            errors.raise_any()
            return branches
        for inner in self.check(_body(clause), scope, collection).branches:
            inside = scope.bind(name := tokens(clause)[0], inner.element)
            self._loops.append((name, inside.names[name]))
            branches += self._branches(item, rest, inside, ir.within(outer, inner.giving(ir.MISSING)))
        return branches


def _body(clause: Syntax) -> Syntax:
    return subtrees(clause)[0]


def _name(name: str, scope: Scope) -> Value:
    match scope.find(name):
        case Definition(parameters=parameters):
            raise Mistake(f"`{name}` is a function; write `{name}({', '.join(parameters)})`")
        case Deferred() as deferred:
            value: Value | None = resolve(deferred)
        case Named(value=value):
            pass
        case None:
            value = _built_in(name, scope)
    if value is None:
        raise RuleError
    return _copied(value)


def _copied(value: Value) -> Value:
    return fresh(value) if isinstance(value, Collection) else value


def _built_in(name: str, scope: Scope) -> Value:
    if name in WORDS or name == "run":
        return WORDS.get(name, ir.RUN)
    if name in NODES:
        return Collection.of(ir.Scan(name))
    hint = f"; write `{FUNCTIONS[name].usage}`" if name in FUNCTIONS else None
    close = did_you_mean(name, {*scope.names, *NODES, *WORDS})
    listed = f"; the collections are {', '.join(sorted(set(NODES) - {'run'}))}"
    raise Mistake(f"`{name}` is not defined{hint or (close if close.endswith('?') else listed)}")
