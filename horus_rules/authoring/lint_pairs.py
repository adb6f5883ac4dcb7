"""Warns of a comprehension whose time grows with the square of the trace."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from horus_rules.authoring.lint_names import parts_of
from horus_rules.graph.schema import NODES
from horus_rules.lang.checker import anything, check
from horus_rules.lang.declarations import Rule
from horus_rules.lang.ir import Branch, Derived, Generator, Op, Part, Scan, Var
from horus_rules.lang.parser import tokens
from horus_rules.lang.scope import Scope, Seen
from horus_rules.lang.source import Problem, RuleError, Syntax
from horus_rules.lang.traversal import anchors, children, free_variables, path_to, walk
from horus_rules.lang.types import Entity, Quantity, Type


def quadratic_pairs(rule: Rule) -> Iterator[Problem]:
    """Each pair of collections once, at the innermost expression that pairs them."""
    reported = set[tuple[str, str]]()
    for syntax, scope in _expressions(rule.syntax, rule.scope):
        seen = list[Seen]()
        with suppress(RuleError):
            if set(_pairs(check(syntax, replace(scope, seen=seen), anything), {})) <= reported:
                continue
        for each in seen:
            for pair in sorted(set(_pairs(each.value, {})) - reported if each.value else ()):
                reported.add(pair)
                yield Problem(
                    scope.source.place(each.syntax),
                    f"this pairs all `{pair[0]}` with all `{pair[1]}`, which takes quadratic time; "
                    "follow an edge, add an `==` between them, or use `intersection`",
                )


def _expressions(block: Syntax, scope: Scope) -> Iterator[tuple[Syntax, Scope]]:
    """Lets first, so that a pairing is blamed on the let and not on its uses."""
    for clause in sorted(parts_of(block, scope.source), key=lambda each: each.data != "let"):
        if clause.data in ("remedy", "kernel"):
            yield from _expressions(clause, scope)
            continue
        names = scope.names
        if clause.data == "let":  # it sees only what was bound before it
            while tokens(clause)[0] not in names.maps[0]:
                names = names.parents
            names = names.parents
        for part in parts_of(clause, scope.source):
            if part.data not in ("engine", "flag", "search"):
                yield part, replace(scope, names=names)


def _pairs(part: Part, outer: dict[Var, str]) -> Iterator[tuple[str, str]]:
    """`outer` has the variables of the loops over events around `part`, with their collections."""
    if isinstance(part, Branch):
        # What reads only `k.device` or `k.family` is worked out once for each, and not for each kernel.
        read = {path_to(each)[-1] for each in anchors(part) if _varies(each.type)} if outer else set()
        earlier = {var: table for var, table in outer.items() if var in read}
        for position, generator in enumerate(part.generators):
            var = generator.vars[0]
            if isinstance(generator.source, Derived) or not (table := _events(var.type)):
                continue
            later = {var for each in part.generators[position:] for var in each.vars}
            if earlier and _takes_all(generator) and not _is_joined(part, set(earlier), later):
                yield next(iter(earlier.values())), table
            earlier[var] = table
        outer = outer | earlier
    for child in children(part):
        yield from _pairs(child, outer)


def _events(kind: Type) -> str | None:
    return kind.table if isinstance(kind, Entity) and NODES[kind.table].is_event else None


def _varies(kind: Type) -> bool:
    return isinstance(kind, Quantity) or bool(_events(kind))


def _takes_all(generator: Generator) -> bool:
    """A whole collection, or a device's, host's or server's share of one."""
    source = generator.source
    return isinstance(source, Scan) or not (isinstance(source, Derived) or _events(source.base.type))


def _is_joined(branch: Branch, earlier: set[Var], later: set[Var]) -> bool:
    for part in walk(branch):
        if isinstance(part, Op) and part.name == "==":
            left, right = (set(free_variables(side)) for side in part.operands)
            if (left & earlier and right & later) or (left & later and right & earlier):
                return True
    return False
