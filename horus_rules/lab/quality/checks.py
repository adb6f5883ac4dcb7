"""Each check of the gate, with its figures and its outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, expm1, hypot, log1p, sqrt
from typing import Any, Literal

import numpy as np

from horus_rules.lab.quality.measures import Difference, Estimate, Z, sampling_bias, score_ratio
from horus_rules.lab.quality.options import FEWEST_LONG_PROMPTS, FEWEST_PROMPTS, Quality
from horus_rules.lab.quality.record import Marks, Scores
from horus_rules.lab.quality.roles import Roles
from horus_rules.lab.stored import Record
from horus_rules.units import counted

Outcome = Literal["pass", "fail", "undecided"]
Phase = Literal["prefill", "decode"]
WAITING = "one more start of the control must measure the drift and score what the candidate generated"
_DRIFTS_ALLOWED = 2
_BIAS_ERRORS, _BIAS_NATS = 4, 0.05  # sampling is off only if it is off by both


class Check(Record):
    name: str
    outcome: Outcome
    summary: str
    why: str = ""  # what failed, or what would settle it

    prompts: int | None = None
    tokens: int | None = None
    kl: Estimate | None = None  # nats a token, as are the next five
    drift: float | None = None
    limit: float | None = None
    shift: Estimate | None = None
    tail: float | None = None
    sampling_bias: float | None = None
    agreement: float | None = None

    questions: int | None = None
    control_right: int | None = None
    lost: int | None = None
    gained: int | None = None
    score_ratio: Estimate | None = None


@dataclass(frozen=True)
class Scoring:
    """The checks on log-probabilities, for the short prompts or for the long ones."""

    roles: Roles
    quality: Quality
    is_long: bool

    def check(self, phase: Phase) -> Check:
        name, roles = "long " * self.is_long + phase, self.roles
        assert roles.reference and roles.candidate
        own, reference = (self._of(getattr(each, phase)) for each in (roles.candidate, roles.reference))
        if broken := sum(bool(np.isnan(row.values).any()) for row in own):
            why = f"the candidate's log-probabilities are not numbers on {broken} of {len(own)} prompts"
            return Check(name=name, outcome="fail", summary=why, why=why)
        if [row.prompt for row in own] != [row.prompt for row in reference]:
            why = "the arms make other tokens of the same text; give them one tokenizer"
            return Check(name=name, outcome="undecided", summary="not comparable: another tokenizer", why=why)
        if phase == "decode" and not roles.rescorer:
            return Check(name=name, outcome="undecided", summary="not scored yet", why=WAITING)

        rescored = roles.rescorer.rescored if roles.rescorer else ()
        found = _difference(reference if phase == "prefill" else rescored, own)
        drift = self._drift(phase)
        limit = self.quality.kl_margin + _DRIFTS_ALLOWED * (
            self.quality.max_drift if drift is None else drift
        )
        bias = _bias(reference, own) if phase == "decode" else None
        outcome, why = self._decide(phase, found, drift, limit, bias)
        summary = f"KL {_shown(found.kl, '.2g')}"
        if drift is not None:
            summary += f", drift {drift:.2g}, limit {limit:.2g}"
        if phase == "prefill":
            summary += f"; perplexity {_shown(_perplexity(found.shift), '+z.2%')}"
        summary += f"; top-1 {found.agreement:.1%}"
        if bias and _is_biased(*bias):
            summary += f"; sampling is off by {abs(bias[0]):.2g} nats"
        figures: dict[str, Any] = vars(found) | {
            "drift": drift,
            "limit": limit,
            "sampling_bias": bias and bias[0],
        }
        return Check(name=name, outcome=outcome, summary=summary, why=why, **figures)

    def _decide(
        self,
        phase: Phase,
        found: Difference,
        drift: float | None,
        limit: float,
        bias: tuple[float, float] | None,
    ) -> tuple[Outcome, str]:
        quality, fall = self.quality, -log1p(self.quality.perplexity_margin)
        key, fewest = ("long-prompts", FEWEST_LONG_PROMPTS) if self.is_long else ("prompts", FEWEST_PROMPTS)
        if found.kl.is_above(limit):
            return "fail", f"the KL divergence is {found.kl.value:.2g}, above the limit of {limit:.2g}"
        if drift is not None and drift > quality.max_drift:
            return "undecided", (
                f"the controls differ from each other by a KL of {drift:.2g}, which could hide a fault; "
                "find the cause, or raise `max-drift` and rely on the questions"
            )
        if phase == "prefill" and found.shift.is_below(fall):
            rise = expm1(-found.shift.value)
            return "fail", f"perplexity rose by {rise:.1%}, where {quality.perplexity_margin:.1%} is allowed"
        if bias and _is_biased(*bias):
            return (
                "fail",
                "the candidate does not draw tokens by their probabilities, as in lossy speculation",
            )
        if drift is None:
            return "undecided", WAITING
        if found.prompts < fewest:
            return "undecided", f"there are too few prompts; set `{key}` to at least {fewest}"
        if not found.kl.is_below(limit):
            return "undecided", f"the interval of the KL divergence spans its limit; raise `{key}`"
        # The few long prompts can show a rise in perplexity, but are too few to rule one out.
        if phase == "prefill" and not self.is_long and not found.shift.is_above(fall):
            return "undecided", f"the interval of the perplexity spans its margin; raise `{key}`"
        return "pass", ""

    def _drift(self, phase: Phase) -> float | None:
        """Prefill may repeat to the bit, and then only decode shows what other kernels do to this model."""
        reference, rescorer = self.roles.reference, self.roles.rescorer
        if not (reference and rescorer):
            return None
        drifts = [_difference(rescorer.rescored, self._of(reference.decode))]
        if phase == "prefill":
            drifts.append(_difference(reference.prefill, self._of(rescorer.prefill)))
        return max(each.kl.value for each in drifts)

    def _of(self, rows: Sequence[Scores]) -> list[Scores]:
        return [row for row in rows if row.is_long == self.is_long]


def check_marks(control: Marks, candidate: Marks | None, quality: Quality) -> Check:
    name, margin = control.name, quality.accuracy_margin
    if not candidate or candidate.questions != control.questions:
        why = "the arms were not asked the same questions; make the task's documents the same on each run"
        return Check(name=name, outcome="undecided", summary="not comparable: other questions", why=why)
    pairs = list(zip(control.right, candidate.right, strict=True))
    both, lost, gained = (pairs.count(pair) for pair in (("1", "1"), ("1", "0"), ("0", "1")))
    right, needed = both + lost, ceil(Z**2 * (1 - margin) / margin)
    ratio = score_ratio(both, lost, gained) if right else None
    summary = f"{right} to {both + gained} right of {len(pairs)} ({lost} lost, {gained} gained)"
    summary += f"; kept {_shown(ratio, '.1%')}, limit {1 - margin:.1%}" if ratio else ""
    outcome: Outcome = "undecided"
    if ratio and ratio.is_below(1 - margin):
        outcome, why = "fail", f"right answers fell from {right} to {both + gained} of {len(pairs)}"
    elif not ratio or right <= control.lucky + Z * sqrt(control.lucky):
        why = "the control does no better than guessing; give questions that it can answer"
    elif ratio.is_above(1 - margin):
        outcome, why = "pass", ""
    elif right < needed:
        why = f"the control has {counted(right, 'right answer')} and the margin needs {needed}; add questions"
    else:
        why = f"with {counted(lost + gained, 'flip')} the interval spans the margin; add questions"
    counts: dict[str, Any] = {"questions": len(pairs), "control_right": right, "lost": lost, "gained": gained}
    return Check(name=name, outcome=outcome, summary=summary, why=why, score_ratio=ratio, **counts)


def _difference(control: Sequence[Scores], other: Sequence[Scores]) -> Difference:
    by_sequence = {row.sequence: row for row in control}
    return Difference.between([(by_sequence[row.sequence], row) for row in other])


def _bias(control: Sequence[Scores], candidate: Sequence[Scores]) -> tuple[float, float]:
    (before, error), (after, other_error) = sampling_bias(control), sampling_bias(candidate)
    if abs(before) < _BIAS_ERRORS * error:  # as it should be, so it is known to be 0
        return after, other_error
    return max(abs(after) - abs(before), 0), hypot(error, other_error)


def _is_biased(bias: float, error: float) -> bool:
    return abs(bias) > max(_BIAS_ERRORS * error, _BIAS_NATS)


def _perplexity(shift: Estimate) -> Estimate:
    low, high = (None if each is None else expm1(min(-each, 100)) for each in (shift.high, shift.low))
    return Estimate(value=expm1(-shift.value), low=low, high=high)


def _shown(estimate: Estimate, spec: str) -> str:
    interval = "" if estimate.low is None else f" ({estimate.low:{spec}} to {estimate.high:{spec}})"
    return f"{estimate.value:{spec}}{interval}"
