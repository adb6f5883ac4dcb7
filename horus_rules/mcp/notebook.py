"""The tool that reads what has been tried. Its docstring is what the agent reads."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from horus_rules.errors import HorusError
from horus_rules.mcp.arguments import Page, path_of
from horus_rules.mcp.desk import Desk
from horus_rules.mcp.text import page_reply, plain, reply
from horus_rules.render.terminal import inert

Number = Annotated[int | None, Field(ge=1, le=2**53)]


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
    usual = desk.pilot if desk.pilot.is_file() else Path()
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
