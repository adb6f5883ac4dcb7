"""The report's figures for each server and benchmark, which no rule changes."""

from typing import Any

import numpy as np

from horus_rules.diagnose import measures, report
from horus_rules.graph.figures import FIGURES
from horus_rules.graph.model import Graph
from horus_rules.graph.rows import rows
from horus_rules.graph.schema import NODES
from horus_rules.graph.table import MISSING

_TOP_TOTALS = 5


def run(graph: Graph) -> measures.Run:
    """What the servers agree on. Their caches are added up only if each is known."""
    described = rows(graph, "servers")

    def agreed(name: str) -> Any:
        values = {server[name] for server in described} - {None}
        return values.pop() if len(values) == 1 else None

    caches = [server["kv_tokens"] for server in described if server["engine"]]
    gpus = int(graph["run"].gpus[0])
    return measures.Run.model_validate(
        {
            "engine": graph.notes.engine,
            "version": agreed("version") if agreed("engine") else None,
            "model": agreed("model"),
            "kv_tokens": sum(caches) if caches and None not in caches else None,
            "gpus": None if gpus == MISSING else gpus,
            "synthetic": graph.notes.synthetic,
        }
    )


def servers(graph: Graph) -> list[measures.Server]:
    return [
        measures.Server(
            **{
                name: server[name]
                for name in ("name", "engine", "version", "model", "role", "gpus", "kv_tokens")
            },
            window_ns=server["window"],
            memory_bytes=_memory(graph, number),
            links=sorted({link["kind"] for link in rows(graph, "links", graph["links"].server == number)}),
        )
        for number, server in enumerate(rows(graph, "servers"))
    ]


def _memory(graph: Graph, server: int) -> dict[str, int]:
    """On one GPU: where ranks differ, the first."""
    uses = rows(graph, "memory", graph["memory"].server == server)
    first = min((use["rank"] for use in uses if use["rank"] is not None), default=None)
    memory = {use["owner"]: use["bytes"] for use in uses if use["rank"] in (None, first)}
    return dict(sorted(memory.items(), key=lambda item: -item[1]))


def benchmarks(graph: Graph) -> list[measures.Benchmark]:
    times = {f.name for f in NODES["benchmarks"].fields if f.unit == "duration"}
    return [
        measures.Benchmark.model_validate(
            {name + "_ns" * (name in times): value for name, value in row.items()}
        )
        for row in rows(graph, "benchmarks")
    ]


def figures(graph: Graph) -> list[measures.Figure]:
    names = [server["name"] for server in rows(graph, "servers")]
    return [
        measures.Figure(
            **row | {"value": round(row["value"]) if row["unit"] in ("count", "ns") else row["value"]},
            server=names[server],
        )
        for row, server in zip(rows(graph, "figures"), graph["figures"].server, strict=True)
    ]


def figure_metrics(stated: list[measures.Figure]) -> dict[str, report.Metric]:
    """The figures that have one value in the whole input."""
    names = [figure.name for figure in stated]
    return {
        f.name: report.Metric(
            value=f.value, unit=f.unit, definition=FIGURES[f.name].definition, basis="measured"
        )
        for f in stated
        if f.label is None and names.count(f.name) == 1 and f.name in FIGURES
    }


def summaries(graph: Graph) -> list[measures.Total]:
    totals = graph["totals"]
    largest = np.argsort(-totals.time, kind="stable")
    return [
        measures.Total(
            kind=row["kind"],
            name=row["name"],
            count=row["count"],
            time_ns=row["time"],
            share=row["time"] / whole,
        )
        for kind in np.unique(totals.kind)
        if (whole := int(totals.time[totals.kind == kind].sum()))
        for row in rows(graph, "totals", largest[totals.kind[largest] == kind][:_TOP_TOTALS])
    ]


def rewrites(graph: Graph) -> list[measures.Rewrite]:
    seen = rows(graph, "sites", graph["sites"].seen)
    return [
        measures.Rewrite(flag=site["name"], **{k: site[k] for k in ("file", "line", "guard", "log")})
        for site in seen
    ]
