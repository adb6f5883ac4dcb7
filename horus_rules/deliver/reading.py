"""Reads a bundle's records, and refuses those that are damaged or of a later version."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from horus_rules.agents import campaign
from horus_rules.deliver.contents import MANIFEST, VERSION, Bundle, Evidence, Manifest, evidence_file
from horus_rules.errors import InputError
from horus_rules.lab.verify.records import Run
from horus_rules.text_files import read_typed

COPY_AGAIN = "Copy the bundle again from where it was made."

T = TypeVar("T", bound=BaseModel)


class UnreadableBundleError(InputError):
    """It is no bundle, or a later release's. Unlike a damaged one, it cannot be said to fail its check."""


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
    record = campaign.read_campaign(folder) if (folder / campaign.FILE_NAME).exists() else None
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
