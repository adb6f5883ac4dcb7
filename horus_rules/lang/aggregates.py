"""The SQL of each aggregate function. Rows have the column `value`, or those that the function asked for."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Aggregation:
    result: str  # one value from a group's rows
    over_nothing: int | bool | None = None
    prepare: Callable[[str, list[str]], str] = lambda rows, keys: rows

    def select(self, rows: str, keys: list[str], option: float | None) -> str:
        grouping = f" GROUP BY {', '.join(keys)}" if keys else ""
        columns = ", ".join([*keys, f"{self.result.format(option)} AS value"])
        return f"SELECT {columns} FROM ({self.prepare(rows, keys)}){grouping}"


def _with_reach(rows: str, keys: list[str]) -> str:
    in_order = f"PARTITION BY {', '.join([*keys, 'lane'])} ORDER BY focus_start"
    earlier = f"{in_order} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
    return f"SELECT *, max(focus_end) OVER ({earlier}) AS reach FROM ({rows})"


def _with_frequency(rows: str, keys: list[str]) -> str:
    return f"SELECT *, count(*) AS frequency FROM ({rows}) GROUP BY ALL"


AGGREGATIONS = {
    "count": Aggregation("count(*)", 0),
    "sum": Aggregation("sum(value)", 0),
    "mean": Aggregation("avg(value::DOUBLE)"),
    "median": Aggregation("median(value::DOUBLE)"),
    "percentile": Aggregation("quantile_cont(value::DOUBLE, {!r}::DOUBLE)"),
    "stdev": Aggregation("stddev_samp(value::DOUBLE)"),
    "min": Aggregation("min(value)"),
    "max": Aggregation("max(value)"),
    "any": Aggregation("bool_or(value)", False),
    "all": Aggregation("bool_and(value)", True),
    "only": Aggregation("any_value(value)"),
    # Ties go to the smallest, so that a report is the same on every run.
    "commonest": Aggregation("first(value ORDER BY frequency DESC, value)", prepare=_with_frequency),
    "covered": Aggregation("sum(greatest(focus_end - greatest(focus_start, reach), 0))", 0, _with_reach),
    "covered_apart": Aggregation("sum(focus_end - focus_start)", 0),
}
