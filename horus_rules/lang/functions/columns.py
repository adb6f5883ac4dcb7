"""Carries elements through a derived table: takes them apart into columns, and puts them together again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from horus_rules.lang.ir import Branch, Collection, Derived, Element, Generator, Record, Scalar, Value, Var
from horus_rules.lang.operators import Mistake, element, unify
from horus_rules.lang.traversal import free_variables, substituted
from horus_rules.lang.types import Type


class Columns:
    """One part of each of a collection's branches, such as its element or its key."""

    def __init__(self, over: Collection, parts: Sequence[Element], prefix: str = "c") -> None:
        self._model, self._own = parts[0], _own_variables(over.branches[0])
        unify("mix", *parts)
        if len(parts) > 1 and len({_outline(part) for part in parts}) > 1:
            raise Mistake("these do not have the same plain fields; make one record of the fields needed")
        leaves = [
            list(_leaves(part, _own_variables(b))) for part, b in zip(parts, over.branches, strict=True)
        ]
        self.types = {f"{prefix}{n}": unify("mix", *each) for n, each in enumerate(zip(*leaves, strict=True))}
        self.of_branch = [dict(zip(self.types, each, strict=True)) for each in leaves]

    def rebuilt(self, values: dict[str, Scalar] | dict[str, Var]) -> Element:
        return element(_rebuilt(self._model, self._own, (values[name] for name in self.types)))


def rows_of(over: Collection, *columns: Sequence[dict[str, Scalar]]) -> Collection:
    """Each branch giving its own columns from each of the lists."""
    merged = (
        {name: value for part in own for name, value in part.items()} for own in zip(*columns, strict=True)
    )
    return Collection(tuple(b.giving(Record.of(**row)) for b, row in zip(over.branches, merged, strict=True)))


def derive(
    operation: str, rows: Collection, outputs: dict[str, Type], *options: int | str | None
) -> tuple[tuple[Generator], dict[str, Var]]:
    """The derived rows are in the order of their outputs."""
    variables = {name: Var(kind) for name, kind in outputs.items()}
    source = Derived(operation, rows, tuple(outputs), options)
    return (Generator(tuple(variables.values()), source),), variables


def _own_variables(branch: Branch) -> set[Var]:
    return {var for generator in branch.generators for var in generator.vars}


def _outline(value: Value) -> object:
    if isinstance(value, Record):
        return (
            tuple((name, _outline(each)) for name, each in value.items),
            value.exists is None,
            value.sampled,
        )
    return object() if isinstance(value, Collection) else None


def _leaves(value: Value, own: set[Var]) -> Iterator[Scalar]:
    """A collection is carried as the variables that it depends on."""
    if isinstance(value, Record):
        yield from (leaf for _, each in value.items for leaf in _leaves(each, own))
        yield from [value.exists] if value.exists else []
    elif isinstance(value, Collection):
        yield from (var for var in free_variables(value) if var in own)
    else:
        yield value


def _rebuilt(value: Value, own: set[Var], columns: Iterator[Scalar]) -> Value:
    if isinstance(value, Record):
        items = tuple((name, _rebuilt(each, own, columns)) for name, each in value.items)
        return replace(value, items=items, exists=value.exists and next(columns))
    if isinstance(value, Collection):
        return substituted(value, {var: next(columns) for var in free_variables(value) if var in own})
    return next(columns)
