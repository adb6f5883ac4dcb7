"""Compiles checked expressions to flat DuckDB SQL.

There are no correlated subqueries. An aggregate becomes a relation of its own, grouped by its anchors (the
outer values that it depends on) and joined back on them. A relation is named by a hash of its SQL, so equal
subexpressions are computed once, across lets and across rules.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from horus_rules.graph.schema import NODES
from horus_rules.lang import ir
from horus_rules.lang.aggregates import aggregation
from horus_rules.lang.ir import Aggregate, Branch, Collection, Const, Get, Op, Scalar, Var
from horus_rules.lang.types import BOOL, COUNT, NOTHING, SIZE, Entity, Text

_COMPARISONS = {"==": "=", "!=": "<>", "<": "<", "<=": "<=", ">": ">", ">=": ">="}
_FUNCTION_NAMES = {"min": "least", "max": "greatest", "optional": "coalesce"}
_TEXT_TESTS = {
    "==": "{} = {}",
    "!=": "{} <> {}",
    "contains": "contains({}, {})",
    "matches": "regexp_matches({}, {})",
}


@dataclass
class Plan:
    """The relations that a query reads, each after those that it reads itself."""

    relations: dict[str, str] = field(default_factory=dict)

    def add(self, select: str) -> str:
        name = "r_" + hashlib.sha256(select.encode()).hexdigest()[:16]
        self.relations.setdefault(name, select)
        return name


def literal(value: object) -> str:
    match value:
        case None:
            return "NULL"
        case str():
            return "'" + value.replace("'", "''") + "'"
        case float():
            return f"{value!r}::DOUBLE" if "e" in repr(value) else f"{value!r}e0"
        case bool():
            return str(value).lower()
    return f"{value}::BIGINT"


class Select:
    """One SELECT in the making. Asking for a value adds the joins that it needs."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._from: list[str] = []
        self._where: list[str] = []
        self._values: dict[Scalar, str] = {}
        self._aliases: dict[tuple[str, str], str] = {}  # a table and the SQL of an id, to that row

    def sql(self, columns: list[str], distinct: bool = False) -> str:
        clauses = ["SELECT DISTINCT" if distinct else "SELECT", ", ".join(columns), *self._from]
        return " ".join([*clauses, *(["WHERE", " AND ".join(self._where)] if self._where else [])])

    def enter(self, branch: Branch, keyed_by_first: bool = False) -> None:
        """Makes the rows those of the branch."""
        for position, generator in enumerate(branch.generators):
            self._generate(generator, binds_base=keyed_by_first and position == 0)
        for test in branch.kept_if:
            self._where.append(self._truth(test))

    def value(self, scalar: Scalar) -> str:
        """A node's value is its id."""
        if scalar in self._values:
            return self._values[scalar]
        match scalar:
            case Const(None, kind) if kind != NOTHING:
                return "NULL::" + (
                    "BOOLEAN" if kind == BOOL else "VARCHAR" if isinstance(kind, Text) else "BIGINT"
                )
            case Const(value):
                return literal(value)
            case Get(type=Text(())):
                return self._row("texts", self._column(scalar)) + ".value"
            case Get(type=Text(choices)):
                return f"[{', '.join(map(literal, choices))}][{self._column(scalar)} + 1]"
            case Get(type=kind) if kind in (COUNT, SIZE):
                return f"{self._column(scalar)}::BIGINT"  # a narrow column would overflow in arithmetic
            case Get():
                return self._column(scalar)
            case Aggregate():
                self._values[scalar] = self._aggregate(scalar)
                return self._values[scalar]
            case Op(name) if scalar.type == BOOL and name not in ("if", "coalesce", "optional"):
                return f"coalesce({self._truth(scalar)}, false)"
            case Op():
                return self._operation(scalar)
        raise AssertionError(f"unbound variable of type {scalar.type}")

    def _operation(self, op: Op) -> str:
        if op.name == "if":
            test, chosen, other = op.operands
            return f"(CASE WHEN {self._truth(test)} THEN {self.value(chosen)} ELSE {self.value(other)} END)"
        operands = [self.value(operand) for operand in op.operands]
        match op.name:
            case "+" | "-":
                return f"({operands[0]} {op.name} {operands[1]})"
            case "*":
                return f"({operands[0]}::DOUBLE * {operands[1]})"
            case "/":
                return f"({operands[0]}::DOUBLE / nullif({operands[1]}, 0))"
        return f"{_FUNCTION_NAMES.get(op.name, op.name)}({', '.join(operands)})"

    def _truth(self, test: Scalar) -> str:
        """SQL in which NULL stands for false, which DuckDB can push down to a scan."""
        match test:
            case Op("and" | "or" as word, operands):
                return "(" + f" {word.upper()} ".join(map(self._truth, operands)) + ")"
            case Op("not", (operand,)):
                return f"NOT coalesce({self._truth(operand)}, false)"
            case Op("known", (Get(type=Text()) as stored,)):
                return f"{self._column(stored)} IS NOT NULL"
            case Op("known", (operand,)):
                return f"({self.value(operand)}) IS NOT NULL"
            case Op("==" | "!=" as name, (Const(str()) as word, Get() as stored)):
                return self._truth(Op(name, (stored, word), BOOL))
            case Op("==" | "!=" as name, (Get(type=Text(choices)) as stored, Const(str(word)))) if (
                word in choices
            ):
                return f"{self._column(stored)} {_COMPARISONS[name]} {choices.index(word)}"
            case Op(name, (Get(type=Text(())) as stored, Const(str(word)))) if name in _TEXT_TESTS:
                # Once for each distinct name, and not for each event.
                matching = f"SELECT id FROM texts WHERE {_TEXT_TESTS[name].format('value', literal(word))}"
                return f"{self._column(stored)} IN (SELECT id FROM {self._plan.add(matching)})"
            case Op(name, (left, right)) if name in _COMPARISONS:
                return f"({self.value(left)} {_COMPARISONS[name]} {self.value(right)})"
            case Op(name, (left, right)) if name in _TEXT_TESTS:
                return _TEXT_TESTS[name].format(self.value(left), self.value(right))
        return self.value(test)

    def _column(self, get: Get) -> str:
        return self.column(get.base, get.column)

    def column(self, node: Scalar, name: str) -> str:
        assert isinstance(node.type, Entity)
        return f'{self._row(node.type.table, self.value(node))}."{name}"'

    def _read(self, element: Scalar, column: str) -> str:
        """What an aggregate reads of an element: that it is there, its value, or a column of its node."""
        return (
            "1"
            if column == "present"
            else self.value(element)
            if column == "value"
            else self.column(element, column)
        )

    def _row(self, table: str, row_id: str) -> str:
        if (table, row_id) not in self._aliases:
            self._aliases[table, row_id] = self._join(
                "LEFT JOIN", table, lambda row: [f"{row}.id = {row_id}"]
            )
        return self._aliases[table, row_id]

    def _join(self, how: str, table: str, on: Callable[[str], list[str]]) -> str:
        if not self._from and (how != "JOIN" or on("")):
            self._from.append("FROM (SELECT 1)")
        alias = f"t{len(self._from)}"
        joined = f"{how} {table} {alias} ON {' AND '.join(on(alias)) or 'true'}"
        self._from.append(joined if self._from else f"FROM {table} {alias}")
        return alias

    def _generate(self, generator: ir.Generator, binds_base: bool) -> None:
        var, source = generator.var, generator.source
        if isinstance(source, ir.Distinct):
            rows, keys = self._grouped(source.over, ("value",))
            relation = self._plan.add(f"SELECT DISTINCT * FROM ({rows})")
            self._values[var] = self._join("JOIN", relation, lambda row: _same(row, keys)) + ".value"
            return
        if isinstance(source, ir.Scan):
            table, in_focus = source.table, NODES[source.table].is_event
            row = self._join("JOIN", table, lambda _: [])
        else:
            edge, table, in_focus = source.edge, source.edge.target, source.edge.in_focus
            if binds_base:
                row = self._join("JOIN", table, lambda _: [])
                self._values[source.base] = f'{row}."{edge.via}"'
                self._where.append(f'{row}."{edge.via}" IS NOT NULL')
            else:
                key = self.value(source.base) if edge.key == "id" else self.column(source.base, edge.key)
                row = self._join("JOIN", table, lambda row: [f'{row}."{edge.via}" = {key}'])
            if edge.others:
                self._where.append(f"{row}.id <> {self.value(source.base)}")
        if in_focus:
            self._where.append(f"{row}.in_focus")
        self._values[var] = f"{row}.id"
        self._aliases[table, f"{row}.id"] = row

    def _aggregate(self, aggregate: Aggregate) -> str:
        function = aggregation(aggregate)
        rows, keys = self._grouped(aggregate.over, function.columns)
        relation = self._plan.add(function.select(rows, [f"k{index}" for index in range(len(keys))]))
        value = self._join("LEFT JOIN", relation, lambda row: _same(row, keys)) + ".value"
        return (
            value if function.over_nothing is None else f"coalesce({value}, {literal(function.over_nothing)})"
        )

    def _grouped(self, over: Collection, columns: tuple[str, ...]) -> tuple[str, list[str]]:
        """SQL for the collection's rows under each value of its anchors, and for those anchors here."""
        anchors = list(dict.fromkeys(_anchors(over, _bound_in(over))))
        keys = [self.value(anchor) for anchor in anchors]
        key_names = [f"k{index}" for index in range(len(keys))]
        # With `d.kernels` the key is each kernel's own `device`. Otherwise list the values that occur here.
        direct = len(anchors) == 1 and all(_starts_from(branch, anchors[0]) for branch in over.branches)
        domain = (
            self._plan.add(self.sql(_named(keys, key_names), distinct=True)) if keys and not direct else None
        )
        selects = []
        for branch in over.branches:
            inner = Select(self._plan)
            if domain:
                row = inner._join("JOIN", domain, lambda _: [])
                inner._values = {
                    anchor: f"{row}.{name}" for anchor, name in zip(anchors, key_names, strict=True)
                }
            inner.enter(branch, keyed_by_first=direct)
            values = [inner._read(branch.element, column) for column in columns]
            selects.append(inner.sql(_named([*map(inner.value, anchors), *values], [*key_names, *columns])))
        return " UNION ALL ".join(selects), keys


def _named(values: list[str], names: list[str]) -> list[str]:
    return [f'{value} AS "{name}"' for value, name in zip(values, names, strict=True)]


def _same(row: str, keys: list[str]) -> list[str]:
    return [f"{row}.k{index} IS NOT DISTINCT FROM ({key})" for index, key in enumerate(keys)]


def _starts_from(branch: Branch, anchor: Scalar) -> bool:
    source = branch.generators[0].source if branch.generators else None
    return isinstance(source, ir.Follow) and source.base == anchor and source.edge.key == "id"


def _bound_in(part: ir.Part) -> set[Var]:
    return {each.var for each in ir.walk(part) if isinstance(each, ir.Generator)}


def _anchors(part: ir.Part, bound: set[Var]) -> Iterator[Scalar]:
    """The longest paths that start outside: `k.step` and not `k`, so that a step's total is computed once."""
    root = part
    while isinstance(root, Get) and isinstance(root.type, Entity):
        root = root.base
    if isinstance(root, Var) and isinstance(part, Var | Get):
        if root not in bound:
            yield part
    else:
        for child in ir.children(part):
            yield from _anchors(child, bound)
