"""The SQL of each aggregate function."""

from collections.abc import Callable
from dataclasses import dataclass

from horus_rules.lang import ir
from horus_rules.lang.types import Entity


@dataclass(frozen=True)
class Aggregation:
    result: str  # one value from a group's rows
    over_nothing: int | bool | None = None
    columns: tuple[str, ...] = ("value",)  # the element itself, or columns of the node that it is
    prepare: Callable[[str, list[str]], str] = lambda rows, keys: rows

    def select(self, rows: str, keys: list[str]) -> str:
        grouping = f" GROUP BY {', '.join(keys)}" if keys else ""
        columns = ", ".join([*keys, f"{self.result} AS value"])
        return f"SELECT {columns} FROM ({self.prepare(rows, keys)}){grouping}"


def _with_reach(rows: str, keys: list[str]) -> str:
    in_order = f"PARTITION BY {', '.join([*keys, 'lane'])} ORDER BY focus_start"
    earlier = f"{in_order} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
    return f"SELECT *, max(focus_end) OVER ({earlier}) AS reach FROM ({rows})"


def _with_frequency(rows: str, keys: list[str]) -> str:
    return f"SELECT *, count(*) AS frequency FROM ({rows}) GROUP BY ALL"


_AGGREGATIONS = {
    "count": Aggregation("count(*)", 0, columns=("present",)),
    "sum": Aggregation("sum(value)", 0),
    "mean": Aggregation("avg(value)"),
    "median": Aggregation("median(value::DOUBLE)"),
    "min": Aggregation("min(value)"),
    "max": Aggregation("max(value)"),
    "any": Aggregation("bool_or(value)", False),
    "all": Aggregation("bool_and(value)", True),
    # Ties go to the smallest, so that a report is the same on every run.
    "longest": Aggregation("first(value ORDER BY duration DESC, value)", columns=("value", "duration")),
    "commonest": Aggregation("first(value ORDER BY frequency DESC, value)", prepare=_with_frequency),
    "covered": Aggregation(
        "sum(greatest(focus_end - greatest(focus_start, reach), 0))",
        0,
        columns=("lane", "focus_start", "focus_end"),
        prepare=_with_reach,
    ),
}
_COVERED_WITHOUT_OVERLAP = Aggregation(
    "sum(focus_end - focus_start)", 0, columns=("focus_start", "focus_end")
)


def aggregation(aggregate: ir.Aggregate) -> Aggregation:
    match aggregate:
        # Gaps never overlap, so their union needs no sort.
        case ir.Aggregate("covered", ir.Collection((branch,))) if branch.element.type == Entity("gaps"):
            if ir.has_no_repeats(branch):
                return _COVERED_WITHOUT_OVERLAP
    return _AGGREGATIONS[aggregate.function]
