"""Tells a change from noise."""

import math
from dataclasses import dataclass

import numpy as np

from horus_rules.diagnose.diff.report import Move, Outcome
from horus_rules.graph.table import Array

BLOCKS = 20  # neighbours are alike, so a long series counts as this many observations
FEWEST = 3
DRIFT = 0.03  # two starts of one server differ by about this much, which nothing inside a run can show

# Student's t for a two-sided 99% interval, by degrees of freedom.
_T = {2: 9.925, 3: 5.841, 4: 4.604, 5: 4.032, 7: 3.499, 10: 3.169, 15: 2.947, 30: 2.75}


@dataclass(frozen=True)
class Mean:
    value: float
    error: float = 0.0
    observations: int = 1


def blocks_of(count: int) -> Array:
    """The block of each of `count` consecutive observations."""
    return np.arange(count) * min(count, BLOCKS) // max(count, 1)


def means(totals: Array, weights: Array) -> list[Mean]:
    """For each column of `totals`, which has a row for each block."""
    totals, weights = totals[weights > 0], weights[weights > 0]
    count, value = len(weights), totals.sum(0) / weights.sum()
    squares = ((totals - np.outer(weights, value)) ** 2).sum(0)
    error = np.sqrt(squares * count / max(count - 1, 1)) / weights.sum()
    return [Mean(*pair, count) for pair in zip(value.tolist(), error.tolist(), strict=True)]


def mean_of(values: Array, weights: Array | None = None) -> Mean:
    """Of a series in its order."""
    block, weights = blocks_of(len(values)), np.ones(len(values)) if weights is None else weights
    return means(np.bincount(block, values * weights)[:, None], np.bincount(block, weights))[0]


def margin(*sides: Mean) -> float | None:
    """Half the 99% interval of a difference of independent means, by Welch's method."""
    if any(side.observations < FEWEST for side in sides):
        return None
    variance = sum(side.error**2 for side in sides)
    if not variance:
        return 0.0
    freedom = 1 / sum((side.error**2 / variance) ** 2 / (side.observations - 1) for side in sides)
    return _T[max(known for known in _T if known <= freedom + 1e-9)] * math.sqrt(variance)


def move(name: str, unit: str, a: float, b: float, chance: float | None, least: float = 0.0) -> Move:
    """`chance` is the margin of the change, and a change below `least` is of no account."""
    floor = max(DRIFT * max(abs(a), abs(b)), least)
    noise = None if chance is None else max(chance, floor)
    outcome: Outcome = "untested" if noise is None else "moved"
    if abs(b - a) <= (noise or floor):
        outcome = "noise"
    return Move(name=name, unit=unit, a=a, b=b, noise=noise, outcome=outcome)
