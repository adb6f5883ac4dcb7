"""Which model each step ran, and how it was split, where the config can be trusted for that step."""

import re
from dataclasses import dataclass

import numpy as np

from horus_rules.graph.architecture import WHOLE, Architecture, Layout
from horus_rules.graph.deployment import architecture_of, layout_of
from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Array, groups, missing
from horus_rules.graph.vocabulary import FAMILIES, ops
from horus_rules.ingest.derive.passes.traits import KernelNames

_RANKS_IN_NAME = re.compile(
    r"(?:cross_device_reduce_\dstage|all_reduce_\w+_kernel)<[\w:]+, (?:\(int\))?([1-9]\d?)\D"
)


@dataclass(frozen=True)
class Served:
    model: Architecture
    layout: Layout
    stated: bool  # by the server's flags; else it is not known whether the ranks hold whole experts


def served_models(graph: Graph, names: KernelNames) -> tuple[list[Served], Array]:
    """The models, and each step's place among them."""
    steps = graph["steps"]
    served: list[Served] = []
    of_step = missing(len(steps))
    for server, rows in groups(steps.server):
        model, layers = architecture_of(graph, server), steps.layers[rows]
        if not model or (layers == MISSING).all():
            continue
        stated = layout_of(graph, server)
        if not (layout := stated or _traced_layout(graph, names, server)):
            continue
        expected = (model.attention_layers + model.linear_layers) / layout.pp
        fits = np.abs(layers - expected) <= (2 if layout.pp > 1 else 0)  # pipeline stages may be uneven
        if not fits.any():
            graph.notes.warnings.append(
                f"The model config gives {expected:g} layers a GPU, but the traced steps run {layers.max()}. "
                "It may be another model's, so kernels get no shapes from it."
            )
        of_step[rows[fits]] = len(served)
        served.append(Served(model, layout, stated is not None or layout == WHOLE))
    return served, of_step


def _traced_layout(graph: Graph, names: KernelNames, server: int) -> Layout | None:
    """One GPU if nothing is sent; else the ranks that the all-reduce kernel was compiled for."""
    kernels = graph["kernels"]
    sent = np.flatnonzero((kernels.family == FAMILIES.index("comm")) & (kernels.step != MISSING))
    used = np.unique(names.of_kernel[sent[graph["steps"].server[kernels.step[sent]] == server]])
    if not len(used):
        return WHOLE
    if np.isin(names.op[used], ops("all_to_all", "reduce_scatter", "send_receive")).any():
        return None
    ranks = {int(match[1]) for name in used if (match := _RANKS_IN_NAME.search(names.texts[name]))}
    return Layout(tp=max(ranks), attention_tp=max(ranks)) if len(ranks) == 1 else None
