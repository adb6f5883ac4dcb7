"""What a bundle holds. Fields may be added, with defaults; none may change."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from horus_rules.agents.campaign import Attempt, Campaign, Opportunity
from horus_rules.lab.load import Summary
from horus_rules.lab.quality import Quality
from horus_rules.lab.stored import Record
from horus_rules.lab.verify.command import Command
from horus_rules.lab.verify.notebook import Entry
from horus_rules.lab.verify.records import Run

MANIFEST, VERSION = "bundle.json", 1
HTML, MARKDOWN, PILOT, LOG = "report.html", "report.md", "pilot.toml", "server.log"


def _inside(name: str) -> str:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise ValueError(f"`{name}` is not a place inside the bundle")
    return name


Place = Annotated[str, AfterValidator(_inside)]


class Input(Record):
    """A file of the user's own prompts."""

    key: Annotated[str, Field(pattern=r"^(workload\.file|quality\.(text|questions))$")]  # in a pilot file
    path: str  # where it was
    sha256: str | None  # None if it had gone
    bundled: Place | None = None


class Headline(Record):
    command: Command | None  # None if nothing was kept
    final: int | None  # the experiment on that command against the baseline, if there is one
    reference: int | None  # the one that the baseline's figures are from


class Manifest(Record):
    format: Literal["horus-bundle"] = "horus-bundle"
    version: int = VERSION
    written: float
    release: str
    build: str  # the same build writes the same reports, to the byte
    sources: str  # a digest of what it was made from
    with_prompts: bool
    baseline: dict[str, str | None]  # its name, kind and source
    result: Headline
    experiments: list[int]
    findings: list[Opportunity] = Field(default_factory=list)  # in the pilot's evidence, if no campaign ran
    terms: dict[str, dict[str, Any]]  # the part of a pilot file that an experiment's design lacks
    inputs: list[Input] = Field(default_factory=list)
    captures: list[Place] = Field(default_factory=list)
    patches: dict[int, Place] = Field(default_factory=dict)  # by attempt, as is the next
    kernels: dict[int, Place] = Field(default_factory=dict)
    left_out: list[str] = Field(default_factory=list)
    cautions: list[str] = Field(default_factory=list)  # for whoever passes it on
    doubts: list[str] = Field(default_factory=list)  # what did not add up when it was written


class Evidence(Record):
    """An experiment, and what it takes to judge its runs again."""

    entry: Entry
    margins: dict[str, float]  # the quality gate's
    fingerprint: str  # of what the gate asked
    run_folders: list[Place]
    loads: dict[str, Summary]  # by file of timings, over all its requests

    @property
    def quality(self) -> Quality:
        return Quality.model_validate(self.margins)


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    campaign: Campaign | None
    experiments: dict[int, Evidence]
    runs: dict[int, list[Run]]

    @property
    def entries(self) -> list[Entry]:
        return [evidence.entry for evidence in self.experiments.values()]

    @property
    def final(self) -> Entry | None:
        return self.entry(self.manifest.result.final)

    @property
    def reference(self) -> Entry | None:
        return self.entry(self.manifest.result.reference)

    @property
    def kept_attempts(self) -> list[Attempt]:
        return [*map(self.campaign.attempt, self.campaign.kept)] if self.campaign else []

    def entry(self, number: int | None) -> Entry | None:
        return self.experiments[number].entry if number in self.experiments else None


def evidence_file(experiment: int) -> str:
    return f"experiments/{experiment}/experiment.json"


def run_folder(experiment: int, run: Run) -> str:
    return f"experiments/{experiment}/{run.arm}/{run.number}"


def timings_file(experiment: int, run: Run, level: int) -> str:
    return f"{run_folder(experiment, run)}/client-{level + 1}.jsonl"
