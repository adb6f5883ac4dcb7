"""Every attempt and every experiment, whatever became of it."""

from collections.abc import Iterator

from horus_rules.agents.campaign import Attempt
from horus_rules.deliver.contents import Bundle, evidence_file
from horus_rules.deliver.pages.words import change_of, first_line, ratio_of, tone_of
from horus_rules.lab.verify.notebook import Entry
from horus_rules.lab.verify.records import ARMS, Run
from horus_rules.render.bundle import Fold, Links, Part
from horus_rules.render.experiments.verdict import verdict_blocks
from horus_rules.render.layout import Bullets, Code, Grid, Heading, Paragraph
from horus_rules.units import format_number, format_wait


def outcome_of(bundle: Bundle, attempt: Attempt) -> str:
    is_dropped = attempt.outcome == "kept" and bundle.campaign and attempt.number not in bundle.campaign.kept
    return "dropped" if is_dropped else attempt.outcome or "unfinished"


def attempts(bundle: Bundle) -> Iterator[Part]:
    if not (campaign := bundle.campaign):
        return
    rows = [
        [str(each.number), _proposal(each), outcome_of(bundle, each), _why(bundle, each)]
        for each in campaign.attempts
    ]
    yield Grid(["#", "Change", "Outcome", "Why"], rows, "><<<") if rows else Paragraph("None was made.")
    if campaign.rechecks:
        yield Heading("Taken out again", "To see whether a kept change still pays beside the others.")
        lines = [
            f"Attempt {each.attempt} {'was dropped' if each.dropped else 'stays'}"
            f"{f' (experiment {each.experiment})' * bool(each.experiment)}. {first_line(each.reason)}"
            for each in campaign.rechecks
        ]
        yield Bullets("-", lines)


def experiments(bundle: Bundle) -> Iterator[Part]:
    if bundle.entries:
        yield Paragraph("Each ratio is against that experiment's own control.")
    for entry in bundle.entries:
        outcome, reason = _cut_short(bundle, entry) or (entry.verdict.result, "")
        _, *parts = verdict_blocks(entry.model_copy(update={"stopped": None}) if reason else entry)
        shown = [part for part in _without_the_command([*parts]) if part != Paragraph("")]
        if reason:
            shown[0] = Paragraph(first_line(reason), outcome.capitalize())
        for arm in ARMS:
            shown += [Heading(f"The {arm}"), Code(str(entry.design.commands[arm]))]
        shown += [Heading("Runs"), _runs(bundle.runs[entry.id]), _links(entry)]
        tag = outcome + f", x{entry.verdict.ratio or 0:.3f}" * bool(entry.verdict.ratio)
        role = " (the final command)" * (entry == bundle.final)
        if bundle.campaign and entry.id not in bundle.campaign.experiments:
            role = " (not of this run of `optimize`)"
        yield Fold(f"Experiment {entry.id}{role}: {entry.design.name}", tag, tone_of(outcome), shown)


def _cut_short(bundle: Bundle, entry: Entry) -> tuple[str, str] | None:
    """How and why a campaign ended it after a screen. The notebook calls that open."""
    if not bundle.campaign or entry.verdict.result != "open" or entry.verdict.pairs:
        return None
    ends = [
        (str(a.outcome), a.reason) for a in bundle.campaign.attempts if a.experiment == entry.id and a.outcome
    ]
    ends += [
        ("a screen only", each.reason) for each in bundle.campaign.rechecks if each.experiment == entry.id
    ]
    return next(reversed(ends), None)


def _without_the_command(parts: list[Part]) -> list[Part]:
    """A kept experiment ends with "the command to keep", which in a campaign may be only a step."""
    return parts[:-2] if parts[-2:-1] == [Heading("The command to keep")] else parts


def _proposal(attempt: Attempt) -> str:
    proposal = attempt.proposal
    return f"{change_of(attempt)}, for {proposal.rule}{' (by a model)' * (proposal.author == 'model')}"


def _why(bundle: Bundle, attempt: Attempt) -> str:
    parts = [first_line(attempt.reason)]
    if figure := ratio_of(bundle.entry(attempt.experiment)):
        parts.append(f"Experiment {attempt.experiment}: {figure}.")
    elif attempt.screened and attempt.outcome != "screened out":
        parts.append(
            f"Experiment {attempt.experiment}: a screen of x{attempt.screened:.2f}, which is no evidence."
        )
    else:
        parts.append(f"Experiment {attempt.experiment}." if attempt.experiment else "No server ran it.")
    return " ".join(parts).strip()


def _runs(runs: list[Run]) -> Grid:
    rows = [
        [
            str(run.number),
            run.title + f", made in experiment {run.borrowed_from}" * bool(run.borrowed_from),
            run.status,
            format_wait(run.seconds) if run.ended else "",
            f"{run.kv_tokens:,}" if run.served else "",
            " / ".join(format_number(level.whole_run or 0) for level in run.levels),
        ]
        for run in runs
    ]
    return Grid(["#", "Run", "Status", "Took", "KV tokens", "The server's tokens/s"], rows, "><<>>>")


def _links(entry: Entry) -> Links:
    record = evidence_file(entry.id)
    return Links(
        [(record, "Its design and verdict."), (f"{record.rpartition('/')[0]}/", "Its runs' raw data.")]
    )
