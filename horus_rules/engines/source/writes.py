"""The ways in which a statement can change a flag."""

import ast
import re
from collections.abc import Iterator

from horus_rules.engines.source import syntax
from horus_rules.engines.source.environment import is_variable, variable_in
from horus_rules.engines.source.scope import ARGUMENTS, Scope

Write = tuple[list[str], ast.expr, int]  # the flags, their new value, and the line

_SETTER = re.compile(r"declare|overrid|replace|update")


def writes_in(statement: ast.stmt, scope: Scope, returned: set[str]) -> Iterator[Write]:
    """`returned` has the variables that the enclosing function returns."""
    for flags, value, line in _candidates(statement, scope, returned):
        if flags and not set(flags) & set(scope.flags(value)):  # handing a flag on changes nothing
            yield flags, value, line


def _candidates(statement: ast.stmt, scope: Scope, returned: set[str]) -> Iterator[Write]:
    match statement:
        case ast.Assign(targets, value):
            for target, part in assigned(targets, value):
                yield _flags_at(target, scope, returned), part, target.lineno
                if isinstance(part, ast.Dict) and syntax.dotted(target) in returned:
                    yield from _overrides(part, scope)
        case ast.AnnAssign(target, _, ast.expr() as value):
            yield _flags_at(target, scope, returned), value, target.lineno
        case ast.AugAssign(target, operator, value):
            yield _flags_at(target, scope, returned), ast.BinOp(target, operator, value), target.lineno
        case ast.Return(ast.Dict() as table):
            yield from _overrides(table, scope)
        case ast.Expr(ast.Call() as call):
            yield from _by_call(call, scope)


def assigned(targets: list[ast.expr], value: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    for target in targets:
        if not isinstance(target, ast.Tuple):
            yield target, value
        elif isinstance(value, ast.Tuple) and len(value.elts) == len(target.elts):
            yield from zip(target.elts, value.elts, strict=True)
        else:
            for position, part in enumerate(target.elts):
                yield part, ast.Subscript(value, ast.Constant(position), ast.Load())


def _flags_at(target: ast.expr, scope: Scope, returned: set[str]) -> list[str]:
    if isinstance(target, ast.Name):  # a copy of a flag, changed and then returned in its place
        return scope.copies.get(target.id, []) if target.id in returned else []
    if isinstance(target, ast.Subscript) and syntax.dotted(target.value) in returned and _resolves(scope):
        return scope.holders.held(ARGUMENTS, syntax.string(target.slice) or "")
    return scope.flags(target)


def _resolves(scope: Scope) -> bool:
    return ARGUMENTS in scope.objects.values()


def _overrides(table: ast.Dict, scope: Scope) -> Iterator[Write]:
    """A function that is given the arguments, and returns a dictionary of nothing but flags."""
    if _resolves(scope):
        yield from _all_flags(syntax.entries(table), ARGUMENTS, scope)


def _all_flags(values: dict[str, ast.expr], holder: str, scope: Scope) -> Iterator[Write]:
    public = {name: value for name, value in values.items() if not name.startswith("_")}
    if all(scope.holders.held(holder, name) for name in public):
        for name, value in public.items():
            yield scope.holders.held(holder, name), value, value.lineno


def _by_call(call: ast.Call, scope: Scope) -> Iterator[Write]:
    match call:
        case ast.Call(ast.Attribute(variable, "set"), [value]) if name := variable_in(variable):
            yield [name], value, call.lineno
        case ast.Call(ast.Attribute(table, "setdefault"), [ast.Constant(str(name)), value]):
            if syntax.last_name(table) == "environ" and is_variable(name):
                yield [name], value, call.lineno
        case ast.Call(ast.Attribute(sequence, "append" | "extend" | "remove" | "insert")):
            yield scope.flags(sequence), call, call.lineno
        case ast.Call(func, [holder, ast.Constant(str(name)), value]) if "setattr" in syntax.last_name(func):
            yield scope.holders.held(scope.holder(holder), name), value, call.lineno
        case ast.Call(func, arguments, [_, *_]) if _SETTER.search(syntax.last_name(func)):
            # `declare(server_args, "why", flag=value)` and `context.override("why", flag=value)`
            given = next(filter(None, map(scope.holder, [*arguments[:1], *syntax.operands(func)])), None)
            labelled = len(arguments) == 1 and syntax.string(arguments[0])
            if owner := given or (ARGUMENTS if labelled else None):
                lines = {id(keyword.value): keyword.lineno for keyword in call.keywords}
                for flags, value, line in _all_flags(syntax.keywords(call), owner, scope):
                    yield flags, value, lines.get(id(value), line)
