"""Which three probes the gate needs, and which of them it has."""

from collections.abc import Sequence
from dataclasses import dataclass

from horus_rules.lab.quality.record import Probe
from horus_rules.lab.statistics import Arm


@dataclass(frozen=True)
class Roles:
    reference: Probe | None  # a control that scored the prompts and continued them
    candidate: Probe | None  # which did the same
    rescorer: Probe | None  # a later control that scored the prompts with both continuations

    @property
    def generated(self) -> list[Probe]:
        return [each for each in (self.reference, self.candidate) if each]


def cast(probes: Sequence[Probe]) -> Roles:
    """A server with a shorter context than the others shortens the long prompts, and they are asked again."""
    current = [each for each in probes if each.fingerprint == probes[-1].fingerprint]
    shortest = min((each.long_tokens for each in current), default=0)
    current = [each for each in current if each.long_tokens == shortest]
    reference, candidate = (
        next((each for each in current if each.arm == arm and each.decode), None)
        for arm in ("control", "candidate")
    )
    if not (reference and candidate):
        return Roles(reference, candidate, None)
    known = {row.prompt for row in reference.decode}  # another tokenizer's cannot be scored
    needed = {row.sequence for row in (*reference.decode, *candidate.decode) if row.prompt in known}
    rescorer = next((each for each in current if needed <= {row.sequence for row in each.rescored}), None)
    return Roles(reference, candidate, rescorer)


def is_wanted(arm: Arm, earlier: Sequence[Probe]) -> bool:
    roles = cast(earlier)
    if arm == "candidate":
        return not roles.candidate
    return not roles.reference or bool(roles.candidate and not roles.rescorer)
