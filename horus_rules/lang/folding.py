"""Fits expressions to one graph before they are compiled, since planning SQL costs more than running most.

Most inputs have one server, many empty tables and no use for most names. So what is the same on every row
becomes a constant, a loop over nothing is dropped, and a side of `and`, `or` or `if` that cannot matter is
never computed.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from horus_rules.graph.contents import Contents
from horus_rules.graph.schema import NODES
from horus_rules.lang import ir
from horus_rules.lang.aggregates import AGGREGATIONS
from horus_rules.lang.constants import STRICT, as_constant, worked_out
from horus_rules.lang.ir import FALSE, TRUE, Aggregate, Branch, Collection, Const, Get, Op, Record, Scalar
from horus_rules.lang.operations import TEXT_TESTS
from horus_rules.lang.operators import scalar
from horus_rules.lang.traversal import free_variables
from horus_rules.lang.types import BOOL, Entity, Text, Type

_CODE = Entity("texts")
_MOST_CODES = 100  # a longer list is quicker as a relation


class Folder:
    """`ask` computes an operation on constants, or an aggregate that reads no outer variable."""

    def __init__(self, contents: Contents, ask: Callable[[Op | Aggregate], Any]) -> None:
        self._contents, self._ask = contents, ask
        self._rows: dict[ir.Var, Scalar] = {}  # the variables that are never missing, and what each is
        self._folded: dict[int, tuple[Scalar, Scalar]] = {}  # by identity, since 1 == 1.0

    def rows(self, branch: Branch) -> Branch | None:
        """The same rows with no element, or None if there are none. Call it before `value` on them."""
        generators = []
        for generator in branch.generators:
            if not (source := self._source(generator.source)):
                return None
            if isinstance(source, ir.Derived) or not self._is_one_row(generator.vars[0], source):
                generators.append(ir.Generator(generator.vars, source))
        test = self._joined("and", branch.kept_if)
        return None if test is FALSE else Branch(TRUE, tuple(generators), (test,) * (test is not TRUE))

    def value(self, part: Scalar) -> Scalar:
        if isinstance(part, Const):
            return part
        if isinstance(part, ir.Var):
            return self._rows.get(part, part)
        if id(part) not in self._folded:
            self._folded[id(part)] = part, self._value(part)
        return self._folded[id(part)][1]

    def _value(self, part: Get | Op | Aggregate | ir.InBaseline) -> Scalar:
        match part:
            case Get():
                return self._get(replace(part, base=self.value(part.base)))
            case Op():
                return self._operation(part)
            case ir.InBaseline():
                return replace(part, values=tuple(map(self.value, part.values)))
        if not (over := self._collection(part.over)):
            return Const(AGGREGATIONS[part.function].over_nothing, part.type)
        part = replace(part, over=over)
        return part if free_variables(part) else as_constant(self._ask(part), part.type) or part

    def _get(self, get: Get) -> Scalar:
        table = self._contents.table(get.table)
        if isinstance(get.base, Const):
            row = get.base.value
            found = table[get.column][row].as_py() if row in range(len(table)) else None
        else:
            shared = self._contents.shared_value(get.table, get.column)
            if not shared or (shared[0] is not None and get.base not in self._rows):  # it may be missing
                return get
            (found,) = shared
        if found is not None and isinstance(get.type, Text):
            found = (get.type.choices or self._contents.graph.texts)[found]
        return as_constant(found, get.type) or get

    def _operation(self, op: Op) -> Scalar:
        if op.name in ("and", "or"):
            return self._joined(op.name, op.operands)
        if op.name in ("coalesce", "optional"):
            return _first_known(tuple(self._candidates(op.operands)), op.type)
        if op.name == "if" and isinstance(test := self.value(op.operands[0]), Const):
            return _first_known((self.value(op.operands[1 if test.value else 2]),), op.type)
        operands = []
        for operand in map(self.value, op.operands):
            if op.name in STRICT and isinstance(operand, Const) and operand.value is None:
                return FALSE if op.type == BOOL else Const(None, op.type)
            operands.append(operand)
        op = Op(op.name, tuple(operands), op.type)
        if all(isinstance(operand, Const) for operand in operands):
            return worked_out(op) or as_constant(self._ask(op), op.type) or op
        match operands[::-1] if op.name in ("==", "!=") and isinstance(operands[0], Const) else operands:
            case [Get(type=Text()) as stored, Const(str(word))] if op.name in TEXT_TESTS:
                return self._test_of_codes(op.name, stored, word) or op
        return op

    def _joined(self, word: str, tests: tuple[Scalar, ...]) -> Scalar:
        decisive, otherwise = (FALSE, TRUE) if word == "and" else (TRUE, FALSE)
        open_tests = []
        for test in map(self.value, tests):
            if not isinstance(test, Const):
                open_tests.append(test)
            elif bool(test.value) == decisive.value:
                return decisive
        return Op(word, tuple(dict.fromkeys(open_tests)), BOOL) if open_tests else otherwise

    def _candidates(self, operands: tuple[Scalar, ...]) -> Iterator[Scalar]:
        for operand in map(self.value, operands):
            if not isinstance(operand, Const):
                yield operand
            elif operand.value is not None:
                yield operand
                return

    def _test_of_codes(self, name: str, stored: Get, word: str) -> Scalar | None:
        assert isinstance(stored.type, Text)
        test = "==" if name == "!=" else name
        codes = self._contents.codes(stored.table, stored.column, stored.type.choices, test, word)
        if len(codes) > _MOST_CODES:
            return None
        code = replace(stored, type=_CODE)
        among = Op("among", (code, *(Const(each, _CODE) for each in codes)), BOOL) if codes else FALSE
        return ir.all_of(ir.known(code), ir.negation(among)) if name == "!=" else among

    def _collection(self, collection: Collection) -> Collection | None:
        branches = tuple(
            replace(rows, element=self._element(branch.element))
            for branch in collection.branches
            if (rows := self.rows(branch))
        )
        return Collection(branches) if branches else None

    def _element(self, element: ir.Element) -> ir.Element:
        if isinstance(element, Record):
            return Record(tuple((name, self.value(scalar(each))) for name, each in element.items))
        return self.value(element)

    def _source(self, source: ir.Scan | ir.Follow | ir.Derived) -> ir.Scan | ir.Follow | ir.Derived | None:
        """None if it has no rows."""
        if isinstance(source, ir.Derived):
            over = self._collection(source.over)
            return replace(source, over=over) if over else None
        if isinstance(source, ir.Scan):
            return source if len(self._contents.graph[source.table]) else None
        edge, base = source.edge, self.value(source.base)
        if not len(self._contents.graph[edge.target]) or (isinstance(base, Const) and base.value is None):
            return None
        owns = edge.key == "id" and not edge.others
        if owns and isinstance(base, Const) and (owner := self._contents.shared_value(edge.target, edge.via)):
            return ir.Scan(edge.target, whole=not edge.in_focus) if owner == (base.value,) else None
        return ir.Follow(base, edge)

    def _is_one_row(self, var: ir.Var, source: ir.Scan | ir.Follow) -> bool:
        """Notes what the variable is, and says whether its loop can go."""
        table = source.table if isinstance(source, ir.Scan) else source.edge.target
        is_alone = len(self._contents.graph[table]) == 1
        self._rows[var] = Const(0, var.type) if is_alone else var
        return is_alone and isinstance(source, ir.Scan) and not NODES[table].is_event


def _first_known(operands: tuple[Scalar, ...], kind: Type) -> Scalar:
    match operands:
        case ():
            return Const(None, kind)
        case (Const(value),):
            return Const(value, kind)
        case (only,) if only.type == kind:
            return only
    return Op("coalesce", operands, kind)
