"""The answer to a query, as an agent gets it."""

from dataclasses import replace
from typing import Any

from horus_rules.diagnose.query import Result
from horus_rules.lang.ir import Collection
from horus_rules.units import format_value

NARROW = "Pick fields with a record, as in [(name: k.name) for k in kernels], or go on with `offset`."

_EASY_TO_MISREAD = ("ns", "bytes", "share")


def answer_of(result: Result, offset: int, limit: int) -> dict[str, Any]:
    """`value`, `unit` and `units` are those of `query --format json`."""
    is_many = isinstance(result.value, Collection)
    answer = (replace(result, table=result.table.slice(offset, limit)) if is_many else result).answer()
    elements = [*map(_known, answer.value if is_many else [answer.value])]
    fields = {name for each in elements if isinstance(each, dict) for name in each}
    about = {
        "warnings": result.warnings,
        "unit": answer.unit,
        "units": {name: unit for name, unit in result.units.items() if unit and name in fields},
    }
    data: dict[str, Any] = {key: value for key, value in about.items() if value}
    if is_many:
        return data | {"count": len(result.table), "offset": offset, "value": elements}
    shown = {"shown": format_value(answer.value, answer.unit)} if answer.unit in _EASY_TO_MISREAD else {}
    return data | {"value": elements[0]} | shown


def _known(element: Any) -> Any:
    return {k: v for k, v in element.items() if v is not None} if isinstance(element, dict) else element
