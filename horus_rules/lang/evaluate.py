"""Runs compiled expressions on a store."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from horus_rules.errors import HorusError
from horus_rules.graph.schema import NODES
from horus_rules.graph.store import Store
from horus_rules.lang.aggregates import AGGREGATIONS
from horus_rules.lang.derivations import LONGEST_RANGE
from horus_rules.lang.folding import Folder
from horus_rules.lang.functions.intervals import column
from horus_rules.lang.ir import (
    FALSE,
    TRUE,
    Aggregate,
    Branch,
    Collection,
    Const,
    Element,
    Get,
    Op,
    Record,
    Scalar,
    has_no_repeats,
)
from horus_rules.lang.operators import scalar
from horus_rules.lang.sql import Plan, Select
from horus_rules.lang.types import BOOL, COUNT, DURATION, SIZE, Entity, Type, type_of
from horus_rules.units import format_duration

T = TypeVar("T")

_WHOLE = (DURATION, SIZE, COUNT)
_ONE_ROW, _NO_ROWS = Branch(TRUE), Branch(TRUE, conditions=(FALSE,))


class EvaluationError(HorusError):
    """A well-typed expression could not be computed on this input."""


class Evaluator:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._folder = Folder(store.contents, partial(_ask, store))

    def rows(self, branch: Branch, columns: Sequence[Scalar]) -> list[tuple[Any, ...]]:
        """The columns' values on each of the branch's rows, in the order of its generators."""
        rows, values = self._folded(branch, columns)
        known = [value.value for value in values if isinstance(value, Const)]
        if rows is _NO_ROWS:
            return []
        is_known = rows == _ONE_ROW and len(known) == len(values)
        found = [known] if is_known else _run(self.store, *self._compile(rows, values), self.store.rows)
        return [tuple(_plain(value, c.type) for value, c in zip(row, columns, strict=False)) for row in found]

    def table(self, collection: Collection) -> pa.Table:
        """Its elements, with the columns that `columns_of` names."""
        parts = [self._part(collection.branches, number) for number in range(len(collection.branches))]
        whole = pa.concat_tables(
            [part for part in parts if len(part)] or parts[:1], promote_options="permissive"
        )
        order = sorted(name for name in whole.column_names if name.startswith("$"))
        return whole.sort_by([(name, "ascending") for name in order]).drop_columns(order) if order else whole

    def sql(self, collection: Collection) -> str:
        """Statements that give its table on any input. `table` first leaves out what this one settles."""
        compiled = [self._compile(b, list(columns_of(b.element).values())) for b in collection.branches]
        relations = {name: select for plan, _ in compiled for name, select in plan.relations.items()}
        statements = [f"CREATE TEMP TABLE {name} AS {select}" for name, select in relations.items()]
        return "".join(f"{statement};\n" for statement in (*statements, *(select for _, select in compiled)))

    def totals(self, events: Branch, label: Scalar, most: int) -> list[tuple[Any, ...]]:
        """By label, most time first: count, time in focus, and the longest one's id, start and length."""
        event, plan = events.element, Plan(self.store.has_baseline)
        columns = {name: column(event, name) for name in ("start", "duration", "focus_start", "focus_end")}
        columns |= {"label": label, "id": column(event, "owner") if isinstance(event, Record) else event}
        kept, values = self._folded(events, [*columns.values()])
        select = Select(plan)
        select.enter(kept)
        named = [f"{select.value(value)} AS {name}" for name, value in zip(columns, values, strict=True)]
        rows = select.sql(named, not has_no_repeats(events))
        longest = "min((-duration, start, id)) AS longest"
        figures = f"count(*) AS events, sum(focus_end - focus_start)::BIGINT AS time, {longest}"
        sql = f"SELECT {figures} FROM ({rows}) GROUP BY label ORDER BY time DESC, longest LIMIT {most}"
        found = _run(self.store, plan, sql, self.store.rows)
        return [
            (count, time, row, round(start), round(-length)) for count, time, (length, start, row) in found
        ]

    def _part(self, branches: tuple[Branch, ...], number: int) -> pa.Table:
        columns, place = columns_of(branches[number].element), _place(branches, number)
        if not columns:
            raise EvaluationError("its record holds only collections; reduce them with count, sum or covered")
        folded = self._folded(branches[number], [*columns.values(), *place.values()])
        found = _run(self.store, *self._compile(*folded), self.store.table)
        plain = (_plain_column(each, c.type) for each, c in zip(found, columns.values(), strict=False))
        return pa.table(dict(zip([*columns, *place], [*plain, *found.columns[len(columns) :]], strict=False)))

    def _folded(self, branch: Branch, columns: Sequence[Scalar]) -> tuple[Branch, list[Scalar]]:
        if rows := self._folder.rows(branch):
            return rows, [*map(self._folder.value, columns)]
        return _NO_ROWS, [Const(None, column.type) for column in columns]

    def _compile(self, branch: Branch, columns: Sequence[Scalar]) -> tuple[Plan, str]:
        plan = Plan(self.store.has_baseline)
        select = Select(plan)
        select.enter(branch)
        order = ", ".join(select.value(var) for generator in branch.generators for var in generator.vars)
        sql = select.sql([f"{select.value(each)} AS v{n}" for n, each in enumerate(columns)] or ["1"])
        return plan, f"{sql} ORDER BY {order}" if order else sql


def _ask(store: Store, closed: Op | Aggregate) -> Any:
    plan = Plan(store.has_baseline)
    value = _run(store, plan, Select(plan).alone(closed), store.value)
    if value is None and isinstance(closed, Aggregate):
        return AGGREGATIONS[closed.function].over_nothing
    return value


def _run(store: Store, plan: Plan, sql: str, fetch: Callable[[str], T]) -> T:
    crowded = store.holds_results
    try:
        store.prepare(plan.tables, plan.relations)
        return fetch(sql)
    except duckdb.OutOfMemoryException:
        if crowded or store.grow():  # other rules' results may have been in the way, and are gone now
            return _run(store, plan, sql, fetch)
        cause = "it passed the memory limit; narrow its comprehensions or raise `memory-limit`"
    except TimeoutError as error:
        cause = f"it passed the time limit of {format_duration(error.args[0])}; narrow its comprehensions"
    except (duckdb.OutOfRangeException, duckdb.ConversionException):
        cause = "a number in it grew too large"
    except duckdb.InvalidInputException:
        cause = f"a range in it has over {LONGEST_RANGE:,} numbers, or a pattern in it is not valid"
    except duckdb.Error as error:
        raise EvaluationError("it met a fault in horus-rules; please report that") from error
    raise EvaluationError(cause)


def columns_of(element: Element) -> dict[str, Scalar]:
    """A node's id and fields, a record's plain fields, or one `value`."""
    if isinstance(element, Record):
        return dict(_flattened(element))
    if isinstance(element.type, Entity):
        fields = NODES[element.type.table].fields
        return {"id": element} | {field.name: Get(element, field.name, type_of(field)) for field in fields}
    return {"value": element}


def only(subject: Branch, row_id: int) -> Branch:
    """The one row of a rule's subject that has this id."""
    test = Op("==", (scalar(subject.element), Const(row_id, subject.element.type)), BOOL)
    return replace(subject, conditions=(test,))


def _place(branches: tuple[Branch, ...], number: int) -> dict[str, Scalar]:
    """Columns that, in the order of their names, interleave branches that share their outer loops.

    `[x for k in kernels for x in [k.start, k.end]]` has two branches, but gives each kernel's pair together.
    """
    loops = [[generator.vars for generator in branch.generators] for branch in branches]
    if not any(one and one[:1] == other[:1] for one, other in pairwise(loops)):
        return {}
    own, columns = loops[number], dict[str, Scalar]()
    for depth in range(len(own) + 1):
        shared = (
            n for n, other in enumerate(loops) if depth < len(own) and other[: depth + 1] == own[: depth + 1]
        )
        first = next(shared, number)
        columns[f"${depth:04}"] = Const(first, COUNT)
        for position, var in enumerate(own[depth] if depth < len(own) else ()):
            columns[f"${depth:04} {first} {position:04}"] = var
    return columns


def _flattened(record: Record, prefix: str = "") -> Iterator[tuple[str, Scalar]]:
    for name, value in record.fields.items():
        if isinstance(value, Record):
            yield from _flattened(value, f"{prefix}{name}.")
        elif not isinstance(value, Collection):
            yield prefix + name, value


def _plain(value: object, kind: Type) -> object:
    """Durations and sizes are whole nanoseconds and bytes."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return round(value) if isinstance(value, float) and kind in _WHOLE else value


def _plain_column(values: pa.ChunkedArray, kind: Type) -> pa.ChunkedArray:
    """As `_plain`. A sum of whole numbers arrives as a decimal."""
    is_sum = pa.types.is_decimal(values.type)
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_finite(values), pc.round(values) if kind in _WHOLE else values, None)
    if is_sum or (pa.types.is_floating(values.type) and kind in _WHOLE):
        fits = not pc.any(pc.greater_equal(pc.abs(values.cast(pa.float64(), safe=False)), 2.0**63)).as_py()
        return values.cast(pa.int64() if fits else pa.float64(), safe=False)
    return values
