"""Weighs the steps of a phase so that two runs compare, and sums their time by bucket and by kernel."""

from dataclasses import dataclass

import numpy as np

from horus_rules.diagnose.diff.noise import BLOCKS, Mean, blocks_of, means
from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Array, Table, follow, groups
from horus_rules.graph.vocabulary import FAMILIES, Cause, words

BUCKETS = (*FAMILIES, "replay", "copy", *(f"idle.{cause}" for cause in words(Cause)))
_NO_LOSS = (Cause.NO_REQUESTS, Cause.CUT, Cause.PROFILER, Cause.SETUP)
_SIZE_CLASS = 1.1  # steps within a tenth of each other's tokens and requests are alike


@dataclass(frozen=True)
class Sample:
    """Weighted units of time: steps, or whole windows. Ranks share blocks, since they run in step."""

    graph: Graph
    edge: str  # the column that gives an event's unit
    weight: Array  # for each unit; 0 if it is left out
    block: Array
    device: Array

    @classmethod
    def of_steps(cls, graph: Graph, ids: Array, weights: Array) -> "Sample":
        steps = graph["steps"]
        weight, block = np.zeros(len(steps)), np.zeros(len(steps), np.int64)
        weight[ids] = weights
        kept = np.flatnonzero(weight)
        for _, rows in groups(_owner(steps)[kept]):
            block[kept[rows]] = blocks_of(len(rows))
        return cls(graph, "step", weight, block, steps.device)

    @classmethod
    def of_window(cls, graph: Graph) -> "Sample":
        count = len(graph["devices"])
        return cls(graph, "device", np.ones(count), np.zeros(count, np.int64), np.arange(count))

    @property
    def on_gpu(self) -> bool:
        return bool((self.device[self.weight > 0] != MISSING).all())

    @property
    def steps(self) -> int:
        """On a rank."""
        if self.edge != "step":
            return 0
        owners = _owner(self.graph["steps"])[self.weight > 0]
        return round(len(owners) / max(len(np.unique(owners)), 1))

    def ledger(self) -> Array:
        """For each unit, its time in each of `BUCKETS`. Idle time that is no loss is left out."""
        kernels, replays, copies, gaps = (self.graph[t] for t in ("kernels", "replays", "copies", "gaps"))
        lost = (gaps.focus_end - gaps.focus_start) * ~np.isin(gaps.cause, _NO_LOSS)
        parts: list[tuple[Table, Array | int, Array]] = [
            (kernels, kernels.family, kernels.exposed),
            (replays, BUCKETS.index("replay"), replays.exposed),
            (copies, BUCKETS.index("copy"), copies.exposed),
            (gaps, gaps.cause.astype(np.int64) + BUCKETS.index("copy") + 1, lost),
        ]
        ledger = np.zeros((len(self.weight) + 1, len(BUCKETS)))  # the last row takes what has no unit
        for events, bucket, time in parts:
            np.add.at(ledger.ravel(), events.columns[self.edge] * len(BUCKETS) + bucket, time.astype(float))
        return ledger[:-1]

    def means(self, columns: Array, device: int | None = None) -> list[Mean]:
        """Of each column, which has a row for each unit."""
        weight = self.weight if device is None else self.weight * (self.device == device)
        totals = np.zeros((BLOCKS, columns.shape[1]))
        np.add.at(totals, self.block, columns * weight[:, None])
        return means(totals, np.bincount(self.block, weight, BLOCKS))

    def kernels(self) -> dict[str, tuple[Mean, float]]:
        """Each kernel's time and runs in a unit."""
        kernels = self.graph["kernels"]
        weight = follow(self.weight, kernels.columns[self.edge], 0) * kernels.in_focus
        kernels, weight = kernels.only(self.edge, "name", "exposed")[weight > 0], weight[weight > 0]
        names, name_of = np.unique(kernels.name, return_inverse=True)
        cell = self.block[kernels.columns[self.edge]] * len(names) + name_of
        totals = np.bincount(cell, kernels.exposed * weight, BLOCKS * len(names)).reshape(BLOCKS, len(names))
        times = means(totals, np.bincount(self.block, self.weight, BLOCKS))
        runs = np.bincount(name_of, weight) / self.weight.sum()
        return {self.graph.texts[n]: (t, r) for n, t, r in zip(names, times, runs.tolist(), strict=True)}


def matching_weights(a: Table, b: Table) -> tuple[Array, Array] | None:
    """Weights that give both runs the same mix of step sizes, or None if they have no size in common."""
    sizes = np.column_stack([np.append(a.columns[n], b.columns[n]) for n in stated_sizes(a, b)])
    classes = np.round(np.log(np.maximum(sizes, 0.5)) / np.log(_SIZE_CLASS))
    distinct, class_of = np.unique(classes, axis=0, return_inverse=True)
    of_a, of_b = np.split(class_of.ravel(), [len(a)])
    in_a, in_b = (np.bincount(each, minlength=len(distinct)) / len(each) for each in (of_a, of_b))
    shared = np.minimum(in_a, in_b)
    return (shared[of_a] / in_a[of_a], shared[of_b] / in_b[of_b]) if shared.any() else None


def stated_sizes(*sides: Table) -> list[str]:
    return [n for n in ("tokens", "running") if all((s.columns[n] != MISSING).mean() > 0.5 for s in sides)]


def _owner(steps: Table) -> Array:
    return np.where(steps.device == MISSING, -2 - steps.host, steps.device)
