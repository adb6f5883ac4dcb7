"""Finds the kernels that another stream's work keeps off their step's critical path.

A trace does not record which kernel waited for which, so a kernel is taken to wait for everything that ended
before it began. That can only make slack smaller than it is.
"""

from collections import defaultdict

import numpy as np

from horus_rules.graph.intervals import Coverage, reach_before
from horus_rules.graph.table import MISSING, Array, Table, groups, runs
from horus_rules.units import US

_NEAR_ENOUGH = 1 * US  # of two kernels that end this close together, either may have been waited for
_MOST_SOLVED = 50_000  # kernels; the steps that are left over count as critical throughout
_END = -1


def mark_critical_paths(kernels: Table, steps: Table) -> None:
    """Solves the shortest, the median and the longest step of each kind, and keeps their least slack."""
    kernels.slack = np.zeros(len(kernels), np.int64)
    budget = _MOST_SOLVED
    for alike in sorted(_concurrent_steps(kernels, len(steps)), key=lambda ids: -ids.size):
        by_length = np.argsort(steps.duration[kernels.step[alike[:, 0]]])
        examples = alike[np.unique(by_length[[0, len(alike) // 2, -1]])]
        if examples.size <= budget:
            budget -= examples.size
            timing = kernels.only("start", "end", "stream")
            kernels.slack[alike] = np.min([_slack(timing[ids]) for ids in examples], axis=0)
    kernels.critical = kernels.slack == 0


def _concurrent_steps(kernels: Table, step_count: int) -> list[Array]:
    """The steps in which streams overlap. Those with the same kernels on each stream are rows of a matrix."""
    concurrent = np.zeros(step_count + 1, bool)
    for _, rows in runs(kernels.device):
        own = kernels.only("start", "end", "stream", "step")[rows]
        if own.stream.min() == own.stream.max():
            continue
        overlaps = (own.stream[1:] != own.stream[:-1]) & (own.start < reach_before(own.end))[1:]
        concurrent[own.step[1:][overlaps & (own.step[1:] == own.step[:-1])]] = True
    concurrent[MISSING] = False

    ids = np.flatnonzero(concurrent[kernels.step])
    kinds: defaultdict[tuple[int, bytes, bytes], list[Array]] = defaultdict(list)
    for _, members in groups(kernels.step[ids]):
        in_step = ids[members][np.argsort(kernels.stream[ids[members]], kind="stable")]
        breaks = np.flatnonzero(np.diff(kernels.stream[in_step]))
        kinds[kernels.device[in_step[0]], kernels.name[in_step].tobytes(), breaks.tobytes()].append(in_step)
    return [np.array(alike) for alike in kinds.values()]


def _slack(step: Table) -> Array:
    """Only a stretch of unbroken work on several streams holds any."""
    stretch = np.searchsorted(Coverage.of(step.start, step.end).start, step.start, side="right")
    one_stream = np.zeros(stretch.max() + 1, np.int64)
    one_stream[stretch] = step.stream
    shared = np.isin(stretch, stretch[step.stream != one_stream[stretch]])
    slack = np.zeros(len(step), np.int64)
    if shared.any():
        slack[shared] = _distances_to_end(step[shared])
    return slack


def _distances_to_end(step: Table) -> Array:
    """An edge weighs the time for which its first kernel was done and the second still waited for another.

    A kernel's slack is then its shortest distance to the step's end. Rows come by stream, then by start.
    """
    import networkx as nx

    earlier, later = _dependencies(step)
    ready = np.full(len(step) + 1, step.end.min())
    np.maximum.at(ready, later, step.end[earlier])
    spare = np.maximum(ready[later] - step.end[earlier] - _NEAR_ENOUGH, 0)
    backwards: nx.DiGraph[int] = nx.DiGraph()
    backwards.add_weighted_edges_from(zip(later.tolist(), earlier.tolist(), spare.tolist(), strict=True))
    distance = nx.single_source_dijkstra_path_length(backwards, _END)
    return np.array([distance[kernel] for kernel in range(len(step))])


def _dependencies(step: Table) -> tuple[Array, Array]:
    rows = np.arange(len(step))
    earlier, later = [rows], [np.where(np.append(step.stream[1:] == step.stream[:-1], False), rows + 1, _END)]
    for stream, own in runs(step.stream):
        waiter = own.start + np.searchsorted(step.start[own], step.end)
        # Of the kernels on one stream that have the same waiter, the last stands for all.
        last = (later[0] == _END) | (waiter != np.roll(waiter, -1))
        linked = last & (waiter < own.stop) & (step.stream != stream)
        earlier.append(rows[linked])
        later.append(waiter[linked])
    return np.concatenate(earlier), np.concatenate(later)
