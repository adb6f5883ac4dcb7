"""What the notebook can spare a campaign: screens that it has made, and changes that have already lost."""

from collections.abc import Collection, Iterator
from typing import Any

from horus_rules.agents.campaign import Campaign
from horus_rules.lab.verify.command import Command
from horus_rules.lab.verify.notebook import Entry, Notebook
from horus_rules.lab.verify.records import ARMS, Design, Machine, Run, finished

_AGAINST = ("refuted", "rejected", "failed", "no effect")


def borrow_screens(notebook: Notebook, campaign: Campaign, number: int, machine: Machine) -> None:
    """Copies in the latest screen of each command on that machine, for an arm with no run yet."""
    design = notebook.entry(number).design
    for arm in ARMS:
        runs = notebook.runs(number)
        screens = _screens(notebook, campaign, design, machine)
        lent = (each for each in screens if each[2] == design.commands[arm])
        if not any(run.arm == arm for run in runs) and (found := next(lent, None)):
            lender, run, _ = found
            own = {"number": len(runs) + 1, "arm": arm, "borrowed_from": lender}
            notebook.save(number, run.model_copy(update=own), notebook.files(lender, run.number))


def result_against(
    ours: Design, controls: Collection[Command], notebook: Notebook, campaign: Campaign, machine: Machine
) -> Entry | None:
    """Another's experiment on this change to one of these commands, with this load, engine and hardware."""
    for entry in notebook.entries():
        is_alike = entry.design.commands["control"] in controls and _terms(entry.design) == _terms(ours)
        if is_alike and entry.verdict.result in _AGAINST and entry.id not in campaign.experiments:
            runs = notebook.runs(entry.id)
            is_current = all(run.served.version == campaign.engine_version for run in runs if run.served)
            if is_current and all(run.machine.is_like(machine) for run in runs):
                return entry
    return None


def _screens(
    notebook: Notebook, campaign: Campaign, borrower: Design, machine: Machine
) -> Iterator[tuple[int, Run, Command]]:
    # An attempt's own was picked for being high, so it can give a cache's size and no comparison.
    picked = {attempt.experiment for attempt in campaign.attempts} if borrower.screened else set()
    for number in reversed(campaign.experiments):
        commands = notebook.entry(number).design.commands
        for run in finished(notebook.runs(number), "sizing"):
            is_fair = run.arm == "control" or number not in picked
            here = (
                run.machine.is_same(machine) and run.served and run.served.version == campaign.engine_version
            )
            if run.screens and is_fair and here and not run.borrowed_from:
                yield number, run, commands[run.arm]


def _terms(design: Design) -> tuple[Any, ...]:
    """A workload's file counts by its content."""
    loads = [load | {"file": design.workload_digest or load.get("file")} for load in design.workloads]
    return design.changes, loads, design.targets, design.metric, design.margin
