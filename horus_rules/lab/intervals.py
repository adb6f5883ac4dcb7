"""Student's t intervals on the logarithm of a ratio, and the outcome that an interval shows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Outcome = Literal["better", "worse", "equivalent", "undecided"]
Interval = tuple[float, float]

# No run is taken to repeat better than this, so equal figures still give an interval with a width.
LEAST_NOISE = 0.001


@dataclass(frozen=True)
class Effect:
    """The logarithm of a ratio, with its standard error."""

    mean: float
    error: float
    freedom: float

    @property
    def ratio(self) -> float:
        return _ratio(self.mean)

    def interval(self, confidence: float) -> Interval:
        from scipy.special import stdtrit

        reach = float(stdtrit(self.freedom, (1 + confidence) / 2)) * self.error
        return _ratio(self.mean - reach), _ratio(self.mean + reach)


def _ratio(logarithm: float) -> float:
    return math.exp(max(-700, min(700, logarithm)))  # stays a positive float, as JSON needs


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def variance(values: Sequence[float], least: float = 0.0) -> float:
    centre = mean(values)
    return max(math.fsum((value - centre) ** 2 for value in values) / (len(values) - 1), least)


def paired(differences: Sequence[float]) -> Effect:
    count = len(differences)
    return Effect(mean(differences), math.sqrt(variance(differences, 2 * LEAST_NOISE**2) / count), count - 1)


def welch(control: Sequence[float], candidate: Sequence[float]) -> Effect:
    """For two or more logarithms in each arm. The arms may differ in number and in noise."""
    parts = [(variance(arm, LEAST_NOISE**2) / len(arm), len(arm) - 1) for arm in (control, candidate)]
    return summed(mean(candidate) - mean(control), parts)


def summed(centre: float, parts: Sequence[tuple[float, float]]) -> Effect:
    """From independent variances, each with its degrees of freedom, by Satterthwaite's rule."""
    total = sum(part for part, _ in parts)
    return Effect(centre, math.sqrt(total), total**2 / sum(part**2 / freedom for part, freedom in parts))


def within(interval: Interval, margin: float) -> bool:
    return 1 / (1 + margin) < interval[0] and interval[1] < 1 + margin
