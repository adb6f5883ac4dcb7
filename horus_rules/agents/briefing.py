"""What a specialist is told, and what it answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from horus_rules.agents.campaign import Attempt, Consultation
from horus_rules.agents.proposals import Kernel, Proposal
from horus_rules.agents.workshop import Workshop
from horus_rules.api import Options
from horus_rules.diagnose.report import Finding, Report
from horus_rules.lab.overlay import Patch
from horus_rules.lab.verify.command import Command
from horus_rules.masking import Masker


@dataclass(frozen=True)
class Briefing:
    area: str
    round: int
    findings: Sequence[Finding]  # of its area, best first, whose bounds are above the noise
    report: Report
    capture: Path
    options: Options  # with which the capture was checked
    command: Command  # masked
    source: Path | None  # the engine's installed package
    patches: Sequence[Patch]  # that are in force
    attempts: Sequence[Attempt]  # all so far, in every area
    workshop: Workshop
    check_kernel: Callable[[Kernel], None]  # where the servers run. Raises `HorusError` for a wrong one
    masker: Masker
    # Each gives the reason to refuse, or None. The second may ask the user, and shows them the code.
    vet: Callable[[Proposal], str | None]
    vet_code: Callable[[str, str], str | None]  # from a title and the code


@dataclass(frozen=True)
class Advice:
    proposals: Sequence[Proposal]
    consultation: Consultation
