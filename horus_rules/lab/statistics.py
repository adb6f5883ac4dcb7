"""Whether a candidate is faster than its control, from few and costly pairs of runs. See docs/statistics.md."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, dropwhile, islice
from typing import Literal

from pydantic import BaseModel, ConfigDict

from horus_rules.lab.intervals import Effect, Interval, mean, paired, variance, welch, within
from horus_rules.lab.intervals import Outcome as Outcome

Arm = Literal["control", "candidate"]
Pair = tuple[float, float]  # the control's figure and the candidate's, where more is better

MARGIN = 0.02
FALSE_WINS = 0.0075  # the chance, over all looks, that a change which does nothing is called better
FALSE_REFUTATIONS = 0.05  # and that a gain as large as the margin is refuted or dropped
_FIRST_SHARES = {3: 0.03, 4: 0.08, 6: 0.64}  # of both, by the number of pairs; later looks share the rest
_HORIZON = 30  # looks ahead, which is about a million pairs


class Estimate(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    ratio: float  # candidate over control, as a geometric mean
    interval: Interval | None  # None with one pair
    confidence: float
    pairs: int


class Decision(Estimate):
    outcome: Outcome
    hopeless: bool = False  # no gain as large as the margin, but whether it is a loss is undecided
    more_pairs: int | None = None  # when undecided: about how many would settle it, ending on a look

    @property
    def stops(self) -> bool:
        return self.outcome != "undecided" or self.hopeless


@dataclass(frozen=True)
class Look:
    pairs: int
    share: float  # of the chances of error

    @property
    def to_win(self) -> float:
        return round(1 - 2 * self.share * FALSE_WINS, 12)

    @property
    def to_refute(self) -> float:
        return round(1 - 2 * self.share * FALSE_REFUTATIONS, 12)


def looks() -> Iterator[Look]:
    """At 3, 4, 6, 10, 16, 24, 36... pairs, without end. Their shares add up to one."""
    yield from (Look(pairs, share) for pairs, share in _FIRST_SHARES.items())
    pairs, rest = max(_FIRST_SHARES), 1 - sum(_FIRST_SHARES.values())
    for number in count(1):
        pairs = 2 * math.ceil(pairs * 0.75)  # half as many again, in whole blocks
        yield Look(pairs, rest / (number * (number + 1)))


def planned_looks(budget: int) -> list[int]:
    """The numbers of pairs at which an experiment with this many pairs at most can end."""
    return [look.pairs for look in islice(looks(), _HORIZON) if look.pairs <= budget]


def order(pair: int, seed: int) -> tuple[Arm, Arm]:
    """Each block of two pairs is ABBA or BAAB, so steady drift cancels. The first is always ABBA."""
    block, second = divmod(pair, 2)
    flipped = block > 0 and random.Random(f"{seed} {block}").random() < 0.5
    return ("control", "candidate") if flipped == second else ("candidate", "control")


def noise(controls: Sequence[float]) -> float | None:
    """The standard deviation from one run of the control to another, as a share."""
    return math.sqrt(variance(_logarithms(controls))) if len(controls) > 1 else None


def estimate(pairs: Sequence[Pair], confidence: float = 0.95) -> Estimate:
    """A paired t interval, for a figure that decides nothing."""
    differences = _differences(pairs)
    interval = paired(differences).interval(confidence) if len(pairs) > 1 else None
    return Estimate(
        ratio=math.exp(mean(differences)), interval=interval, confidence=confidence, pairs=len(pairs)
    )


def decide(pairs: Sequence[Pair], margin: float = MARGIN) -> Decision:
    """Call it after every pair, with all the valid ones so far, until the decision `stops`."""
    differences, done = _differences(pairs), len(pairs)
    ahead = list(islice(dropwhile(lambda look: look.pairs < done, looks()), _HORIZON))
    look, interval = ahead[0], None
    outcome: Outcome = "undecided"
    confidence, hopeless, more = look.to_win, False, look.pairs - done
    if done > 1:
        control, candidate = zip(*pairs, strict=True)
        effects = [paired(differences), welch(_logarithms(control), _logarithms(candidate))]
        if look.pairs == done:
            outcome, confidence = _judge(effects, look, margin)
            interval = _narrower(effects, confidence)
            hopeless = outcome == "undecided" and confidence == look.to_refute
        else:  # Between looks nothing is claimed, so the interval is stretched to rule nothing out.
            low, high = _narrower(effects, confidence)
            interval = min(low, 1), max(high, 1 + margin)
        more = _settling_look(effects, done, ahead, margin) - done if outcome == "undecided" else 0
    return Decision(
        ratio=math.exp(mean(differences)),
        interval=interval,
        confidence=confidence,
        pairs=done,
        outcome=outcome,
        hopeless=hopeless,
        more_pairs=more or None,
    )


def _judge(effects: Sequence[Effect], look: Look, margin: float) -> tuple[Outcome, float]:
    """The outcome, and the confidence of the interval that shows it."""
    loose = _narrower(effects, look.to_refute)
    if within(loose, margin):
        return "equivalent", look.to_refute
    if loose[1] < 1 + margin:
        return "worse" if loose[1] < 1 else "undecided", look.to_refute
    return "better" if _narrower(effects, look.to_win)[0] > 1 else "undecided", look.to_win


def _narrower(effects: Sequence[Effect], confidence: float) -> Interval:
    """Pairing cancels drift, and Welch's has up to twice the degrees of freedom. They split the error."""
    each = 1 - (1 - confidence) / len(effects)
    return max(effect.interval(each) for effect in effects)  # of one centre, so the highest low end


def _settling_look(effects: Sequence[Effect], done: int, ahead: Sequence[Look], margin: float) -> int:
    """The first later look that would give an outcome, if the ratio and the noise stayed as they are."""
    for look in ahead:
        scale, freedom = math.sqrt(done / look.pairs), (look.pairs - 1) / (done - 1)
        then = [replace(e, error=e.error * scale, freedom=e.freedom * freedom) for e in effects]
        if look.pairs > done and _judge(then, look, margin)[0] != "undecided":
            break
    return look.pairs


def _differences(pairs: Sequence[Pair]) -> list[float]:
    if not pairs:
        raise ValueError("a ratio needs at least one pair")
    return [candidate - control for control, candidate in map(_logarithms, pairs)]


def _logarithms(figures: Sequence[float]) -> list[float]:
    if not all(0 < figure < math.inf for figure in figures):
        raise ValueError(f"a ratio needs figures above zero, not {list(figures)}")
    return [math.log(figure) for figure in figures]
