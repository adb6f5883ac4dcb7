"""What the tool `notebook` finds at a path, and how it shows a campaign of `optimize`."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from horus_rules.agents.campaign import FILE_NAME, Campaign, read_campaign
from horus_rules.errors import HorusError
from horus_rules.experiments import Notebook, live
from horus_rules.lab.verify import NOTEBOOK_NAME
from horus_rules.lab.verify.pilot import read_pilot
from horus_rules.render.campaign import campaign_blocks
from horus_rules.render.experiments.notebook import notebook_blocks
from horus_rules.render.layout import Block, Code, Heading, Labelled, Row
from horus_rules.units import counted


def records_at(path: Path) -> tuple[Path, Campaign | None]:
    """The notebook and the campaign that a notebook, a pilot file or a folder leads to."""
    folder, notebook = path, path / NOTEBOOK_NAME
    if path.suffix == ".toml":
        pilot = read_pilot(path)
        folder, notebook = pilot.optimize.folder, pilot.notebook
    elif path.name == FILE_NAME:
        folder = path.parent
    elif not path.is_dir():
        return path, None
    if not (folder / FILE_NAME).exists():
        return notebook, None
    campaign = read_campaign(folder)
    return folder / campaign.notebook, campaign


def listing_blocks(file: Path, campaign: Campaign | None) -> Iterator[Block]:
    notebook = Notebook(file)
    entries = notebook.entries()
    if campaign:
        if campaign.final:
            notebook.entry(campaign.final)  # says so, if this is another notebook
        yield from campaign_blocks(campaign, {entry.id: entry for entry in entries})
        yield Heading("Experiments")
    yield from notebook_blocks(entries, live(notebook))


def attempt_blocks(campaign: Campaign | None, number: int) -> Iterator[Block]:
    if not campaign:
        raise HorusError(
            "There is no campaign here. Give a pilot file or the folder of `optimize` as `path`."
        )
    if number > len(campaign.attempts):
        raise HorusError(f"This campaign has {counted(len(campaign.attempts), 'attempt')}, and no {number}.")
    attempt = campaign.attempt(number)
    proposal, kernel = attempt.proposal, attempt.proposal.kernel
    flags = attempt.change or proposal.configuration
    yield Heading(f"Attempt {number}", str(proposal))
    yield _stated(
        ("Proposed", f"by {'a model' if proposal.author == 'model' else 'the rules'}. {proposal.reason}"),
        ("Sets", shlex.join(flags.words)),
        ("Takes away", ", ".join(flags.without)),
        ("Kernel", f"{kernel.template} {kernel.arguments}" if kernel else ""),
        (
            "Screened",
            f"x{attempt.screened:.3f} in one pair, which is no evidence" if attempt.screened else "",
        ),
        ("Outcome", f"{attempt.outcome or 'under way'}. {attempt.reason}"),
        ("Experiment", str(attempt.experiment or "")),
    )
    yield from (Code(code) for code in (attempt.diff, kernel and kernel.source) if code)


def _stated(*rows: Row) -> Labelled:
    return Labelled([(label, text) for label, text in rows if text])
