"""Folds a step's decoder blocks into one that stands for them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from horus_rules.diagnose.diff.steps import steps_in
from horus_rules.diagnose.timeline.chart import Lane, Stretch, around
from horus_rules.diagnose.timeline.track import pieces_of
from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Array, groups
from horus_rules.graph.vocabulary import FAMILIES, Phase, Role, Stage, words
from horus_rules.units import counted, format_duration, format_share


def median_steps(graph: Graph) -> dict[Phase, int]:
    """For each phase its median step on the first rank or host, the phase that takes most time first."""
    steps, devices = graph["steps"], graph["devices"]
    if not len(steps):
        return {}
    first = steps.device == devices.rank.argmin() if len(devices) else steps.host == steps.host[0]
    own = {phase: ids[first[ids]] for phase in Phase if first[ids := steps_in(graph, phase)].any()}
    order = sorted(own, key=lambda p: (steps.warm[own[p]].any(), steps.duration[own[p]].sum()), reverse=True)
    return {
        p: int(own[p][np.argsort(steps.duration[own[p]], kind="stable")[len(own[p]) // 2]]) for p in order
    }


@dataclass(frozen=True)
class Block:
    """The median of a step's layers that run the commonest sequence of kernels."""

    graph: Graph
    step: int
    kernels: Array
    alike: Array  # a row of kernels for each of those layers
    layers: int

    @classmethod
    def of(cls, graph: Graph, step: int) -> "Block | None":
        kernels = graph["kernels"]
        own = np.flatnonzero(kernels.step == step)
        own = own[(kernels.stage[own] == Stage.TARGET) & (kernels.layer[own] != MISSING)]
        by_names = defaultdict(list)
        for _, rows in groups(kernels.layer[own]):
            # Streams race, so the same layer may start its kernels in another order.
            ids = own[rows][np.argsort(kernels.stream[own[rows]], kind="stable")]
            by_names[kernels.name[ids].tobytes()].append(ids)
        if not by_names:
            return None
        alike = np.array(max(by_names.values(), key=len))
        lengths = kernels.end[alike].max(axis=1) - kernels.start[alike].min(axis=1)
        chosen = alike[np.argsort(lengths, kind="stable")[len(alike) // 2]]
        order = np.argsort(kernels.start[chosen], kind="stable")
        return cls(graph, step, chosen[order], alike[:, order], sum(map(len, by_names.values())))

    @property
    def stretch(self) -> Stretch:
        kernels = self.graph["kernels"]
        return around((kernels.start[self.kernels].min(), kernels.end[self.kernels].max()))

    @property
    def length(self) -> str:
        return format_duration(self.stretch[1] - self.stretch[0])

    @property
    def device(self) -> int:
        return int(self.graph["steps"].device[self.step])

    @property
    def summary(self) -> str:
        steps = self.graph["steps"]
        return (
            f"layer {self.graph['kernels'].layer[self.kernels[0]]} of {words(Phase)[steps.phase[self.step]]} "
            f"step {steps.index[self.step]}, {self.length}, "
            f"stands for {len(self.alike)} of {counted(self.layers, 'layer')}"
        )

    def lanes(self) -> Iterator[Lane]:
        """One for each kernel, with what it and its like in the other layers take of the step."""
        kernels, step = self.graph["kernels"], self.graph["steps"].duration[self.step]
        for row, alike in zip(self.kernels.tolist(), self.alike.T, strict=True):
            role, share = kernels.role[row], format_share(kernels.exposed[alike].sum() / max(step, 1))
            yield Lane(
                FAMILIES[kernels.family[row]] if role == MISSING else words(Role)[role],
                self.graph,
                partial(pieces_of, self.graph, "kernels", np.array([row])),
                f"with its like in {counted(len(alike), 'layer')}, {share} of the step",
                note=f"{format_duration(kernels.duration[row])}, {share}",
            )
