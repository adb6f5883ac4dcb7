"""Capture, check, try, keep, and capture again. Every step is saved, so running it again resumes it."""

import hashlib
import os
import secrets
from pathlib import Path
from typing import Any

from horus_rules.agents import Approve
from horus_rules.agents.campaign import FILE_NAME, Campaign, read_campaign
from horus_rules.agents.closing import close, note_result
from horus_rules.agents.exploring import Exploration, starts_for_a_candidate
from horus_rules.agents.laboratory import Laboratory
from horus_rules.agents.rounds import begin_round, capture_at_hand
from horus_rules.agents.vetting import Vetting
from horus_rules.api import PathLike
from horus_rules.errors import InputError
from horus_rules.lab.statistics import LOOKS
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.notebook import Notebook
from horus_rules.lab.verify.occupying import occupying
from horus_rules.lab.verify.pilot import read_pilot
from horus_rules.lab.verify.session import Listener
from horus_rules.lab.verify.site import Hardware, Nodes
from horus_rules.lab.verify.survey import SurveyError
from horus_rules.lab.verify.workspace import Workspace

_ANOTHER = "Set optimize.folder in the pilot file to a new one."


def run_campaign(
    path: PathLike, listener: Listener | None, approve: Approve | None, model: Any, nodes: Nodes | None
) -> Campaign:
    bench, listener = bench_for(path, model, on_nodes=bool(nodes)), listener or Listener()
    notebook = Notebook(bench.pilot.notebook, create=True)
    with Workspace(notebook.path).held():
        campaign = _opened(bench, notebook)
        earlier = [run.machine for number in campaign.experiments for run in notebook.runs(number)[:1]]
        with occupying(notebook, bench, listener.on_note, nodes, earlier) as crew:
            _take_gpus(campaign, crew.sites[0].hardware, bench.pilot.optimize.folder)
            lab = Laboratory(bench, notebook, campaign, listener, crew.own)
            campaign.stopped, campaign.rechecks = None, []
            lab.reopen()
            stopped = _explore(lab, Vetting(bench, approve), model)
            lab.say(stopped)
            close(lab, campaign.confirmed)
            campaign.stopped = stopped
            lab.save()
    return campaign


def bench_for(path: PathLike, model: Any = None, on_nodes: bool = False) -> Bench:
    """Every mistake in the pilot file shows here, before a server starts."""
    bench = Bench(read_pilot(Path(path)), on_nodes)
    if bench.pilot.agent and model is None:
        from horus_rules.agents.model import require

        require(bench.pilot.agent)
    if bench.most_pairs < LOOKS[0].pairs:
        raise bench.pilot.mistake(
            ("budget", "pairs"), f"no change can be kept on fewer than {LOOKS[0].pairs}"
        )
    return bench


def _explore(lab: Laboratory, vetting: Vetting, model: Any) -> str:
    """Returns why it stopped."""
    campaign = lab.campaign
    while True:
        note_result(lab, kept := campaign.confirmed)
        if not campaign.rounds or campaign.rounds[-1].kept != kept:
            needed = 1 + starts_for_a_candidate(lab, kept)
            if kept and not capture_at_hand(lab, kept) and (refusal := lab.purse.refusal(needed)):
                return refusal
            try:
                begin_round(lab, kept)
            except SurveyError as error:
                if not kept:
                    raise
                return f"The server could not be captured again. {str(error).splitlines()[0]}"
        if stopped := Exploration(lab, campaign.rounds[-1], vetting, model).run():
            return stopped


def _take_gpus(campaign: Campaign, hardware: Hardware, folder: Path) -> None:
    gpus = [gpu.name for gpu in hardware.gpus]
    if (folder / FILE_NAME).exists() and campaign.gpus != gpus:
        cause = f"this holds a run on other GPUs ({', '.join(campaign.gpus) or 'none'})"
        raise InputError(folder, cause, _ANOTHER)
    campaign.gpus = gpus


def _opened(bench: Bench, notebook: Notebook) -> Campaign:
    pilot, folder, baseline = bench.pilot, bench.pilot.optimize.folder, bench.control.masked(bench.masker)
    loads = [plan.workload.as_table() | {"file": bench.workload_digest} for plan in bench.plans]
    terms = (baseline.model_dump(), loads, pilot.targets.model_dump(), pilot.decision.model_dump())
    key = hashlib.sha256(repr(terms).encode()).hexdigest()[:16]
    place = os.path.relpath(notebook.path.resolve(), folder.resolve())
    if (folder / FILE_NAME).exists():
        campaign = read_campaign(folder)
        if campaign.key != key:
            cause = "this holds a run with another command, workload, targets or `decision` table"
            raise InputError(folder, cause, _ANOTHER)
        if campaign.notebook != place or not {e.id for e in notebook.entries()} >= {*campaign.experiments}:
            cause = f"its experiments are in {campaign.notebook}, and not in {notebook.path}"
            raise InputError(folder, cause, f"Bring that notebook back. Or: {_ANOTHER}")
        return campaign
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(not each.name.startswith(".") for each in folder.iterdir()):
            raise InputError(
                folder, "this folder holds other files, and optimize overwrites nothing", _ANOTHER
            )
    except OSError as error:
        raise InputError(folder, f"cannot be written ({error.strerror})", _ANOTHER) from None
    fields = {"key": key, "pilot": str(pilot.file.absolute()), "notebook": place, "engine": bench.engine.name}
    return Campaign.model_validate(
        fields | {"id": secrets.token_hex(8), "baseline": baseline, "command": baseline}
    )
