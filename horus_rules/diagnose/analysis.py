"""A program and a graph together: what evidence the input lacks, and the value of any expression."""

from functools import cached_property
from typing import Any

from horus_rules.diagnose.report import Basis
from horus_rules.graph.model import Graph
from horus_rules.graph.store import Store
from horus_rules.lang import ir
from horus_rules.lang.blocks import WHOLE_RUN
from horus_rules.lang.declarations import Message
from horus_rules.lang.evaluate import Evaluator
from horus_rules.lang.ir import Branch, Collection, Value
from horus_rules.lang.operators import element_type
from horus_rules.lang.program import Program
from horus_rules.lang.types import Type, unit_of
from horus_rules.units import format_value

_LISTED_IN_A_MESSAGE = 8


class Analysis:
    def __init__(self, graph: Graph, program: Program) -> None:
        self.graph, self.program = graph, program
        self.evaluator = Evaluator(Store(graph))

    def lacking(self, subject: Type = ir.RUN.type, row_id: int = 0) -> set[str]:
        """The kinds of evidence that the input lacks, or this device or host does."""
        return {kind for kind, *row in self._lacks if row in ([ir.RUN.type, 0], [subject, row_id])}

    def lacking_anywhere(self) -> set[str]:
        return {kind for kind, *_ in self._lacks}

    @cached_property
    def _lacks(self) -> list[tuple[str, Type, int]]:
        return [
            (kind.name, lack.subject.element.type, row_id)
            for kind in self.program.evidence.values()
            for lack in kind.lacks
            for row_id, lacks in self.evaluator.rows(lack.subject, [lack.subject.element, lack.test])
            if lacks
        ]

    def basis(self, *parts: ir.Part) -> Basis:
        """What rests on steps is inferred when they are."""
        reads_steps = any("steps" in ir.tables_read(part) for part in parts)
        return "inferred" if reads_steps and self.graph["steps"].inferred.any() else "measured"


class Subject:
    """One device or host, or the run, as a rule's messages see it: lacking evidence reads as missing."""

    def __init__(self, analysis: Analysis, row: Branch = WHOLE_RUN, lacking: set[str] | None = None) -> None:
        self.row, self.lacking, self._evaluator = row, lacking or set(), analysis.evaluator

    def values(self, *values: Value) -> list[Any]:
        scalars = [ir.without_evidence(v, self.lacking) for v in values if not isinstance(v, Collection)]
        found = iter(self._evaluator.rows(self.row, scalars)[0] if scalars else ())
        return [self._elements(value) if isinstance(value, Collection) else next(found) for value in values]

    def holds(self, guard: ir.Scalar | None) -> bool:
        return guard is None or bool(self.values(guard)[0])

    def text(self, message: Message) -> str:
        placeholders = [part for part in message if not isinstance(part, str)]
        shown = iter(map(_shown, self.values(*placeholders), placeholders))
        return "".join(part if isinstance(part, str) else next(shown) for part in message)

    def _elements(self, collection: Collection) -> list[Any] | None:
        return (
            None
            if self.lacking & ir.evidence_read(collection)
            else self._evaluator.elements(collection, self.row)
        )


def unit(value: Value) -> str | None:
    return unit_of(element_type(value) if isinstance(value, Collection) else value.type)


def _shown(result: object, value: Value) -> str:
    if isinstance(result, list) and (more := len(result) - _LISTED_IN_A_MESSAGE) > 0:
        return f"{format_value(result[:_LISTED_IN_A_MESSAGE], unit(value))} and {more:,} more"
    return format_value(result, unit(value))
