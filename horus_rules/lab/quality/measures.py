"""The arithmetic of the gate. Every interval is two-sided at 95%."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, inf, log, sqrt
from typing import Self

import numpy as np

from horus_rules.lab.quality.record import Floats, Scores
from horus_rules.lab.stored import Record

Z = 1.96
_REST = 1e-4  # added to the mass outside the likeliest tokens, which rounding can take to nothing


class Estimate(Record):
    value: float
    low: float | None = None  # there is no interval from one prompt
    high: float | None = None

    def is_above(self, limit: float) -> bool:
        return self.low is not None and self.low > limit

    def is_below(self, limit: float) -> bool:
        return self.high is not None and self.high < limit


@dataclass(frozen=True)
class Difference:
    """Between two scorings of the same sequences. A prompt is the unit, since its tokens move together."""

    kl: Estimate
    shift: Estimate  # of the log-probability of the tokens that stood there, in nats
    agreement: float  # on the likeliest token
    tail: float  # the 99th percentile of the shift's size
    prompts: int
    tokens: int

    @classmethod
    def between(cls, pairs: Sequence[tuple[Scores, Scores]]) -> Self:
        shifts = [other.values[:, 0] - control.values[:, 0] for control, other in pairs]
        agreed = np.concatenate([control.labels[:, 1] == other.labels[:, 1] for control, other in pairs])
        return cls(
            kl=positive_mean([divergences(*pair).mean() for pair in pairs]),
            shift=mean([each.mean() for each in shifts]),
            agreement=float(agreed.mean()),
            tail=float(np.quantile(np.abs(np.concatenate(shifts)), 0.99)),
            prompts=len(pairs),
            tokens=len(agreed),
        )


def divergences(control: Scores, other: Scores) -> Floats:
    """KL(control, other) at each position, over the control's likeliest tokens and one cell for the rest.

    That is less than over the whole vocabulary. A token missing from the other's list gets the most that it
    could have, which lowers it again.
    """
    p, listed = np.exp(control.values[:, 1:]), np.exp(other.values[:, 1:])
    same = control.labels[:, 1:, None] == other.labels[:, None, 1:]
    q = np.where(same.any(axis=2), (same * listed[:, None, :]).sum(axis=2), np.minimum(p, listed[:, -1:]))
    p, q = (np.column_stack([each, np.maximum(1 - each.sum(axis=1), 0) + _REST]) for each in (p, q))
    kl: Floats = np.maximum(p * np.log(p / q) - p + q, 0).sum(axis=1)
    return kl


def sampling_bias(rows: Sequence[Scores]) -> tuple[float, float]:
    """How much likelier the drawn tokens are than their own distributions promise, and its standard error.

    Lossy speculation shows only here: its log-probabilities are right, and its tokens are not drawn by them.
    Log-probabilities are raised to the last listed one, so that their mean and variance are known exactly.
    """
    values = np.concatenate([row.values for row in rows])
    above, p = np.maximum(values - values[:, -1:], 0), np.exp(values[:, 1:])
    expected = (p * above[:, 1:]).sum(axis=1)
    variance = np.maximum((p * above[:, 1:] ** 2).sum(axis=1) - expected**2, 0)
    return float((above[:, 0] - expected).mean()), sqrt(variance.sum()) / len(values)


def mean(values: Sequence[float]) -> Estimate:
    from scipy.special import stdtrit

    centre, count = float(np.mean(values)), len(values)
    if count < 2:
        return Estimate(value=centre)
    half = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1)) / sqrt(count)
    return Estimate(value=centre, low=centre - half, high=centre + half)


def positive_mean(values: Sequence[float]) -> Estimate:
    """One wild prompt sinks the plain lower bound. The geometric mean is lower, so its bound holds too."""
    plain = mean(values)
    if plain.low is None:
        return plain
    logs = mean([log(each) for each in values]).low if min(values) > 0 else None
    return Estimate(value=plain.value, low=max(plain.low, 0 if logs is None else exp(logs)), high=plain.high)


def score_ratio(both: int, lost: int, gained: int) -> Estimate:
    """The candidate's right answers over the control's, by the score interval for paired proportions.

    Unlike the usual interval it does not shrink to a point when no answer flips.
    """
    from scipy.optimize import brentq

    control, candidate = both + lost, both + gained

    def statistic(ratio: float) -> float:
        # The counts of flips that are likeliest if this is the true ratio.
        root = sqrt((candidate - ratio**2 * control) ** 2 + 4 * ratio**2 * lost * gained)
        gains = (ratio**2 * (control + 2 * gained) - candidate + root) / (2 * ratio * (ratio + 1))
        losses = ratio * gains + (1 - ratio) * (control + gained)
        excess, variance = candidate - ratio * control, ratio * (gains + losses)
        return excess / sqrt(variance) if variance > 0 else excess and excess * inf

    value = candidate / control
    low = brentq(lambda ratio: statistic(ratio) - Z, 1e-9, value) if candidate else 0
    return Estimate(
        value=value, low=low, high=brentq(lambda ratio: statistic(ratio) + Z, max(value, 1e-9), 1e6)
    )
