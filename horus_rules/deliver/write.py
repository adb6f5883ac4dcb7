"""Writes a bundle: all of it or none."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import tomli_w

from horus_rules import api
from horus_rules.agents.campaign import Opportunity
from horus_rules.agents.opportunities import opportunities_in
from horus_rules.api import PathLike
from horus_rules.deliver.attachments import Attachments, pack_campaign
from horus_rules.deliver.contents import MANIFEST, PILOT, Bundle, Headline, Input, Manifest
from horus_rules.deliver.experiments import pack_experiment
from horus_rules.deliver.headline import headline_of
from horus_rules.deliver.packer import Packer
from horus_rules.deliver.pages import build_digest, reports
from horus_rules.deliver.reading import read_manifest
from horus_rules.deliver.recompute import disagreements
from horus_rules.deliver.sources import Sources, sources_of
from horus_rules.deliver.sums import write_sums, wrong_sums
from horus_rules.errors import HorusError, InputError
from horus_rules.experiments import check_options
from horus_rules.lab.verify.evidence import manifest_of
from horus_rules.lab.verify.pilot import Pilot, read_pilot
from horus_rules.toml_files import read_toml
from horus_rules.units import counted

_NAME, _ANOTHER = "horus-bundle", "Choose another -o."


def write_bundle(
    pilot: PathLike, output: PathLike | None = None, prompts: bool = False, reuse: bool = False
) -> Path:
    """Returns its folder: by default a new one beside the pilot file. It overwrites nothing.

    With `reuse`, an earlier one that is there and says the same is returned in place of a new one.
    """
    sources = sources_of(read_pilot(Path(pilot)))
    if reuse and not output and (earlier := _earlier(Path(pilot).parent, sources.digest(prompts))):
        return earlier
    folder = Path(output) if output else _new_name(Path(pilot).parent)
    with _whole(folder) as partial:
        bundle = _pack(Packer(partial, sources.scrubber(prompts), sources.masker(), prompts), sources)
        doubts = [*_changed_verdicts(bundle, sources), *disagreements(bundle)]
        bundle = replace(bundle, manifest=bundle.manifest.model_copy(update={"doubts": doubts}))
        for name, text in {
            MANIFEST: f"{bundle.manifest.model_dump_json(indent=1)}\n",
            **reports(bundle),
        }.items():
            (partial / name).write_bytes(text.encode())
        write_sums(partial)
    return folder


def _pack(packer: Packer, sources: Sources) -> Bundle:
    pilot, scrubber, campaign = sources.pilot, packer.scrubber, sources.campaign
    attached = pack_campaign(packer, campaign, pilot.optimize.folder) if campaign else Attachments()
    packed = {entry.id: pack_experiment(packer, sources, entry) for entry in sources.entries}
    experiments, runs = {n: p.evidence for n, p in packed.items()}, {n: p.runs for n, p in packed.items()}
    result = headline_of(attached.campaign, [each.entry for each in experiments.values()], runs)
    if sources.others:
        packer.left_out.append(f"{counted(sources.others, 'experiment')} of other pilot files or campaigns.")
    findings = [] if campaign else [*map(scrubber.record, _findings(packer, pilot))]
    # Written anew, since a comment could hold anything.
    packer.text(PILOT, tomli_w.dumps(scrubber.document(read_toml(pilot.file))))
    manifest = Manifest(
        written=time.time(),
        release=version("horus-rules"),
        build=build_digest(),
        sources=sources.digest(packer.with_prompts),
        with_prompts=packer.with_prompts,
        baseline=scrubber.document(pilot.baseline.model_dump()),
        result=result,
        experiments=[*experiments],
        findings=findings,
        terms=scrubber.document(_terms(pilot)),
        inputs=_inputs(packer, sources, result),
        captures=[*packer.captures.values()],
        patches=attached.patches,
        kernels=attached.kernels,
        cautions=packer.cautions,
        left_out=[scrubber.secrets(note) for note in dict.fromkeys(packer.left_out)],
    )
    return Bundle(packer.folder, manifest, attached.campaign, experiments, runs)


def _findings(packer: Packer, pilot: Pilot) -> list[Opportunity]:
    if not pilot.evidence:
        return []
    try:
        report = api.check(*pilot.evidence, **check_options(pilot))
        is_a_capture = manifest_of(pilot.evidence) and len(pilot.evidence) == 1
    except HorusError as error:
        packer.left_out.append(f"The findings, since the pilot's evidence could not be read: {error}")
        return []
    if is_a_capture:
        packer.capture(pilot.evidence[0], "captures/evidence", foreign=True)
    else:
        packer.left_out.append("The files that the findings came from, which are not a capture.")
    return opportunities_in(report)


def _terms(pilot: Pilot) -> dict[str, dict[str, Any]]:
    server, files = pilot.server, {"text", "questions"}
    return {
        "server": {"start-timeout": f"{server.start_timeout}ns", "timeout": f"{server.timeout}ns"},
        "workload": {"warm-up": pilot.workload.warm_up} if pilot.workload.warm_up else {},
        "quality": pilot.quality.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=files),
        "budget": {"pairs": pilot.budget.pairs},
    }


def _inputs(packer: Packer, sources: Sources, result: Headline) -> list[Input]:
    pilot = sources.pilot
    design = next((e.design for e in sources.entries if e.id == (result.final or result.reference)), None)
    files = {
        "workload.file": design.workloads[0].get("file") if design else pilot.workload.file,
        "quality.text": pilot.quality.text,
        "quality.questions": pilot.quality.questions,
    }
    if pilot.quality.text and not packer.with_prompts:
        packer.cautions.append(
            "The gate's scores are of your own `quality.text`. With the model, one could work it out."
        )
    measured = {"workload.file": design.workload_digest if design else None}
    return [packer.input(key, Path(str(file)), measured.get(key)) for key, file in files.items() if file]


def _changed_verdicts(bundle: Bundle, sources: Sources) -> Iterator[str]:
    for before, after in zip(sources.entries, bundle.entries, strict=True):
        if (was := before.verdict.result) != (now := after.verdict.result):
            yield f"Experiment {before.id} is `{was}` in the notebook, and `{now}` as judged again here."


def _earlier(parent: Path, sources: str) -> Path | None:
    for folder in sorted(parent.glob(f"{_NAME}-*"), reverse=True):
        with suppress(HorusError):
            if read_manifest(folder).sources == sources and not any(wrong_sums(folder)):
                return folder
    return None


def _new_name(parent: Path) -> Path:
    stem = time.strftime(f"{_NAME}-%Y%m%d-%H%M%S")
    names = (parent / (f"{stem}-{number}" if number > 1 else stem) for number in count(1))
    return next(name for name in names if not name.exists())


@contextmanager
def _whole(folder: Path) -> Iterator[Path]:
    """A private folder, which takes the name only once it is full."""
    try:
        if folder.is_symlink() or (folder.exists() and (not folder.is_dir() or any(folder.iterdir()))):
            raise InputError(folder, "this exists, and bundle overwrites nothing", _ANOTHER)
        folder.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".horus-bundle-partial-", dir=folder.absolute().parent))
        try:
            (partial := scratch / "bundle").mkdir()
            yield partial
            partial.rename(folder.absolute())
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise InputError(folder, f"cannot be written ({error.strerror})", _ANOTHER) from None
