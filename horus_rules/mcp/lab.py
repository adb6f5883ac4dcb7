"""The tools that plan, start and cancel experiments. Their docstrings are what the agent reads."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field, ValidationError

from horus_rules.errors import HorusError
from horus_rules.lab.verify import PILOT_NAME
from horus_rules.mcp.arguments import path_of
from horus_rules.mcp.desk import Desk
from horus_rules.mcp.text import plain, reply

if TYPE_CHECKING:
    from horus_rules.experiments import Candidate, Preview

Value = bool | int | float | str
Finding = Annotated[str | None, Field(description="A rule that fired on the pilot file's `evidence`.")]
Remedy = Annotated[
    str | None, Field(description="Which of its remedies. By default the first made of flags.")
]
Change = Annotated[
    dict[str, Value] | None,
    Field(
        description='Your own: flags and variables to set, as in {"max_num_seqs": 64, "OMP_NUM_THREADS": 4}.'
    ),
]
Without = Annotated[tuple[str, ...], Field(description="Flags and variables to take away.")]
Again = Annotated[bool, Field(description="Start anew, though the notebook has this experiment.")]

_SETTING = re.compile(r"(?:--)?([A-Za-z][\w.-]*)", re.ASCII)


def plan_experiment(
    desk: Desk,
    pilot: Annotated[
        str | None,
        Field(description=f"The pilot file, which `horus-rules init` writes. By default {PILOT_NAME}."),
    ] = None,
    finding: Finding = None,
    remedy: Remedy = None,
    change: Change = None,
    without: Without = (),
    again: Again = False,
) -> str:
    """Plan a controlled test of a finding's remedy or of your own change. It starts and writes nothing.

    Gives the control's and the candidate's commands, the predicted gain, the order of runs and their cost.
    With no change named, plans the pilot file's candidates, or else the first finding's remedy.
    """
    from horus_rules import experiments
    from horus_rules.render.experiments.plan import preview_blocks

    path = desk.pilot if pilot is None else path_of(pilot)
    named = [_candidate(finding, remedy, change, without)] if finding or remedy or change or without else []
    plans = experiments.plan(path, *named, again=again)
    text = plain(block for plan in plans for block in preview_blocks(plan))
    return reply(f"{text}\n\n{_how_to_start(desk, path, named, plans, again)}", "Name one change.")


def start_experiment(
    desk: Desk,
    finding: Finding = None,
    remedy: Remedy = None,
    change: Change = None,
    without: Without = (),
    again: Again = False,
) -> str:
    """Queue an experiment on the pilot file that the user allowed. It spends GPU time: plan it first.

    It starts real servers for minutes or hours, and outlives this call and this server. Follow it with
    `notebook`. Change one mechanism at a time. Only settings that the built-in rules tune can be changed.
    """
    from horus_rules import experiments

    assert desk.permit
    if not (finding or change or without):
        raise HorusError("Name what to test, with `finding`, `change` or `without`.")
    desk.permit.require_valid()
    candidate = _candidate(finding, remedy, change, without)
    (plan,) = experiments.plan(desk.permit.pilot, candidate, again=again)
    desk.permit.require_allowed(candidate, plan.design)
    if desk.progress:
        desk.progress("Queueing", 1)  # the last moment at which cancelling the call starts nothing
    (entry,) = experiments.enqueue(desk.permit.pilot, candidate, again=again)
    desk.permit.count_one()
    return reply(f"Experiment {entry.id} is queued: {entry.design.name}. `notebook` follows it.")


def cancel_experiment(
    desk: Desk, experiment: Annotated[int, Field(ge=1, le=2**53, description="Its number in the notebook.")]
) -> str:
    """Take an experiment off the queue, or stop it. Starting it again goes on from its finished runs."""
    from horus_rules import experiments

    assert desk.permit
    opened = experiments.Notebook(desk.permit.notebook)
    experiments.cancel(opened, experiment)
    return f"Experiment {experiment} is {opened.state(experiment)}."


def _candidate(
    finding: str | None, remedy: str | None, change: Mapping[str, Value] | None, without: Sequence[str]
) -> "Candidate":
    from horus_rules.engines.flags import spell
    from horus_rules.experiments import Candidate

    words: list[str] = []
    for name, value in (change or {}).items():
        if not (bare := _SETTING.fullmatch(name)):
            raise HorusError(
                f'`{name}` is not the name of a flag or a variable. Write {{"max_num_seqs": 64}}.'
            )
        words += shlex.split(spell(bare[1], value))
    try:
        return Candidate.model_validate(
            {"finding": finding, "remedy": remedy, "change": words, "without": [*without]}
        )
    except ValidationError as error:
        first = error.errors()[0]
        place = f"`{first['loc'][0]}`: " if first["loc"] else ""
        raise HorusError(f"{place}{first['msg'].removeprefix('Value error, ')}.") from None


def _how_to_start(
    desk: Desk, pilot: Path, named: list["Candidate"], plans: list["Preview"], again: bool
) -> str:
    words, refusal = ["horus-rules", "verify", str(pilot), *["--again"] * again], ""
    for each in named:
        given = {"finding": each.finding, "remedy": each.remedy, "change": shlex.join(each.change)}
        words += [f"--{option}={value}" for option, value in given.items() if value]
        words += [f"--without={flag}" for flag in each.without]
    if desk.permit and named and pilot.resolve() == desk.permit.pilot.resolve():
        try:
            desk.permit.require_valid()
            desk.permit.require_allowed(named[0], plans[0].design)
            return "`start_experiment` runs it, with the same change."
        except HorusError as error:
            refusal = f"`start_experiment` would refuse it. {error}\n"
    return f"{refusal}The user can run it with: {shlex.join(words)}"
