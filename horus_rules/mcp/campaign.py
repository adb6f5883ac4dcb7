"""A campaign of `optimize`, for the tool `notebook`."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from horus_rules.agents.campaign import FILE_NAME, Attempt, Campaign, Round, read_campaign
from horus_rules.errors import HorusError
from horus_rules.lab.verify import NOTEBOOK_NAME
from horus_rules.lab.verify.pilot import read_pilot
from horus_rules.render.layout import Block, Code, Grid, Heading, Labelled, Row
from horus_rules.units import counted, format_share

_NAMED = 4  # of a round's findings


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


def campaign_blocks(campaign: Campaign) -> Iterator[Block]:
    dropped = (f"attempt {each.attempt}: {each.reason}" for each in campaign.rechecks if each.dropped)
    yield Heading("Campaign", " ".join(filter(None, [campaign.engine, campaign.engine_version])))
    yield _stated(
        ("Stopped", campaign.stopped or "No: it is running, or was interrupted."),
        ("Spent", f"{counted(campaign.starts, 'server start')}, {campaign.gpu_hours:.3g} GPU hours"),
        ("Baseline", str(campaign.baseline)),
        ("Kept", ", ".join(f"attempt {number}" for number in campaign.kept) or "nothing"),
        *(("Dropped", each) for each in dropped),
        ("Command", str(campaign.command) if campaign.kept else ""),
        ("Together", f"experiment {campaign.final} tests it against the baseline" if campaign.final else ""),
        *((f"Round {each.number}", _found(each)) for each in campaign.rounds),
    )
    if campaign.attempts:
        rows = [
            [str(a.number), str(a.round), a.outcome or "under way", str(a.experiment or ""), _title(a)]
            for a in campaign.attempts
        ]
        yield Heading("Attempts", "`attempt` gives one in full.")
        yield Grid(("#", "Round", "Outcome", "Experiment", "Change"), rows, ">><><")
    yield Heading("Experiments")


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
    yield Heading(f"Attempt {number}", _title(attempt))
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


def _found(captured: Round) -> str:
    found = [
        f"{each.rule} ("
        + ("no bound)" if each.bound is None else f"{format_share(each.bound)}, {each.basis})")
        for each in captured.opportunities
    ]
    more = f" and {len(found) - _NAMED} more" * (len(found) > _NAMED)
    return f"{', '.join(found[:_NAMED]) or 'no findings'}{more}, in {captured.capture}"


def _title(attempt: Attempt) -> str:
    return f"{attempt.proposal.rule}: {attempt.proposal.name} ({attempt.proposal.kind})"


def _stated(*rows: Row) -> Labelled:
    return Labelled([(label, text) for label, text in rows if text])
