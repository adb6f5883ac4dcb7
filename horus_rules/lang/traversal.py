"""Looks through checked expressions, and rewrites them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from horus_rules.lang.ir import Branch, Collection, Const, Get, InBaseline, Part, Scalar, Var, remembered

P = TypeVar("P", bound=Part)

_LEAVES = (Var, Const)


@remembered
def children(part: Part) -> list[Part]:
    found: list[Part] = []
    pending = part.values_of_fields()
    for each in pending:
        if isinstance(each, Part):
            found.append(each)
        elif type(each) is tuple:
            pending += each
    return found


def walk(part: Part) -> Iterator[Part]:
    pending = [part]
    while pending:
        yield (part := pending.pop())
        pending += reversed(children(part))


@remembered
def extent(part: Part) -> tuple[int, int]:
    """Its size and depth, with each shared part counted wherever it is used."""
    size = depth = 0
    for inner_size, inner_depth in map(extent, children(part)):
        size, depth = size + inner_size, depth if depth > inner_depth else inner_depth
    return size + 1, depth + 1


def rewritten(part: P, change: Callable[[Part], Part | None]) -> P:
    """A copy with the outermost parts for which `change` gives something replaced by that."""

    def visit(each: Any) -> Any:
        if isinstance(each, tuple):
            return tuple(map(visit, each))
        if not isinstance(each, Part):
            return each
        if changed := change(each):
            return changed
        return each if isinstance(each, _LEAVES) else type(each)(*map(visit, each.values_of_fields()))

    copy: P = visit(part)
    return copy


def substituted(part: P, values: Mapping[Var, Scalar]) -> P:
    def change(each: Part) -> Part | None:
        if isinstance(each, Var):
            return values.get(each)
        return each if values.keys().isdisjoint(free_variables(each)) else None

    return rewritten(part, change)


def fresh(collection: Collection) -> Collection:
    """A copy with variables of its own, which can be looped over inside the original."""

    def renamed(branch: Branch) -> Branch:
        values = {var: Var(var.type) for var in _bound_by(branch)}
        return Branch(
            substituted(branch.element, values),
            tuple(substituted(each, values) for each in branch.generators),
            tuple(substituted(each, values) for each in branch.conditions),
            branch.key and substituted(branch.key, values),
        )

    return Collection(tuple(map(renamed, collection.branches)))


@remembered
def free_variables(part: Part) -> list[Var]:
    return list(dict.fromkeys(root for root, _ in _outer_paths(part)))


def path_to(part: Part) -> list[Part]:
    """`k.step.phase`, `k.step` and `k`."""
    path = [part]
    while isinstance(part, Get):
        path.append(part := part.base)
    return path


@remembered
def anchors(part: Part) -> list[Scalar]:
    """The outer values that it depends on: `k.step` and not `k`, so that a step's total is computed once."""
    paths = dict.fromkeys(path for _, path in _outer_paths(part))
    return [path for path in paths if not any(base in paths for base in path_to(path)[1:])]


@remembered
def _outer_paths(part: Part) -> list[tuple[Var, Scalar]]:
    """Each longest path that starts from a variable bound outside, with that variable."""
    if isinstance(part, Var | Get) and isinstance(root := path_to(part)[-1], Var):
        return [(root, part)]
    bound, inner = _bound_by(part), [*filter(None, map(_outer_paths, children(part)))]
    if len(inner) < 2 and not bound:
        return inner[0] if inner else []
    return [*{each: None for paths in inner for each in paths if each[0] not in bound}]


def _bound_by(part: Part) -> list[Var]:
    if isinstance(part, Branch):
        return [var for generator in part.generators for var in generator.vars]
    return list(part.vars) if isinstance(part, InBaseline) else []
