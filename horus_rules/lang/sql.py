"""Compiles checked expressions to flat DuckDB SQL.

There are no correlated subqueries. An aggregate becomes a relation of its own, grouped by its anchors (the
outer values that it depends on) and joined back on them. A relation is named by a hash of its SQL, so equal
subexpressions are computed once, across lets and across rules.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from horus_rules.graph.schema import NODES
from horus_rules.graph.store import BASELINE_PREFIX
from horus_rules.lang import ir
from horus_rules.lang.aggregates import AGGREGATIONS
from horus_rules.lang.derivations import DERIVATIONS, Rows
from horus_rules.lang.ir import Aggregate, Branch, Collection, Const, Element, Get, Op, Record, Scalar
from horus_rules.lang.operations import COMPARISONS, TEXT_TESTS, constant, literal, operation
from horus_rules.lang.operators import scalar
from horus_rules.lang.traversal import anchors, children, free_variables
from horus_rules.lang.types import BOOL, COUNT, SIZE, Entity, Text

_OWNERS = ("devices", "hosts", "servers")


@dataclass
class Plan:
    """The store's tables that a query reads, and its relations, each after those that it reads itself."""

    has_baseline: bool = False
    tables: set[str] = field(default_factory=set)
    relations: dict[str, str] = field(default_factory=dict)
    owners: dict[Scalar, str] = field(default_factory=dict)  # the variables that loop over `_OWNERS`

    def add(self, select: str) -> str:
        name = "r_" + hashlib.sha256(select.encode()).hexdigest()[:16]
        self.relations.setdefault(name, select)
        return name


class Select:
    """One SELECT in the making. Asking for a value adds the joins that it needs."""

    def __init__(self, plan: Plan, prefix: str = "") -> None:
        self._plan, self._prefix = plan, prefix
        self._from: list[str] = []
        self._where: list[str] = []
        self._values: dict[Scalar, str] = {}
        self._aliases: dict[tuple[str, str], str] = {}  # a table and the SQL of an id, to that row

    def sql(self, columns: Sequence[str], distinct: bool = False) -> str:
        clauses = ["SELECT DISTINCT" if distinct else "SELECT", ", ".join(columns), *self._from]
        return " ".join([*clauses, *(["WHERE", " AND ".join(self._where)] if self._where else [])])

    def enter(self, branch: Branch, keyed_by_first: bool = False) -> None:
        """Makes the rows those of the branch."""
        waiting = [part for test in branch.kept_if for part in _conjuncts(test)]
        for position, generator in enumerate(branch.generators):
            if isinstance(generator.source, ir.Derived):
                # A table is derived only for the rows that the conditions so far have kept.
                unbound = {var for later in branch.generators[position:] for var in later.vars}
                waiting = self._keep(waiting, unbound)
                self._derive(generator.vars, generator.source)
            else:
                self._generate(generator.vars[0], generator.source, keyed_by_first and position == 0)
        self._keep(waiting, set())

    def value(self, scalar: Scalar) -> str:
        """A node's value is its id."""
        if scalar in self._values:
            return self._values[scalar]
        match scalar:
            case Const():
                return constant(scalar)
            case Get(type=Text(())):
                return self._row("texts", self._column(scalar)) + ".value"
            case Get(type=Text(choices)):
                return f"[{', '.join(map(literal, choices))}][{self._column(scalar)} + 1]"
            case Get(type=kind) if kind in (COUNT, SIZE):
                return f"{self._column(scalar)}::BIGINT"  # a narrow column would overflow in arithmetic
            case Get():
                return self._column(scalar)
            case Aggregate():
                return self._values.setdefault(scalar, self._aggregate(scalar))
            case ir.InBaseline():
                return self._values.setdefault(scalar, self._in_baseline(scalar))
            case Op("if", (test, chosen, other)):
                return (
                    f"(CASE WHEN {self._truth(test)} THEN {self.value(chosen)} ELSE {self.value(other)} END)"
                )
            case Op(name) if scalar.type == BOOL and name not in ("coalesce", "optional"):
                return f"coalesce({self._truth(scalar)}, false)"
            case Op(name, operands):
                return operation(name, [self.value(operand) for operand in operands])
        raise AssertionError(f"unbound variable of type {scalar.type}")

    def alone(self, closed: Op | Aggregate) -> str:
        """A statement for a value that reads no outer variable."""
        if isinstance(closed, Op):
            return self.sql([self.value(closed)])
        return AGGREGATIONS[closed.function].select(self._grouped(closed.over)[0], [], closed.option)

    def _keep(self, tests: list[Scalar], unbound: set[ir.Var]) -> list[Scalar]:
        """Filters by those that can be told yet, and gives the rest."""
        waiting = []
        for test in tests:
            if unbound and unbound.intersection(free_variables(test)):
                waiting.append(test)
            else:
                self._where.append(self._truth(test))
        return waiting

    def _truth(self, test: Scalar) -> str:
        """SQL in which NULL stands for false, which DuckDB can push down to a scan."""
        match test:
            case Op("and" | "or" as word, operands):
                return "(" + f" {word.upper()} ".join(map(self._truth, operands)) + ")"
            case Op("not", (operand,)):
                return f"NOT coalesce({self._truth(operand)}, false)"
            case Op("==" | "!=" as name, (Const(str()) as word, Get() as stored)):
                return self._truth(Op(name, (stored, word), BOOL))
            case Op(name, (Get(type=Text()) as stored, *rest)) if stored not in self._values:
                if on_codes := self._test_of_code(name, stored, *rest):
                    return on_codes
        match test:
            case Op("known", (operand,)):
                return f"({self.value(operand)}) IS NOT NULL"
            case Op("among", (code, *codes)):
                return f"{self.value(code)} IN ({', '.join(map(self.value, codes))})"
            case Op(name, (left, right)) if name in COMPARISONS:
                return f"({self.value(left)} {COMPARISONS[name]} {self.value(right)})"
            case Op(name, (left, right)) if name in TEXT_TESTS:
                return TEXT_TESTS[name].format(self.value(left), self.value(right))
        return self.value(test)

    def _test_of_code(self, name: str, stored: Get, *rest: Scalar) -> str | None:
        """Tests a text by its code: once for each distinct name, and not for each event."""
        match name, stored.type, rest:
            case "known", _, _:
                return f"{self._column(stored)} IS NOT NULL"
            case "==" | "!=", Text(choices), (Const(str(word)),) if word in choices:
                return f"{self._column(stored)} {COMPARISONS[name]} {choices.index(word)}"
            case _, Text(()), (Const(str(word)),) if name in TEXT_TESTS:
                test = TEXT_TESTS[name].format("value", literal(word))
                matching = self._plan.add(f"SELECT id FROM {self._table('texts')} WHERE {test}")
                return f"{self._column(stored)} IN (SELECT id FROM {matching})"
        return None

    def _column(self, get: Get) -> str:
        return f'{self._row(get.table, self.value(get.base))}."{get.column}"'

    def _table(self, name: str) -> str:
        self._plan.tables.add(self._prefix + name)
        return self._prefix + name

    def _row(self, table: str, row_id: str) -> str:
        if (table, row_id) not in self._aliases:
            alias = self._join("LEFT JOIN", self._table(table), lambda row: [f"{row}.id = {row_id}"])
            self._aliases[table, row_id] = alias
        return self._aliases[table, row_id]

    def _join(self, how: str, table: str, on: Callable[[str], list[str]] = lambda _: []) -> str:
        if not self._from and how != "JOIN":
            self._from.append("FROM (SELECT 1)")
        alias = f"t{len(self._from)}"
        if self._from:
            self._from.append(f"{how} {table} {alias} ON {' AND '.join(on(alias)) or 'true'}")
        else:
            self._from.append(f"FROM {table} {alias}")
            self._where += on(alias)
        return alias

    def _generate(self, var: ir.Var, source: ir.Scan | ir.Follow, binds_base: bool) -> None:
        if isinstance(source, ir.Scan):
            table, in_focus = source.table, NODES[source.table].is_event and not source.whole
            row = self._join("JOIN", self._table(table))
            if table in _OWNERS:
                self._plan.owners[var] = table
        else:
            edge, table, in_focus = source.edge, source.edge.target, source.edge.in_focus
            if binds_base:
                row = self._join("JOIN", self._table(table))
                self._values[source.base] = f'{row}."{edge.via}"'
                self._where.append(f'{row}."{edge.via}" IS NOT NULL')
            else:
                key = self.value(
                    source.base if edge.key == "id" else Get(source.base, edge.key, Entity(table))
                )
                row = self._join("JOIN", self._table(table), lambda row: [f'{row}."{edge.via}" = {key}'])
            if edge.others:
                self._where.append(f"{row}.id <> {self.value(source.base)}")
        if in_focus:
            self._where.append(f"{row}.in_focus")
        self._values[var] = f"{row}.id"
        self._aliases[table, f"{row}.id"] = row

    def _derive(self, variables: tuple[ir.Var, ...], source: ir.Derived) -> None:
        sql, keys = self._grouped(source.over)
        lookup = self._grouped(source.lookup)[0] if source.lookup else None
        columns = list(_columns(source.over.branches[0].element))
        rows = Rows(sql, _key_names(keys), columns, lookup, self._table)
        relation = self._plan.add(DERIVATIONS[source.operation](rows, *source.options))
        row = self._join("JOIN", relation, lambda row: _same(row, keys))
        self._values |= {var: f'{row}."{name}"' for var, name in zip(variables, source.outputs, strict=True)}

    def _aggregate(self, aggregate: Aggregate) -> str:
        function = AGGREGATIONS[aggregate.function]
        rows, keys = self._grouped(aggregate.over)
        value = self._looked_up(function.select(rows, _key_names(keys), aggregate.option), keys)
        return (
            value if function.over_nothing is None else f"coalesce({value}, {literal(function.over_nothing)})"
        )

    def _in_baseline(self, moved: ir.InBaseline) -> str:
        if not self._plan.has_baseline:
            return constant(Const(None, moved.type))
        keys = [self.value(value) for value in moved.values]
        inner = self._for_each(moved.vars, self._distinct(keys), BASELINE_PREFIX)
        values = [*map(inner.value, moved.vars), inner.value(moved.body)]
        return self._looked_up(inner.sql(_named(values, [*_key_names(keys), "value"])), keys)

    def _looked_up(self, select: str, keys: list[str]) -> str:
        return self._join("LEFT JOIN", self._plan.add(select), lambda row: _same(row, keys)) + ".value"

    def _distinct(self, keys: list[str]) -> str | None:
        """A relation with a row for each value that these take here."""
        return self._plan.add(self.sql(_named(keys, _key_names(keys)), distinct=True)) if keys else None

    def _every_owner(self, over: Collection) -> str | None:
        """There are few devices, and with one list of them all, rules share what is grouped by it."""
        match anchors(over):
            case [owner] if (table := self._plan.owners.get(owner)) and not _has_range(over):
                return self._plan.add(f"SELECT id AS k0 FROM {self._table(table)}")
        return None

    def _for_each(self, outer: Sequence[Scalar], values: str | None, prefix: str) -> Select:
        inner = Select(self._plan, prefix)
        if values:
            row = inner._join("JOIN", values)
            inner._values = {value: f"{row}.k{index}" for index, value in enumerate(outer)}
        return inner

    def _grouped(self, over: Collection) -> tuple[str, list[str]]:
        """SQL for the collection's rows under each value of its anchors, and for those anchors here."""
        outer = anchors(over)
        keys = [self.value(anchor) for anchor in outer]
        # With `d.kernels` the key is each kernel's own `device`, and no list of the values here is needed.
        direct = len(outer) == 1 and all(_starts_from(branch, outer[0]) for branch in over.branches)
        values, selects = None if direct else self._every_owner(over) or self._distinct(keys), []
        if values and any(isinstance(anchor.type, Text) for anchor in outer):
            # Kernel names are long, so rows are sorted and grouped by a number that stands for them.
            order = ", ".join(_key_names(keys))
            values = self._plan.add(
                f"SELECT *, row_number() OVER (ORDER BY {order}) AS k{len(outer)} FROM {values}"
            )
            row = self._join("JOIN", values, partial(_same, keys=keys))
            outer, keys = [*outer, ir.Var(COUNT)], [f"{row}.k{len(outer)}"]
        for branch in over.branches:
            inner = self._for_each(outer, values, self._prefix)
            inner.enter(branch, keyed_by_first=direct)
            columns = _columns(branch.element)
            found = [inner.value(value) for value in (*outer[len(outer) - len(keys) :], *columns.values())]
            selects.append(inner.sql(_named(found, [*_key_names(keys), *columns])))
        return " UNION ALL ".join(selects), keys


def _conjuncts(test: Scalar) -> list[Scalar]:
    if isinstance(test, Op) and test.name == "and":
        return [part for operand in test.operands for part in _conjuncts(operand)]
    return [test]


@ir.remembered
def _has_range(part: ir.Part) -> bool:
    """A range fails if it is too long, so it is made only for the rows that the conditions have kept."""
    is_range = isinstance(part, ir.Derived) and part.operation == "range"
    return is_range or any(map(_has_range, children(part)))


def _columns(element: Element) -> dict[str, Scalar]:
    if isinstance(element, Record):
        return {name: scalar(value) for name, value in element.items}
    return {"value": element}


def _key_names(keys: list[str]) -> list[str]:
    return [f"k{index}" for index in range(len(keys))]


def _named(values: Iterable[str], names: Iterable[str]) -> list[str]:
    return [f'{value} AS "{name}"' for value, name in zip(values, names, strict=True)]


def _same(row: str, keys: list[str]) -> list[str]:
    return [f"{row}.k{index} IS NOT DISTINCT FROM ({key})" for index, key in enumerate(keys)]


def _starts_from(branch: Branch, anchor: Scalar) -> bool:
    source = branch.generators[0].source if branch.generators else None
    return isinstance(source, ir.Follow) and source.base == anchor and source.edge.key == "id"
