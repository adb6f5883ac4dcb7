"""Looks through checked expressions, and rewrites them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from horus_rules.lang.ir import Const, Generator, Get, InBaseline, Part, Scalar, Var

P = TypeVar("P", bound=Part)


def children(part: Part) -> list[Part]:
    found: list[Part] = []
    pending = list(vars(part).values())
    for each in pending:
        if isinstance(each, Part):
            found.append(each)
        elif isinstance(each, tuple):
            pending += each
    return found


def walk(part: Part, stop_at: Callable[[Part], bool] = lambda _: False) -> Iterator[Part]:
    pending = [part]
    while pending:
        yield (part := pending.pop())
        pending += () if stop_at(part) else reversed(children(part))


def exceeds(part: Part, size: int, depth: int) -> bool:
    level = [part]
    for _ in range(depth):
        size -= len(level)
        if size < 0 or not level:
            return size < 0
        level = [child for each in level for child in children(each)]
    return True


def rewritten(part: P, change: Callable[[Part], Part | None]) -> P:
    """A copy with the outermost parts for which `change` gives something replaced by that."""

    def visit(each: Any) -> Any:
        if isinstance(each, tuple):
            return tuple(map(visit, each))
        if not isinstance(each, Part):
            return each
        if changed := change(each):
            return changed
        return each if isinstance(each, Var | Const) else type(each)(*map(visit, vars(each).values()))

    copy: P = visit(part)
    return copy


def substituted(part: P, values: Mapping[Var, Scalar]) -> P:
    return rewritten(part, lambda each: values.get(each) if isinstance(each, Var) else None)


def fresh(part: P) -> P:
    """A copy with variables of its own, which can be looped over inside the original."""
    return substituted(part, {var: Var(var.type) for var in bound_variables(walk(part))})


def bound_variables(parts: Iterable[Part]) -> set[Var]:
    return {var for each in parts if isinstance(each, Generator | InBaseline) for var in each.vars}


def free_variables(part: Part) -> list[Var]:
    parts = list(walk(part))
    bound = bound_variables(parts)
    return [var for var in dict.fromkeys(p for p in parts if isinstance(p, Var)) if var not in bound]


def path_to(part: Part) -> list[Part]:
    """`k.step.phase`, `k.step` and `k`."""
    path = [part]
    while isinstance(part, Get):
        path.append(part := part.base)
    return path


def anchors(part: Part) -> list[Scalar]:
    """The outer values that it depends on: `k.step` and not `k`, so that a step's total is computed once."""
    free = set(free_variables(part))

    def starts_outside(each: Part) -> bool:
        return isinstance(root := path_to(each)[-1], Var) and root in free

    paths = dict.fromkeys(
        p for p in walk(part, starts_outside) if isinstance(p, Var | Get) and starts_outside(p)
    )
    return [path for path in paths if not any(base in paths for base in path_to(path)[1:])]
