"""The ratio over some workloads, each of equal weight, and its interval from one look at the runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from horus_rules.lab.compare.matching import Group, lengths
from horus_rules.lab.compare.report import Method
from horus_rules.lab.intervals import (
    LEAST_NOISE,
    Effect,
    Interval,
    Outcome,
    mean,
    paired,
    summed,
    variance,
    within,
)

_TO_DIFFER, _TO_EQUAL = 0.95, 0.90  # the second makes two one-sided tests at 5%
_MOST_RUNS = 100


@dataclass(frozen=True)
class Ratio:
    effect: Effect
    method: Method
    slack: float  # the logarithm of how far the two sides' work differs

    def interval(self, confidence: float) -> Interval:
        """Other lengths could move throughput by about as much as they differ, so they widen it."""
        low, high = self.effect.interval(confidence)
        return low / math.exp(self.slack), high * math.exp(self.slack)

    def judge(self, margin: float) -> tuple[Outcome, float]:
        """The outcome, and the confidence of the interval that shows it."""
        if self.method != "single" and within(self.interval(_TO_EQUAL), margin):
            return "equivalent", _TO_EQUAL
        low, high = self.interval(_TO_DIFFER)
        return "better" if low > 1 else "worse" if high < 1 else "undecided", _TO_DIFFER


def ratio_of(groups: Sequence[Group], scale: float) -> Ratio:
    """The method follows from the numbers of runs alone: whichever has more degrees of freedom."""
    pairs = [[[math.log(run.rate) for run in side] for side in group.sides] for group in groups]
    differences = [mean(candidate) - mean(control) + math.log(scale) for control, candidate in pairs]
    cells = [cell for pair in pairs for cell in pair]
    centre, slack = mean(differences), mean([unequal_work(group) for group in groups])
    if sum(len(cell) - 1 for cell in cells) >= max(len(groups) - 1, 1):
        return Ratio(_from_repeats(centre, cells), "repeats", slack)
    if len(groups) > 1:
        return Ratio(paired(differences), "workloads", slack)
    # x ± 12.7|x| holds the mean of one normal observation over 95% of the time, whatever its deviation.
    return Ratio(Effect(centre, max(abs(centre), 0.01), 1), "single", slack)


def _from_repeats(centre: float, cells: Sequence[Sequence[float]]) -> Effect:
    """Welch's interval, over any number of workloads. A run with no repeat borrows the others' variance."""
    repeated = [cell for cell in cells if len(cell) > 1]
    borrowed = (len(cells) - len(repeated)) / sum(len(cell) - 1 for cell in repeated)
    workloads = len(cells) // 2
    parts = []
    for cell in repeated:
        weight = (1 / len(cell) + borrowed * (len(cell) - 1)) / workloads**2
        parts.append((weight * variance(cell, LEAST_NOISE**2), len(cell) - 1))
    return summed(centre, parts)


def unequal_work(group: Group) -> float:
    both = zip(lengths(group.control), lengths(group.candidate), strict=True)
    return max((abs(math.log(b / a)) for a, b in both if a and b), default=0)


def more_runs(ratio: Ratio, groups: Sequence[Group], margin: float) -> int | None:
    """How many more of each workload on each side would give an outcome, if the ratio and noise held."""
    counts = [len(side) for group in groups for side in group.sides]
    for more in range(1, _MOST_RUNS + 1) if ratio.method == "repeats" else ():
        shrunk = math.sqrt(sum(1 / (count + more) for count in counts) / sum(1 / count for count in counts))
        effect = Effect(ratio.effect.mean, ratio.effect.error * shrunk, ratio.effect.freedom + more)
        if replace(ratio, effect=effect).judge(margin)[0] != "undecided":
            return more
    return None
