"""Answers one expression."""

from dataclasses import dataclass

import pyarrow as pa

from horus_rules.diagnose.analysis import Analysis, elements, unit
from horus_rules.diagnose.answers import Answer
from horus_rules.errors import HorusError
from horus_rules.lang.evaluate import EvaluationError, columns_of
from horus_rules.lang.ir import Branch, Collection, Value
from horus_rules.lang.reads import evidence_read


@dataclass(frozen=True)
class Result:
    """A query's answer as a table. A single value is one row, or none if it is missing."""

    table: pa.Table
    units: dict[str, str | None]  # by column
    warnings: list[str]
    value: Value

    def answer(self) -> Answer:
        found = elements(self.table, as_collection(self.value))
        whole = found if isinstance(self.value, Collection) else next(iter(found), None)
        return Answer(value=whole, unit=unit(self.value), warnings=self.warnings)


def run_query(value: Value, analysis: Analysis) -> Result:
    values = as_collection(value)
    try:
        table = analysis.in_time(analysis.evaluator.table, values)
        unmet = analysis.in_time(analysis.lacking_anywhere, evidence_read(value))
        lacks = [analysis.most_basic(unmet)[1]] if unmet else []
    except EvaluationError as error:
        raise HorusError(f"The query has no answer: {error}.") from None
    units = {name: unit(column) for name, column in columns_of(values.branches[0].element).items()}
    if unit(value):
        units["value"] = unit(value)
    return Result(table, units, [f"The query reads what this input lacks: {lack}." for lack in lacks], value)


def as_collection(value: Value) -> Collection:
    return value if isinstance(value, Collection) else Collection((Branch(value),))
