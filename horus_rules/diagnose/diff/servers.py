"""What moved between two runs' flags, logs, metrics and results."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from horus_rules.diagnose import server_totals
from horus_rules.diagnose.diff.noise import margin, mean_of, move
from horus_rules.diagnose.diff.report import FlagChange, Move
from horus_rules.graph.model import Graph
from horus_rules.graph.rows import rows
from horus_rules.graph.table import MISSING, Table

# Each column's unit, and the least change that is of any account.
_LOAD = {
    "generation_rate": ("tokens/s", 1.0),
    "prompt_rate": ("tokens/s", 1.0),
    "running": ("number", 0.5),
    "waiting": ("number", 0.5),
    "kv_usage": ("share", 0.01),
    "prefix_hit_rate": ("share", 0.01),
    "acceptance_length": ("number", 0.0),
}
_RESULTS = {"output_rate": "tokens/s", "failed": "number"} | {
    f"{statistic}_{latency}": "ns" for latency in ("ttft", "tpot", "itl") for statistic in ("median", "p99")
}
_KINDS: tuple[Literal["requested", "effective"], ...] = ("requested", "effective")


def compare_flags(a: Graph, b: Graph) -> list[FlagChange] | None:
    """What was asked for differently, then what else came out so. None if they cannot be compared."""
    changes: dict[str, FlagChange] = {}
    comparable = False
    for kind in _KINDS:
        of_a, of_b = _flags(a, kind), _flags(b, kind)
        if not (of_a and of_b):
            continue
        comparable = True
        # A flag that is not requested was left alone, but one with no effective value is merely unstated.
        for name in sorted(of_a.keys() | of_b.keys() if kind == "requested" else of_a.keys() & of_b.keys()):
            if of_a.get(name) != of_b.get(name):
                changes.setdefault(name, FlagChange(name=name, kind=kind, a=of_a.get(name), b=of_b.get(name)))
    return list(changes.values()) if comparable else None


def _flags(graph: Graph, kind: str) -> dict[str, str]:
    values: dict[str, set[str]] = {}
    for flag in rows(graph, "flags"):
        if flag[kind] is not None:
            values.setdefault(flag["name"], set()).add(flag[kind])
    return {name: " | ".join(sorted(distinct)) for name, distinct in values.items()}


def compare_load(a: Graph, b: Graph) -> Iterator[Move]:
    """Means over time, for one scheduler."""
    samples = [graph["samples"][graph["samples"].in_focus] for graph in (a, b)]
    samples = [each.sorted_by(each.start) for each in samples]
    for name, (unit, least) in _LOAD.items():
        known = [each[each.columns[name] >= 0] for each in samples]
        if all(map(len, known)):
            x, y = (mean_of(s.columns[name], np.maximum(s.focus_end - s.focus_start, 1.0)) for s in known)
            yield move(name, unit, x.value, y.value, margin(x, y), least)


def compare_benchmarks(a: Table, b: Table, warnings: list[str]) -> Iterator[Move]:
    """A run's results at one concurrency are its repeats."""
    if not (len(a) and len(b)):
        return
    levels = [set(each.concurrency.tolist()) for each in (a, b)]
    if len(levels[0]) == len(levels[1]) == 1:
        yield from _repeats(a, b, "")
        return
    if unmatched := levels[0] ^ levels[1]:
        listed = ", ".join("unstated" if level == MISSING else str(level) for level in sorted(unmatched))
        warnings.append(f"Results at a concurrency that only one run has are not compared: {listed}.")
    for level in sorted(levels[0] & levels[1]):
        suffix = "" if level == MISSING else f" at concurrency {level}"
        yield from _repeats(a[a.concurrency == level], b[b.concurrency == level], suffix)


def _repeats(a: Table, b: Table, suffix: str) -> Iterator[Move]:
    a, b = a.sorted_by(a.input_tokens), b.sorted_by(b.input_tokens)
    # Repeats with prompts of their own differ for that reason, so each is set against its twin.
    paired = np.array_equal(a.input_tokens, b.input_tokens) and len(np.unique(a.input_tokens)) == len(a)
    for name, unit in _RESULTS.items():
        x, y = a.columns[name], b.columns[name]
        if (x >= 0).all() and (y >= 0).all():
            chance = margin(mean_of(y - x)) if paired else margin(mean_of(x), mean_of(y))
            yield move(name + suffix, unit, x.mean(), y.mean(), chance)


def compare_figures(a: Graph, b: Graph) -> Iterator[Move]:
    """Those that each run states once."""
    of_a, of_b = _figures(a), _figures(b)
    return (
        move(name, unit, x, of_b[name, unit], None)
        for (name, unit), x in of_a.items()
        if (name, unit) in of_b
    )


def _figures(graph: Graph) -> dict[tuple[str, str], float]:
    values: dict[tuple[str, str], list[float]] = {}
    for figure in server_totals.figures(graph):
        name = figure.name + (f" ({figure.label})" if figure.label else "")
        values.setdefault((name, figure.unit), []).append(figure.value)
    return {key: stated[0] for key, stated in values.items() if len(stated) == 1}


def compare_totals(a: Graph, b: Graph) -> list[Move]:
    """Summaries of `nsys stats` have no steps, so this is the time of one run of each kernel or call."""
    of_a, of_b = (
        {(row["kind"], row["name"]): row for row in rows(graph, "totals") if row["count"] > 0}
        for graph in (a, b)
    )
    kinds = {kind for kind, _ in of_a} & {kind for kind, _ in of_b}
    weighed = []
    for key in sorted(key for key in of_a.keys() | of_b.keys() if key[0] in kinds):
        both = of_a.get(key), of_b.get(key)
        x, y = (row["time"] / row["count"] if row else 0.0 for row in both)
        change = move(key[1], "ns", x, y, None)
        if not all(both):
            change = change.model_copy(update={"outcome": "vanished" if both[0] else "appeared"})
        weighed.append((abs(y - x) * max(row["count"] for row in both if row), change))
    return [change for _, change in sorted(weighed, key=lambda pair: -pair[0])]
