"""Judges the probes."""

from collections.abc import Sequence

from pydantic import Field

from horus_rules.lab.quality.checks import WAITING, Check, Outcome, Scoring, check_marks
from horus_rules.lab.quality.options import MARGINS, Quality
from horus_rules.lab.quality.record import Probe
from horus_rules.lab.quality.roles import cast
from horus_rules.lab.stored import Record

__all__ = ["Check", "Gate", "judge"]


class Gate(Record):
    outcome: Outcome
    reason: str
    checks: list[Check]
    # With these it can be judged again from its probes alone.
    margins: dict[str, float] = Field(default_factory=dict)
    fingerprint: str | None = None


def judge(probes: Sequence[Probe], quality: Quality) -> Gate:
    terms = {
        "margins": quality.model_dump(include=MARGINS),
        "fingerprint": probes[-1].fingerprint if probes else None,
    }
    return _judge(probes, quality).model_copy(update=terms)


def _judge(probes: Sequence[Probe], quality: Quality) -> Gate:
    roles = cast(probes)
    if not (roles.reference and roles.candidate):
        starts = {
            (False, False): "two starts of the control and one of the candidate",
            (True, False): "a start of the candidate, and then one of the control",
            (False, True): "two more starts of the control",
        }[bool(roles.reference), bool(roles.candidate)]
        return Gate(outcome="undecided", reason=f"The quality gate needs {starts}.", checks=[])

    long_tokens = roles.reference.long_tokens
    checks = []
    for is_long in (False, True) if long_tokens else (False,):
        scoring = Scoring(roles, quality, is_long)
        checks += [scoring.check("prefill"), scoring.check("decode")]
    answered = {marks.name: marks for marks in roles.candidate.marks}
    checks += [check_marks(marks, answered.get(marks.name), quality) for marks in roles.reference.marks]

    if failed := [check for check in checks if check.outcome == "fail"]:
        return Gate(
            outcome="fail", reason=f"The {failed[0].name} check failed: {failed[0].why}.", checks=checks
        )
    if open_checks := [check for check in checks if check.outcome == "undecided"]:
        first = min(open_checks, key=lambda check: check.why == WAITING)  # what waiting will not settle
        reason = f"The {first.name} check is undecided: {first.why}."
        return Gate(outcome="undecided", reason=reason, checks=checks)
    reach = f"with contexts of up to {long_tokens:,} tokens" if long_tokens else "with short contexts only"
    asked = "" if roles.reference.marks else " and no questions"
    return Gate(outcome="pass", reason=f"All {len(checks)} checks passed, {reach}{asked}.", checks=checks)
