"""The record from which `optimize` resumes. Fields may be added, with defaults; none may change."""

import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from horus_rules.agents.changes import Change
from horus_rules.agents.proposals import Proposal
from horus_rules.diagnose.report import Basis, Confidence
from horus_rules.errors import InputError
from horus_rules.lab.verify.command import Command
from horus_rules.lab.verify.verdict import Result
from horus_rules.text_files import read_typed

FILE_NAME, VERSION = "campaign.json", 1

# Beside the results of an experiment: it could not be made into a command; the pilot file or the user did
# not allow it; the notebook had refuted it; one start showed no gain; another value of its search did better;
# one that began before it on another node was kept.
Outcome = Result | Literal["unusable", "not allowed", "known", "screened out", "outdone", "overtaken"]


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Opportunity(_Part):
    """A finding of one round."""

    rule: str
    area: str
    title: str
    message: str
    bound: float | None  # its own, or that of the largest symptom which it explains
    basis: Basis
    confidence: Confidence
    remedies: list[str]  # in words


class Round(_Part):
    """A capture of the server with the changes kept so far, and what `check` found in it."""

    number: int  # from 1, as are all numbers here
    kept: list[int]  # attempts
    capture: str  # from the campaign's folder
    gpu_seconds: float  # 0 if an experiment made the capture
    opportunities: list[Opportunity]  # best first


class Attempt(_Part):
    number: int
    round: int
    proposal: Proposal
    change: Change | None = None  # once it is ready to run
    diff: str | None = None  # of a patch, on top of the patches kept before it
    gpu_seconds: float = 0  # of checking and tuning a kernel
    experiment: int | None = None  # in the notebook
    screened: float | None = None  # the ratio of one start of each arm, which is no evidence
    outcome: Outcome | None = None  # None until it has one
    reason: str = ""


class Consultation(_Part):
    """One specialist's talk with a language model."""

    round: int
    area: str
    transcript: str  # from the campaign's folder, as are the next
    rules: list[str] = Field(default_factory=list)  # drafts, which are never run unless the user adds them
    turns: int = 0
    tokens: int = 0
    refused: list[str] = Field(default_factory=list)  # why each malformed proposal was
    ended: str = ""  # how


class Recheck(_Part):
    """A kept change, taken out again from among the others."""

    attempt: int
    among: list[int]
    experiment: int | None  # its control lacks the change, and its candidate has them all
    dropped: bool
    reason: str


class Campaign(_Part):
    """Secrets are masked in all of it."""

    format: Literal["horus-campaign"] = "horus-campaign"
    version: int = VERSION
    id: str | None = None  # its experiments bear it, and it takes no other's for its own
    key: str  # of the baseline, the workload and the terms
    pilot: str
    notebook: str  # from the campaign's folder
    engine: Literal["vllm", "sglang"]
    engine_version: str | None = None
    gpus: list[str] = Field(default_factory=list)  # their names
    source: str | None = None  # the engine's installed package
    baseline: Command
    python: str | None = None  # and its interpreter
    experiments: list[int] = Field(default_factory=list)  # all that it has worked on
    rounds: list[Round] = Field(default_factory=list)
    attempts: list[Attempt] = Field(default_factory=list)
    consultations: list[Consultation] = Field(default_factory=list)
    rechecks: list[Recheck] = Field(default_factory=list)
    finals: list[int] = Field(
        default_factory=list
    )  # each experiment on a set of changes against the baseline

    # The result. `stopped` is None while it runs, or if it was interrupted.
    stopped: str | None = None
    kept: list[int] = Field(default_factory=list)  # the attempts that are in `command`
    command: Command
    final: int | None = None  # the experiment on `command` against the baseline, which may still be open
    starts: int = 0
    gpu_hours: float = 0

    @property
    def confirmed(self) -> list[int]:
        """The attempts that won their own experiments, though some may have been dropped since."""
        won = (attempt for attempt in self.attempts if attempt.outcome == "kept")
        return [attempt.number for attempt in sorted(won, key=lambda attempt: attempt.round)]

    @property
    def candidates(self) -> int:
        """Those for which a server was started. A search is one, and what was overtaken is none."""
        started = (
            attempt for attempt in self.attempts if attempt.experiment and attempt.outcome != "overtaken"
        )
        return len(
            {(a.round, a.proposal.rule, a.proposal.name) if a.proposal.values else a.number for a in started}
        )

    def attempt(self, number: int) -> Attempt:
        return self.attempts[number - 1]

    def changes(self, numbers: list[int]) -> list[Change]:
        return [change for number in numbers if (change := self.attempt(number).change)]

    def write(self, folder: Path) -> None:
        """All of it or none."""
        partial = folder / f".{FILE_NAME}.partial"
        try:
            partial.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")
            partial.replace(folder / FILE_NAME)
        except OSError as error:
            step = "Make room, and run this again: it goes on from the last step."
            raise InputError(folder / FILE_NAME, f"cannot be written ({error.strerror})", step) from None


def read_campaign(folder: Path) -> Campaign:
    path = folder / FILE_NAME
    if not path.is_file():
        raise InputError(path, "there is no such file", "`horus-rules optimize` writes it.")
    try:
        document = json.loads(read_typed(path))
        if (
            isinstance(document, dict)
            and isinstance(found := document.get("version"), int)
            and found > VERSION
        ):
            cause = f"this is version {found} of its format, and this release reads up to {VERSION}"
            raise InputError(path, cause, "Upgrade horus-rules.")
        return Campaign.model_validate(document)
    except (ValidationError, ValueError, RecursionError) as error:
        cause = f"this is not a record of `optimize`, or it is damaged ({str(error).splitlines()[0]})"
        step = "Restore it, or name another optimize.folder: the notebook still has every run."
        raise InputError(path, cause, step) from None
