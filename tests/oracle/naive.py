"""Evaluates a syntax tree as docs/language.md says, with loops and lists. It shares only the parser."""

import math
import operator
import re
from dataclasses import dataclass
from itertools import pairwise

from horus_rules.lang.parser import subtrees, tokens, unquote

from . import functions
from .functions import ARITHMETIC, PLAIN, holds, known, rank
from .graphs import OWNERS
from .world import COLLECTIONS, Node

_UNITS = {"": 1, "ns": 1, "us": 1000, "B": 1, "KiB": 1024}
_COMPARISONS = dict(
    zip(("<", "<=", ">", ">=", "==", "!="), ("lt", "le", "gt", "ge", "eq", "ne"), strict=True)
)
_MOST_STEPS = 100_000


class TooSlow(Exception):
    pass


@dataclass
class Written:
    """A let or an argument, which `baseline` computes again; or a definition."""

    syntax: object
    names: dict
    parameters: tuple = ()


class Group(dict):
    source = None  # the comprehension, from which `baseline` takes the items again


class Naive:
    def __init__(self, world, baseline):
        self._world, self._baseline, self._steps = world, baseline, 0
        self._rounded = self._tied = False

    @property
    def is_unsure(self):
        """Whether rounding could have turned a comparison, an order or a floor the other way."""
        return self._rounded and self._tied

    def last_let(self, declarations):
        names = {}
        for each in declarations[:-1]:
            parameters = tuple(tokens(part)[0] for part in subtrees(each) if part.data == "parameter")
            names = names | {tokens(each)[0]: Written(subtrees(each)[-1], names, parameters)}
        for let in (clause for clause in subtrees(declarations[-1]) if clause.data == "let"):
            names = names | {tokens(let)[0]: (last := Written(subtrees(let)[0], names))}
        return self.value(last.syntax, last.names)

    def value(self, syntax, names):
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise TooSlow
        result = self._value(syntax, names)
        self._rounded |= isinstance(result, float) and result * 2**20 % 1 != 0
        return result

    def _value(self, syntax, names):
        parts, words = subtrees(syntax), tokens(syntax)
        match syntax.data:
            case "quantity":
                digits, unit = re.fullmatch(r"([\d.]+)(.*)", words[0]).groups()
                amount = float(digits) if "." in digits else int(digits)
                return amount / 100 if unit == "%" else amount * _UNITS[unit]
            case "string":
                return unquote(words[0])
            case "name":
                return self._named(words[0], names)
            case "call":
                return self._call(words[0], parts, names)
            case "comprehension":
                return [x for x, _ in self._pairs(syntax, names)]
            case "record":
                return {str(tokens(part)[0]): self.value(subtrees(part)[0], names) for part in parts}
            case "compare":
                sides = [self.value(side, names) for side in parts[::2]]
                if any(side.data == "attribute" and tokens(side) == ["version"] for side in parts[::2]):
                    sides = map(_version, sides)
                steps = zip(parts[1::2], pairwise(sides), strict=True)
                return all(self._compare(tokens(symbol)[0], *pair) for symbol, pair in steps)
        values = [self.value(part, names) for part in parts]
        match syntax.data, *values:
            case ["none"]:
                return None
            case "attribute", base:
                return _member(base, words[0])
            case "listing", *_:
                return known(values)
            case "conditional", chosen, test, other:
                return chosen if holds(test) else other
            case "and_" | "or_", *_:
                return (all if syntax.data == "and_" else any)(map(holds, values))
            case "not_", test:
                return not holds(test)
            case "is_known" | "is_missing", value:
                return (value is None) == (syntax.data == "is_missing")
            case "in_" | "not_in", item, container:
                self._note_ties([item, *(container or ())])
                return (
                    item is not None
                    and container is not None
                    and (item in container) == (syntax.data == "in_")
                )
            case "divide", _, divisor:
                self._note_ties([divisor, 0])
        return ARITHMETIC[syntax.data](*values)

    def _named(self, name, names):
        if name not in names:
            words = {"true": True, "false": False, "run": self._world.nodes["run"][0]}
            return words[name] if name in words else [n for n in self._world.nodes[name] if n.in_focus]
        found = names[name]
        return self.value(found.syntax, found.names) if isinstance(found, Written) else found

    def _compare(self, symbol, left, right):
        self._note_ties([left, right])
        return left is not None and right is not None and getattr(operator, _COMPARISONS[symbol])(left, right)

    def _pairs(self, syntax, names, unkeyed=lambda x: x):
        """Each element with its key."""
        if syntax.data != "comprehension":
            return [(x, unkeyed(x)) for x in self.value(syntax, names)]
        item, *clauses = subtrees(syntax)
        key = subtrees(clauses.pop())[0] if clauses[-1].data == "key" else None
        rows = [names]
        for clause in clauses:
            (body,) = subtrees(clause)
            if clause.data == "condition":
                rows = [row for row in rows if holds(self.value(body, row))]
            else:
                rows = [row | {tokens(clause)[0]: x} for row in rows for x in self.value(body, row)]
        found = [(x, row) for row in rows if (x := self.value(item, row)) is not None]
        return [(x, self.value(key, row) if key else unkeyed(x)) for x, row in found]

    def _call(self, name, arguments, names):
        if name in names:
            given = (Written(argument, names) for argument in arguments)
            return self.value(
                names[name].syntax, names[name].names | dict(zip(names[name].parameters, given, strict=True))
            )
        if name == "baseline":
            return self._in_baseline(arguments[0], names)
        if name == "transitive":
            return _reached(self.value(subtrees(arguments[0])[0], names), tokens(arguments[0])[0])
        if name in ("min", "max") and len(arguments) > 1:
            return {"min": min, "max": max}[name](
                known(self.value(a, names) for a in arguments), default=None
            )
        if name not in PLAIN:
            return self._arranged(name, arguments, names)
        values = [self.value(argument, names) for argument in arguments]
        self._rounded |= name in ("stdev", "percentile")
        if name in ("distinct", "commonest"):
            self._note_ties(values[0])
        elif name in ("floor", "ceil", "round", "range", "interval", "mod", "log2", "pow"):
            self._tied |= any(isinstance(value, float) for value in values)
        return PLAIN[name](*values)

    def _arranged(self, name, arguments, names):
        source = arguments[name == "top"]
        pairs = self._pairs(source, names, lambda x: 0 if name == "stretches" else x)
        for side in zip(*pairs, strict=True):
            self._note_ties(side)
        match name:
            case "min" | "max":
                return next(iter(functions.first(pairs, name == "max")), None)
            case "top":
                return functions.first(pairs, True, self.value(arguments[0], names))
            case "sorted":
                return functions.in_order(pairs)
            case "stretches":
                return functions.stretches(pairs)
            case "sequences":
                return functions.sequences(pairs, self.value(arguments[1], names))
        groups = [Group(each) for each in functions.groups(pairs)]
        for group in groups:
            group.source = source, names
        return groups

    def _in_baseline(self, syntax, names):
        if not self._baseline:
            return None
        here, self._world, moved = self._world, self._baseline, {}
        for name in _free_names(syntax) & names.keys():
            if isinstance(value := names[name], Node) and value.table in OWNERS:
                moved[name] = self._baseline.counterpart(value)
            elif isinstance(value, Group):
                pairs = self._pairs(*value.source)
                moved[name] = value | {"items": [x for x, key in pairs if rank(key) == rank(value["key"])]}
        result = None if None in moved.values() else self.value(syntax, names | moved)
        self._world = here
        return result

    def _note_ties(self, values):
        numbers = sorted(_numbers(values))
        self._tied |= any(
            float in (type(a), type(b)) and math.isclose(a, b, abs_tol=1e-9) for a, b in pairwise(numbers)
        )


def _numbers(values):
    for value in values:
        yield from (
            _numbers(value.values()) if isinstance(value, dict) else [value] * isinstance(value, int | float)
        )


def _member(base, name):
    return base[name] if base is not None else [] if name in COLLECTIONS else None


def _version(text):
    found = re.match(r"v?(\d+)(?:\.(\d+))?(?:\.(\d+))?", text or "")
    return found and tuple(int(number) for number in found.groups("0"))


def _reached(start, edge):
    reached, pending = set(), [start]
    for node in pending:
        targets = _member(node, edge)
        new = set(known(targets if isinstance(targets, list) else [targets])) - reached
        reached |= new
        pending += new
    return sorted(reached, key=rank)


def _free_names(syntax):
    if syntax.data == "name":
        return {tokens(syntax)[0]}
    parts, free = subtrees(syntax), set()
    for part in [parts[0], *parts[:0:-1]] if syntax.data == "comprehension" else parts:
        free = (free - set(tokens(part)) if part.data == "iteration" else free) | _free_names(part)
    return free
