"""Answers one expression."""

from typing import Any

from horus_rules.diagnose.analysis import Analysis, Subject, unit
from horus_rules.diagnose.check import naming
from horus_rules.diagnose.report import Answer
from horus_rules.graph.schema import NODES
from horus_rules.lang import ir
from horus_rules.lang.ir import Branch, Collection, Value
from horus_rules.lang.types import Entity, type_of


def answer_query(value: Value, analysis: Analysis) -> Answer:
    with naming("The query"):
        if isinstance(value, Collection):
            result: Any = [element for branch in value.branches for element in _elements(branch, analysis)]
        else:
            result = next(iter(_elements(Branch(value), analysis)), None)
        unmet = ir.evidence_read(value) & analysis.lacking_anywhere()
        lacks = [kind.missing for name, kind in analysis.program.evidence.items() if name in unmet]
        warnings = [
            f"The query reads what this input lacks: {Subject(analysis).text(lack)}." for lack in lacks[:1]
        ]
    return Answer(value=result, unit=unit(value), warnings=warnings)


def _elements(branch: Branch, analysis: Analysis) -> list[Any]:
    """A node comes as a dictionary of its fields."""
    element = branch.element
    if not isinstance(element.type, Entity):
        return [row[0] for row in analysis.evaluator.rows(branch, [element])]
    fields = NODES[element.type.table].fields
    rows = analysis.evaluator.rows(branch, [element, *(ir.Get(element, f.name, type_of(f)) for f in fields)])
    return [dict(zip(("id", *(f.name for f in fields)), row, strict=True)) for row in rows]
