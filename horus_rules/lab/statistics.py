"""Whether a candidate is faster than its control, from a few pairs of runs. See docs/statistics.md."""

import hashlib
import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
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
_WORTH_WAITING = 2  # pairs, to turn a dropped candidate into a result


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


def _looks() -> Iterator[Look]:
    yield from (Look(pairs, share) for pairs, share in _FIRST_SHARES.items())
    pairs, rest = max(_FIRST_SHARES), 1 - sum(_FIRST_SHARES.values())
    for number in range(1, 41):  # to over a hundred million pairs
        pairs = 2 * math.ceil(pairs * 0.75)  # half as many again, in whole blocks
        yield Look(pairs, rest / (number * (number + 1)))


LOOKS = tuple(_looks())  # at 3, 4, 6, 10, 16, 24, 36... pairs; their shares add up to less than one


def planned_looks(budget: int) -> list[int]:
    """The numbers of pairs at which an experiment with this many pairs at most can end."""
    return [look.pairs for look in LOOKS if look.pairs <= budget]


def order(pair: int, seed: int) -> tuple[Arm, Arm]:
    """Each block of two pairs is ABBA or BAAB, so steady drift cancels. The first is always ABBA."""
    block, second = divmod(pair, 2)
    flipped = block > 0 and hashlib.sha256(f"{seed} {block}".encode()).digest()[0] < 128
    return ("control", "candidate") if flipped == second else ("candidate", "control")


def noise(controls: Sequence[float]) -> float | None:
    """The standard deviation from one run of the control to another, as a share."""
    return math.sqrt(variance(_logarithms(controls))) if len(controls) > 1 else None


def estimate(pairs: Sequence[Pair], confidence: float = 0.95) -> Estimate:
    """A paired t interval, for a figure that decides nothing."""
    *_, differences = _columns(pairs)
    interval = paired(differences).interval(confidence) if len(pairs) > 1 else None
    return Estimate(
        ratio=math.exp(mean(differences)), interval=interval, confidence=confidence, pairs=len(pairs)
    )


def decide(pairs: Sequence[Pair], margin: float = MARGIN) -> Decision:
    """Call it after every pair, with all the valid ones so far, until the decision `stops`."""
    control, candidate, differences = _columns(pairs)
    done = len(pairs)
    look = next(look for look in LOOKS if look.pairs >= done)
    outcome: Outcome = "undecided"
    interval: Interval | None = None
    more: int | None = look.pairs - done
    confidence, hopeless = look.to_win, False
    if done > 1:
        effects = [paired(differences), welch(control, candidate)]
        if look.pairs == done:
            outcome, confidence, interval = _judge(effects, look, margin)
        else:  # Between looks nothing is claimed, so the interval is stretched to rule nothing out.
            low, high = _narrower(effects, confidence)
            interval = min(low, 1), max(high, 1 + margin)
        more = _pairs_to_settle(effects, done, margin) if outcome == "undecided" else None
        hopeless = more is not None and more > _WORTH_WAITING and interval[1] < 1 + margin
    return Decision(
        ratio=math.exp(mean(differences)),
        interval=interval,
        confidence=confidence,
        pairs=done,
        outcome=outcome,
        hopeless=hopeless,
        more_pairs=more,
    )


def _judge(effects: Sequence[Effect], look: Look, margin: float) -> tuple[Outcome, float, Interval]:
    """The outcome, with the confidence and the interval that show it."""
    loose = _narrower(effects, look.to_refute)
    if within(loose, margin):
        return "equivalent", look.to_refute, loose
    if loose[1] < 1 + margin:
        return "worse" if loose[1] < 1 else "undecided", look.to_refute, loose
    strict = _narrower(effects, look.to_win)
    return "better" if strict[0] > 1 else "undecided", look.to_win, strict


def _narrower(effects: Sequence[Effect], confidence: float) -> Interval:
    """Pairing cancels drift, and Welch's has up to twice the degrees of freedom. They split the error."""
    each = 1 - (1 - confidence) / len(effects)
    return max(effect.interval(each) for effect in effects)  # of one centre, so the highest low end


def _pairs_to_settle(effects: Sequence[Effect], done: int, margin: float) -> int:
    """To the first look that would give an outcome, if the ratio and the noise stayed as they are."""

    def settles(look: Look) -> bool:
        scale, freedom = math.sqrt(done / look.pairs), (look.pairs - 1) / (done - 1)
        then = [Effect(effect.mean, effect.error * scale, effect.freedom * freedom) for effect in effects]
        return _judge(then, look, margin)[0] != "undecided"

    ahead = [look for look in LOOKS if look.pairs > done]
    return ahead[bisect_left(ahead[:-1], True, key=settles)].pairs - done


def _columns(pairs: Sequence[Pair]) -> tuple[list[float], list[float], list[float]]:
    """The logarithms of the control, of the candidate, and of their ratios."""
    if not pairs:
        raise ValueError("a ratio needs at least one pair")
    control, candidate = map(_logarithms, zip(*pairs, strict=True))
    return control, candidate, [after - before for before, after in zip(control, candidate, strict=True)]


def _logarithms(figures: Sequence[float]) -> list[float]:
    if not all(0 < figure < math.inf for figure in figures):
        raise ValueError(f"a ratio needs figures above zero, not {list(figures)}")
    return [math.log(figure) for figure in figures]
