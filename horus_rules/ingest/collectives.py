"""Finds the same collective on each rank. It costs its shortest rank's time, and the rest is waiting."""

import numpy as np

from horus_rules.graph.intervals import LATEST
from horus_rules.graph.table import MISSING, Array, Table, groups, missing, reduce_by, runs
from horus_rules.graph.vocabulary import FAMILIES
from horus_rules.units import SECOND, US

_TOGETHER = 10 * US
ONE_MACHINE = 50 * US  # each process converts GPU times to the host's clock by itself
_NO_DRIFT = SECOND  # two clocks keep their pace for about this long
_FASTEST_DRIFT = 200e-6  # two quartz clocks, each off by 100 parts in a million
_MOST = 0.6  # of a rank's collectives, which must end with another's for the two to be peers
_FEWEST_FOR_A_RHYTHM = 16
_CLEARLY = 2
_ROUNDING = 1e-3  # misfits below this are equal


def match_collectives(kernels: Table, several_clocks: bool) -> None:
    """Sets `collective` (the id of its first kernel), `transfer`, `wait` and `late`."""
    comm = np.flatnonzero(kernels.family == FAMILIES.index("comm"))
    kernels.collective[comm] = kernels.transfer[comm] = kernels.wait[comm] = MISSING
    kernels.late[comm] = False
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
    if several_clocks and (rhythm := _by_rhythm(ours, theirs)) is not None:
        # Clocks that are off by whole steps make the wrong pairs look right, and more of them.
        is_sound = _agreement(ours, theirs, rhythm, several_clocks) >= _MOST
        pairings = [each for each in pairings if not is_sound or (each == rhythm).mean() > 0.5] + [rhythm]
    scores = [_agreement(ours, theirs, pairing, several_clocks) for pairing in pairings]
    if max(scores) < _MOST:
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


def _by_rhythm(ours: Table, theirs: Table) -> Array | None:
    """In order, from the place that the times between ends point to, since profilers start apart."""
    if len(theirs) < _FEWEST_FOR_A_RHYTHM or (lag := _lag(np.diff(ours.end), np.diff(theirs.end))) is None:
        return None
    places = np.arange(len(theirs)) + lag
    return np.where((places >= 0) & (places < len(ours)), places, MISSING)


def _lag(ours: Array, theirs: Array) -> int | None:
    """The place in ours at which theirs differs least from it, if no other place comes near."""
    size = 1 << (len(ours) + len(theirs)).bit_length()
    lags = np.arange(-int(len(theirs) * (1 - _MOST)), len(ours) - int(len(theirs) * _MOST) + 1)

    def overlaid(one: Array, other: Array) -> Array:
        return np.fft.irfft(np.fft.rfft(one, size) * np.fft.rfft(other, size).conj(), size)[lags]

    # Roots, so that neither one long pause nor the noise in the shortest times decides alone.
    ours, theirs = np.sqrt(np.abs(ours)), np.sqrt(np.abs(theirs))
    in_ours, in_theirs = np.ones(len(ours)), np.ones(len(theirs))
    squares = overlaid(ours**2, in_theirs) + overlaid(in_ours, theirs**2) - 2 * overlaid(ours, theirs)
    misfit = np.maximum(squares / overlaid(in_ours, in_theirs), _ROUNDING)
    best, second = np.argpartition(misfit, 1)[:2]
    return int(lags[best]) if misfit[best] * _CLEARLY < misfit[second] else None


def _agreement(ours: Table, theirs: Table, pairing: Array, several_clocks: bool) -> float:
    """The share of theirs that end at the usual offset from ours. Another group's offset wanders."""
    paired = pairing != MISSING
    if paired.mean() < _MOST:
        return 0
    ours, matched = ours[pairing[paired]], theirs[paired]
    offset, time = matched.end - ours.end, ours.end - ours.end[0]
    leeway = ONE_MACHINE
    if several_clocks:
        offset = _beside_a_steady_clock(offset - offset[0], time)
        leeway += int(_FASTEST_DRIFT * time.max())
    usual = np.zeros(len(offset))
    for _, rows in runs(time // _NO_DRIFT):
        usual[rows] = np.clip(np.median(offset[rows]), -leeway, leeway)
    tolerance = np.maximum(np.minimum(ours.duration, matched.duration) // 4, _TOGETHER)
    return float((np.abs(offset - usual) <= tolerance).sum() / len(theirs))


def _beside_a_steady_clock(offset: Array, time: Array) -> Array:
    """What is left of the offsets after a straight line, fitted by medians."""
    half = (len(time) + 1) // 2
    rates = (offset[half:] - offset[:-half]) / np.maximum(time[half:] - time[:-half], 1)
    rate = np.clip(np.median(rates), -_FASTEST_DRIFT, _FASTEST_DRIFT) if len(rates) else 0
    left: Array = offset - float(rate) * time
    left -= np.median(left)
    return left
