"""What the input shows of a server's load, for the ledger and the headline alike."""

from typing import Any

import numpy as np

from horus_rules.graph.model import Graph
from horus_rules.graph.rows import rows
from horus_rules.graph.table import MISSING, Array, Table, follow
from horus_rules.graph.vocabulary import Cause, Phase, families
from horus_rules.units import counted

_NOT_THE_SERVER = (Cause.PROFILER, Cause.SETUP, Cause.CUT)
_SPECULATION = ("speculative_algorithm", "speculative_config", "speculative_config.method")


def median(values: Array) -> float | None:
    finite = values[np.isfinite(values)]
    return float(np.median(finite)) if len(finite) else None


def known(value: Any) -> int | None:
    return None if value == MISSING else int(value)


def _named(graph: Graph, table: str, server: int | None, names: tuple[str, ...]) -> list[dict[str, Any]]:
    own = graph[table]
    ids = np.flatnonzero([graph.text(name) in names for name in own.name])
    return rows(graph, table, ids if server is None else ids[own.server[ids] == server])


def figure(graph: Graph, server: int | None, name: str) -> float | None:
    """With no server, the value that all of them agree on."""
    values = {row["value"] for row in _named(graph, "figures", server, (name,))}
    return values.pop() if len(values) == 1 else None


def setting(graph: Graph, server: int | None, *names: str) -> str | None:
    values = {row["effective"] or row["requested"] for row in _named(graph, "flags", server, names)} - {None}
    return values.pop() if len(values) == 1 else None


def speculates(graph: Graph, server: int | None, decode: int | None) -> bool:
    """By its flags, its figures, or the decode step that is given."""
    steps = graph["steps"]
    if decode is not None:
        verifies = 0 < steps.running[decode] < steps.tokens[decode] and not steps.tokens_inferred[decode]
        if verifies or steps.draft_passes[decode] > 0:
            return True
    on = any(setting(graph, server, name) not in (None, "none") for name in _SPECULATION)
    return on or figure(graph, server, "acceptance_length") is not None


def best_benchmark(graph: Graph) -> tuple[dict[str, Any], str]:
    """The fastest, and its name. It is empty if there is none."""
    runs = [run for run in rows(graph, "benchmarks") if run["completed"] != 0]
    if not runs:
        return {}, ""
    best = max(runs, key=lambda run: run["output_rate"] or 0)
    return best, best["file"] + f", the fastest of {counted(len(runs), 'benchmark')}" * (len(runs) > 1)


def steady_samples(graph: Graph) -> Table:
    """Those under load, less the first and last of each busy stretch, which are partly idle."""
    samples = graph["samples"]
    busy = samples.running > 0
    joined = (
        busy
        & follow(busy, samples.previous, False)
        & (follow(samples.end, samples.previous) == samples.start)
    )
    return samples[joined & follow(joined, samples.next, False) & samples.in_focus]


def typical_step(graph: Graph, server: int | None, phase: Phase) -> int | None:
    """The one of median length among those wholly in focus, so that its parts add up to a real step."""
    steps, gaps, kernels = graph["steps"], graph["gaps"], graph["kernels"]
    fit = (
        (steps.phase == phase)
        & (steps.duration > 0)
        & (steps.focus_end - steps.focus_start == steps.duration)
    )
    if server is not None:
        fit &= steps.server == server
    spoilt = np.append(gaps.step[np.isin(gaps.cause, _NOT_THE_SERVER)], kernels.step[kernels.disturbed])
    fit[spoilt[spoilt != MISSING]] = False
    ids = np.flatnonzero(fit & steps.warm if (fit & steps.warm).any() else fit)
    return int(ids[np.argsort(steps.duration[ids], kind="stable")[(len(ids) - 1) // 2]]) if len(ids) else None


def traced_width(graph: Graph) -> int | None:
    """The GPUs that run one model, if the traces are of all of them: one alone, or ranks that all meet."""
    kernels, devices = graph["kernels"], len(graph["devices"])
    sends = np.isin(kernels.family, families("comm"))
    if not sends.any():
        return 1 if devices == 1 and len(kernels) else None
    ranks = np.sort(graph["devices"].rank)
    return devices if devices > 1 and (ranks == np.arange(devices)).all() else None
