"""Runs compiled expressions on a store."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import duckdb

from horus_rules.errors import HorusError
from horus_rules.graph.store import Store
from horus_rules.lang.ir import Branch, Collection, Const, Op, Scalar, has_no_repeats
from horus_rules.lang.sql import Plan, Select
from horus_rules.lang.types import BOOL, COUNT, DURATION, SIZE, Type


class EvaluationError(HorusError):
    """A well-typed expression could not be computed on this input."""


class Evaluator:
    def __init__(self, store: Store) -> None:
        self._store = store

    def rows(self, branch: Branch, columns: Sequence[Scalar]) -> list[tuple[Any, ...]]:
        """The columns' values on each of the branch's rows, in the order of its generators."""
        plan = Plan()
        select = Select(plan)
        select.enter(branch)
        order = ", ".join(select.value(generator.var) for generator in branch.generators)
        sql = select.sql([select.value(column) for column in columns] or ["1"])
        found = self._run(plan, f"{sql} ORDER BY {order}" if order else sql)
        return [tuple(_plain(value, c.type) for value, c in zip(row, columns, strict=False)) for row in found]

    def elements(self, collection: Collection, subject: Branch) -> list[Any]:
        return [row[0] for b in collection.branches for row in self.rows(within(subject, b), [b.element])]

    def totals(self, events: Branch, label: str, most: int) -> list[tuple[int, int, int]]:
        """Groups events by a column, most time first: count, time in focus, and the longest one's id."""
        plan = Plan()
        select = Select(plan)
        select.enter(events)
        columns = ("id", "duration", "focus_start", "focus_end", label)
        rows = select.sql(
            [select.column(events.element, name) for name in columns], distinct=not has_no_repeats(events)
        )
        longest = "arg_max(id, (duration::HUGEINT << 32) - id)"  # ties go to the first
        figures = f"count(*), sum(focus_end - focus_start) AS time, {longest} AS longest"
        return self._run(
            plan,
            f'SELECT {figures} FROM ({rows}) GROUP BY "{label}" ORDER BY time DESC, longest LIMIT {most}',
        )

    def _run(self, plan: Plan, sql: str) -> list[tuple[Any, ...]]:
        try:
            for name, relation in plan.relations.items():
                self._store.materialise(name, relation)
            return self._store.rows(sql)
        except duckdb.OutOfMemoryException:
            raise EvaluationError("it ran out of memory; narrow its comprehensions, or the window") from None
        except (duckdb.OutOfRangeException, duckdb.ConversionException):
            raise EvaluationError("a number in it grew too large") from None
        except duckdb.InterruptException:
            raise KeyboardInterrupt from None


def within(outer: Branch, inner: Branch) -> Branch:
    return Branch(inner.element, outer.generators + inner.generators, outer.conditions + inner.conditions)


def only(subject: Branch, row_id: int) -> Branch:
    """The one row of a rule's subject that has this id."""
    test = Op("==", (subject.element, Const(row_id, subject.element.type)), BOOL)
    return replace(subject, conditions=(test,))


def _plain(value: object, kind: Type) -> object:
    """Durations and sizes are whole nanoseconds and bytes."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, float) and kind in (DURATION, SIZE, COUNT):
        return round(value)
    return value
