"""The steps that stand for a phase, where a run is compared or drawn."""

import numpy as np

from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Array
from horus_rules.graph.vocabulary import Phase


def steps_in(graph: Graph, phase: Phase) -> Array:
    """Those wholly in focus, less the cold ones if there are others. Steps on a GPU come before a host's."""
    steps = graph["steps"]
    chosen = (steps.phase == phase) & (steps.focus_end - steps.focus_start == steps.duration) & steps.in_focus
    if (steps.device != MISSING).any():
        chosen &= steps.device != MISSING
    return np.flatnonzero(chosen & steps.warm if (chosen & steps.warm).any() else chosen)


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
