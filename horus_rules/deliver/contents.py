"""What a bundle holds. Fields may be added, with defaults; none may change."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, Field

from horus_rules.agents import campaign
from horus_rules.agents.campaign import Attempt, Campaign, Opportunity, read_campaign
from horus_rules.errors import InputError
from horus_rules.lab.load import Summary
from horus_rules.lab.quality import Quality
from horus_rules.lab.verify.command import Command
from horus_rules.lab.verify.notebook import Entry
from horus_rules.lab.verify.records import Record, Run
from horus_rules.text_files import read_typed

MANIFEST, VERSION = "bundle.json", 1
HTML, MARKDOWN, PILOT, LOG = "report.html", "report.md", "pilot.toml", "server.log"
COPY_AGAIN = "Copy the bundle again from where it was made."

T = TypeVar("T", bound=BaseModel)


class UnreadableBundleError(InputError):
    """It is no bundle, or a later release's. Unlike a damaged one, it cannot be said to fail its check."""


def inside(name: str) -> str:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise ValueError(f"`{name}` is not a place inside the bundle")
    return name


Place = Annotated[str, AfterValidator(inside)]


class Input(Record):
    """A file of the user's own prompts."""

    key: Annotated[str, Field(pattern=r"^(workload\.file|quality\.(text|questions))$")]  # in a pilot file
    path: str  # where it was
    sha256: str | None  # None if it had gone
    bundled: Place | None = None


class Result(Record):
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
    result: Result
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


def read_manifest(folder: Path) -> Manifest:
    if not (path := folder / MANIFEST).is_file():
        raise UnreadableBundleError(
            folder, f"this is not a bundle: it has no {MANIFEST}", "Name a bundle's folder."
        )
    try:
        found = json.loads(read_typed(path))["version"]
    except (ValueError, TypeError, KeyError, RecursionError):
        found = None
    if isinstance(found, int) and found > VERSION:
        cause = f"this is version {found} of its format, and this release reads up to {VERSION}"
        raise UnreadableBundleError(path, cause, "Upgrade horus-rules.")
    return _read(path, Manifest)


def read_bundle(folder: Path) -> Bundle:
    """Takes it as it is. `check_bundle` says whether it can be believed."""
    manifest = read_manifest(folder)
    for path in folder.rglob("*"):
        if path.is_symlink() or not (path.is_file() or path.is_dir()):
            raise InputError(path, "a bundle holds no link or device, so this is not read", COPY_AGAIN)
    experiments = {n: _read(folder / evidence_file(n), Evidence) for n in manifest.experiments}
    runs = {
        number: [_read(folder / own / "run.json", Run) for own in evidence.run_folders]
        for number, evidence in experiments.items()
    }
    record = read_campaign(folder) if (folder / campaign.FILE_NAME).exists() else None
    bundle = Bundle(folder, manifest, record, experiments, runs)
    if misfit := next(_misfits(bundle), None):
        raise InputError(folder / misfit[0], f"this part of a bundle is damaged ({misfit[1]})", COPY_AGAIN)
    return bundle


def _misfits(bundle: Bundle) -> Iterator[tuple[str, str]]:
    """What the records' types allow, and no bundle has."""
    for number, evidence in bundle.experiments.items():
        design = evidence.entry.design
        if evidence.entry.id != number:
            yield evidence_file(number), f"it is of experiment {evidence.entry.id}"
        if not design.workloads or sum(bool(command.words) for command in design.commands.values()) < 2:
            yield evidence_file(number), "it lacks a command or a workload"
    if record := bundle.campaign:
        if not {*record.kept} <= {*range(1, len(record.attempts) + 1)}:
            yield campaign.FILE_NAME, "it keeps an attempt that it does not have"
        for package in (each.change.package for each in record.attempts if each.change):
            if package and not re.fullmatch(r"kernels/\w[\w.+-]*", package):
                yield campaign.FILE_NAME, f"`{package}` is not a package inside the bundle"


def _read(path: Path, kind: type[T]) -> T:
    try:
        return kind.model_validate_json(read_typed(path))
    except ValueError as error:
        cause = f"this part of a bundle is damaged ({' '.join(str(error).splitlines()[1:3]).strip()[:200]})"
        raise InputError(path, cause, COPY_AGAIN) from None
