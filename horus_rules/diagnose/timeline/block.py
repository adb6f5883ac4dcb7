"""Folds a step's decoder blocks into one that stands for them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from horus_rules.diagnose.steps import median_steps
from horus_rules.diagnose.timeline.chart import Chart, Lane, Stretch, around
from horus_rules.diagnose.timeline.compare import on_side
from horus_rules.diagnose.timeline.lanes import ledger
from horus_rules.diagnose.timeline.track import pieces_of
from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Array, groups
from horus_rules.graph.vocabulary import FAMILIES, Role, Stage, words
from horus_rules.units import counted, format_duration, format_share

_NO_BLOCK = (
    "No decoder block was found. That takes whole steps of a model, with the kernels inside their graphs: "
    "give `nsys` the option `--cuda-graph-trace=node`, or use `horus-rules capture`."
)


def block_charts(graph: Graph, baseline: Graph | None) -> list[Chart]:
    """One for each phase, with the baseline's block of that phase beside it."""
    earlier, charts = median_steps(baseline) if baseline else {}, []
    for phase, step in median_steps(graph).items():
        if block := Block.of(graph, step):
            old = Block.of(baseline, earlier[phase]) if baseline and phase in earlier else None
            charts.append(_chart(f"{phase.name.capitalize()} block", block, old))
            charts[-1].note += "; none in the baseline" * bool(baseline and not old)
    if charts or not len(graph["devices"]):
        return charts
    return [Chart("Block", [], [], (0, 1), (0, 1), (0, 1), _NO_BLOCK)]


def _chart(name: str, block: "Block", old: "Block | None") -> Chart:
    lanes, stretch, note = [*block.lanes()], block.stretch, block.summary.capitalize()
    if old:
        shift = stretch[0] - old.stretch[0]
        before, after = on_side(old.lanes(), "before", shift), on_side(lanes, "after")
        lanes = [before[0], after[0], *before[1:], *after[1:]]
        stretch = around(stretch, (stretch[0], old.stretch[1] + shift))
        note = f"{old.length} before, {block.length} after"
    return Chart(name, lanes, [], stretch, stretch, stretch, note, zero=stretch[0], figures="time  of step")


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
    def summary(self) -> str:
        layer, step = self.graph["kernels"].layer[self.kernels[0]], self.graph["steps"].index[self.step]
        return f"layer {layer} of step {step}, for {len(self.alike)} of {counted(self.layers, 'layer')}"

    def lanes(self) -> Iterator[Lane]:
        """The block, then each kernel, with what it and its like in the other layers take of the step."""
        graph, kernels, step = self.graph, self.graph["kernels"], self.graph["steps"][self.step :]
        cut = partial(ledger, graph, int(step.device[0]), within=self.stretch)
        name, figure = f"block x{len(self.alike)}", f"{self.length}{'':6}"
        yield Lane(name, graph, cut, self.summary, is_rank=True, figure=figure)
        for row, alike in zip(self.kernels.tolist(), self.alike.T, strict=True):
            role, share = (
                kernels.role[row],
                format_share(kernels.exposed[alike].sum() / max(step.duration[0], 1)),
            )
            yield Lane(
                FAMILIES[kernels.family[row]] if role == MISSING else words(Role)[role],
                graph,
                partial(pieces_of, graph, "kernels", np.array([row])),
                f"{share} of the step's ledger, over {counted(len(alike), 'layer')}",
                figure=f"{format_duration(kernels.duration[row])}{share:>6}",
                is_single=True,
            )
