"""Finds the same collective on each rank. It costs its shortest rank's time, and the rest is waiting."""

import numpy as np

from horus_rules.graph.intervals import LATEST
from horus_rules.graph.table import MISSING, Array, Table, groups, missing, reduce_by, runs
from horus_rules.graph.vocabulary import FAMILIES
from horus_rules.units import SECOND, US

_TOGETHER = 10 * US
_ONE_MACHINE = 50 * US  # each process converts GPU times to the host's clock by itself
_NO_DRIFT = SECOND  # two clocks keep their offset for about this long


def match_collectives(kernels: Table, several_clocks: bool) -> None:
    """Sets `collective` (the id of its first kernel), `transfer`, `wait` and `late`."""
    comm = np.flatnonzero(kernels.family == FAMILIES.index("comm"))
    for _, rows in groups(kernels.name[comm]):
        ids = comm[rows]
        unmatched = [ids[own] for _, own in runs(kernels.device[ids])]
        # The input may hold several groups, such as two replicas, that never meet.
        while len(unmatched) > 1:
            unmatched.sort(key=len, reverse=True)
            leader, *others = unmatched
            unmatched = [other for other in others if not _join(kernels, leader, other, several_clocks)]

    ids = np.flatnonzero(kernels.collective != MISSING)
    leaders, group = np.unique(kernels.collective[ids], return_inverse=True)
    kernels.transfer[ids] = reduce_by(np.minimum, group, kernels.duration[ids], len(leaders), LATEST)[group]
    kernels.wait[ids] = kernels.duration[ids] - kernels.transfer[ids]
    shortest = kernels.wait[ids] == 0
    kernels.late[reduce_by(np.minimum, group[shortest], ids[shortest], len(leaders), LATEST)] = True
    kernels.disturbed[ids] = reduce_by(np.maximum, group, kernels.disturbed[ids], len(leaders))[group] > 0


def _join(kernels: Table, leader: Array, other: Array, several_clocks: bool) -> bool:
    """Ranks leave a collective together, give or take the offset between their machines' clocks."""
    ours, theirs = (kernels.only("start", "end", "duration")[ids] for ids in (leader, other))
    pairings = [_by_time(ours, theirs)]
    if several_clocks and len(leader) == len(other) >= 3:
        pairings.append(np.arange(len(other)))
    scores = [_agreement(ours, theirs, pairing, several_clocks) for pairing in pairings]
    if max(scores) < 0.6:
        return False
    pairing = pairings[scores.index(max(scores))]
    paired = pairing != MISSING
    kernels.collective[other[paired]] = kernels.collective[leader[pairing[paired]]] = leader[pairing[paired]]
    return True


def _by_time(ours: Table, theirs: Table) -> Array:
    """For each of theirs, the one of ours that ends nearest to it, if that is mutual and they overlap."""
    nearest = _nearest(ours.end, theirs.end)
    mutual = _nearest(theirs.end, ours.end)[nearest] == np.arange(len(theirs))
    overlap = np.minimum(ours.end[nearest], theirs.end) - np.maximum(ours.start[nearest], theirs.start)
    return np.where(mutual & (overlap > -_TOGETHER), nearest, missing(len(theirs)))


def _nearest(times: Array, wanted: Array) -> Array:
    order = np.argsort(times, kind="stable")
    ordered = times[order]
    nearest: Array = order[np.searchsorted(ordered[:-1] + np.diff(ordered) // 2, wanted)]
    return nearest


def _agreement(ours: Table, theirs: Table, pairing: Array, several_clocks: bool) -> float:
    """The share of theirs that end at the usual offset from ours. Another group's offset wanders."""
    paired = pairing != MISSING
    ours, matched = ours[pairing[paired]], theirs[paired]
    offset = matched.end - ours.end
    usual = np.zeros(len(offset))
    for _, rows in runs(ours.end // _NO_DRIFT):
        usual[rows] = np.median(offset[rows])
    if not several_clocks:
        usual = np.clip(usual, -_ONE_MACHINE, _ONE_MACHINE)
    tolerance = np.maximum(np.minimum(ours.duration, matched.duration) // 4, _TOGETHER)
    return float((np.abs(offset - usual) <= tolerance).sum() / len(theirs))
