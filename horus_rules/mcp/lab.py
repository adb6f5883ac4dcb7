"""The tools for experiments. Their docstrings are what the agent reads."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field, ValidationError

from horus_rules.errors import HorusError
from horus_rules.lab.verify import PILOT_NAME
from horus_rules.mcp.arguments import Page, path_of
from horus_rules.mcp.desk import Desk
from horus_rules.mcp.text import page_reply, plain, reply
from horus_rules.render.terminal import inert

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
Number = Annotated[int | None, Field(ge=1, le=2**53)]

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

    path = _usual_pilot(desk) if pilot is None else path_of(pilot)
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


def notebook(
    desk: Desk,
    path: Annotated[
        str | None,
        Field(description="A notebook, a pilot file, or a folder of `optimize`. By default this folder's."),
    ] = None,
    experiment: Annotated[Number, Field(description="One experiment's verdict and runs.")] = None,
    run: Annotated[Number, Field(description="With `experiment`: the end of that run's server log.")] = None,
    attempt: Annotated[Number, Field(description="One attempt of `optimize`, with its patch.")] = None,
    page: Page = 1,
) -> str:
    """Read what has been tried: each experiment with its result, failures too, and what is running now.

    Read it before proposing a change, so as not to repeat one that was refuted. For a pilot file or a folder
    of `optimize`, it also shows that campaign: its result, its attempts and the command that it kept.
    """
    from horus_rules import experiments
    from horus_rules.mcp.campaign import attempt_blocks, listing_blocks, records_at
    from horus_rules.render.experiments.notebook import run_blocks
    from horus_rules.render.experiments.verdict import verdict_blocks

    if (run and not experiment) or (attempt and experiment):
        raise HorusError("Give `experiment`, with or without `run`, or else `attempt`.")
    usual = _usual_pilot(desk) if _usual_pilot(desk).is_file() else Path()
    file, campaign = records_at(given := usual if path is None else path_of(path))
    if attempt:
        return page_reply(plain(attempt_blocks(campaign, attempt)), page)
    if not (experiment or file == given or file.is_file()):
        return reply(f"No experiment has been run: there is no {file} yet.")
    if not experiment:
        return page_reply(plain(listing_blocks(file, campaign)), page, "`experiment` gives one alone.")
    opened = experiments.Notebook(file)
    entry, runs = opened.entry(experiment), opened.runs(experiment)
    if not run:
        return page_reply(plain([*verdict_blocks(entry), *run_blocks(runs)]), page)
    if run not in (each.number for each in runs):
        raise HorusError(f"Experiment {experiment} has no run {run}. Without `run`, this lists them.")
    lines = experiments.server_log(opened, experiment, run).splitlines()
    log = "\n".join(map(inert, lines)) or "That run has no log."
    return reply(log, "`horus-rules notebook export` writes the whole log.", keep_end=True)


def _usual_pilot(desk: Desk) -> Path:
    return desk.permit.pilot if desk.permit else Path(PILOT_NAME)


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
