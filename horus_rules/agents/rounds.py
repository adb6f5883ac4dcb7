"""Begins a round: captures the server as it now is, and checks the capture."""

import os
import shutil
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from horus_rules import api
from horus_rules.agents.campaign import Round
from horus_rules.agents.laboratory import SOURCE_COPY, Laboratory
from horus_rules.agents.opportunities import opportunities_in
from horus_rules.agents.workshop import at_the_site, copy_source
from horus_rules.diagnose.report import Report
from horus_rules.errors import HorusError
from horus_rules.experiments import check_options
from horus_rules.lab.verify.claims import is_of_the_control
from horus_rules.lab.verify.evidence import manifest_of
from horus_rules.lab.verify.records import finished
from horus_rules.lab.verify.survey import capture_control


def capture_at_hand(lab: Laboratory, kept: list[int]) -> Path | None:
    """The pilot file's evidence, or the profiled run of the change that was just kept."""
    if not kept:
        manifest = lab.bench.capture
        is_usable = manifest and manifest.source and Path(manifest.source).is_dir()
        return lab.bench.pilot.evidence[0] if is_usable and is_of_the_control(lab.bench) else None
    number = lab.campaign.attempt(kept[-1]).experiment
    profiled = finished(lab.notebook.runs(number), "profiled", "candidate") if number else []
    captures = (lab.notebook.path.parent / run.watched.capture for run in profiled if run.watched)
    return next(filter(Path.is_dir, captures), None)


def begin_round(lab: Laboratory, kept: list[int]) -> None:
    campaign, number, seconds = lab.campaign, len(lab.campaign.rounds) + 1, 0.0
    if not (capture := capture_at_hand(lab, kept)):
        lab.say(
            f"Round {number}: capturing {'the server with the kept changes' if kept else 'the baseline'}."
        )
        capture, began = lab.folder / "captures" / f"round-{number}", time.monotonic()
        capture_control(
            lab.bench_with(kept),
            lab.post,
            capture,
            lab.listener.on_live,
            patiently=bool(lab.notebook.entries()),
        )
        seconds = time.monotonic() - began
    manifest = manifest_of([capture])
    assert manifest
    if not kept:
        campaign.engine_version, campaign.source = manifest.engine_version, manifest.source
        campaign.python = manifest.python
        shutil.rmtree(lab.folder / SOURCE_COPY, ignore_errors=True)
        if lab.bench.on_nodes and manifest.source:
            at_the_site(lab.post, partial(copy_source, Path(manifest.source)), lab.folder / SOURCE_COPY)
    lab.require_version(manifest.engine_version)
    report = api.check(capture, **options_of(lab))
    campaign.rounds.append(
        Round(
            number=number,
            kept=kept,
            capture=os.path.relpath(capture.resolve(), lab.folder.resolve()),
            gpu_seconds=seconds * (manifest.gpus or 1),
            opportunities=opportunities_in(report),
        )
    )
    lab.save()


def report_of(lab: Laboratory, round_: Round) -> Report:
    return api.check(capture_of(lab, round_), **options_of(lab))


def capture_of(lab: Laboratory, round_: Round) -> Path:
    return (lab.folder.resolve() / round_.capture).resolve()


def options_of(lab: Laboratory) -> api.Options:
    """An experiment's capture has no index of the source, so it is given the baseline's."""
    options = check_options(lab.bench.pilot)
    with suppress(HorusError):
        if lab.source and api.source_index(engine_source=lab.source):
            options["engine_source"] = lab.source
    return options
