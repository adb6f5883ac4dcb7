"""What `optimize` tried, and what came of it."""

from collections.abc import Iterator, Mapping

from horus_rules.agents.campaign import Attempt, Campaign
from horus_rules.agents.preview import Preview
from horus_rules.lab.verify.notebook import Entry
from horus_rules.render.experiments.verdict import unit
from horus_rules.render.layout import Block, Bullets, Code, Heading, Labelled, Paragraph, Row
from horus_rules.render.layout import Entry as Item
from horus_rules.render.wording import measured
from horus_rules.units import counted, format_number, format_share

Entries = Mapping[int, Entry]  # by their numbers in the notebook

_LEFT = 5


def campaign_blocks(campaign: Campaign, entries: Entries) -> Iterator[Block]:
    final = entries[campaign.final] if campaign.final else None
    yield Heading("Result")
    yield Labelled(
        [*_result(campaign, final), ("Stopped", campaign.stopped or "It has not finished."), _spent(campaign)]
    )
    if final and final.verdict.warnings:
        yield Bullets("!", final.verdict.warnings)
    if campaign.attempts:
        yield Heading(
            "What was tried", "Each on top of the changes kept before it; do not multiply the ratios."
        )
        yield from (_attempt(attempt, campaign, entries) for attempt in campaign.attempts)
    if campaign.consultations:
        yield Heading("The model")
        yield Labelled([*_consultations(campaign)])
    if campaign.rounds and (left := campaign.rounds[-1].opportunities):
        yield Heading("Findings in the last capture")
        bounds = ["no bound" if each.bound is None else f"up to {format_share(each.bound)}" for each in left]
        yield Labelled(
            [
                (each.rule, f"{each.title} ({bound}).")
                for each, bound in zip(left[:_LEFT], bounds, strict=False)
            ]
        )
    if campaign.kept:
        is_shown = final and final.verdict.result == "kept"
        yield Heading("The command to keep" if is_shown else "The command, which has no verdict as a whole")
        yield Code(str(campaign.command))


def preview_blocks(plan: Preview) -> Iterator[Block]:
    budget = plan.budget
    limits = [counted(budget.candidates, "candidate")]
    limits += [counted(budget.runs, "start")] if budget.runs else []
    limits += [f"{budget.gpu_hours:g} GPU-hours"] if budget.gpu_hours else []
    code = "runs unasked" if plan.runs_code else "runs only if you approve it at a terminal"
    yield Labelled(
        [
            ("Baseline", str(plan.baseline)),
            ("Budget", f"{', '.join(limits)}. That is at most about {counted(plan.most_starts, 'start')}."),
            (
                "A candidate",
                "1 or 2 starts to screen, and {} to {} more to confirm.".format(*plan.to_confirm),
            ),
            ("Areas", ", ".join(plan.areas) + f"; frozen: {', '.join(plan.frozen)}" * bool(plan.frozen)),
            (
                "Model",
                f"{plan.model}. Its code {code}." if plan.model else "None, so nothing leaves this machine.",
            ),
            ("Folder", plan.folder + ", where it will go on from its last step" * plan.resumes),
        ]
    )
    if plan.candidates is None:
        yield Paragraph(
            "It will capture the baseline first. With `evidence`, this would list the candidates."
        )
        return
    yield Heading(
        "Candidates in the evidence", "Best first. Each kept change brings a new capture and new ones."
    )
    rows = [
        (each.proposal.rule, f"{each.proposal.summary}. {each.refusal or ''}") for each in plan.candidates
    ]
    yield Labelled(rows) if rows else Paragraph("None.")


def _result(campaign: Campaign, final: Entry | None) -> Iterator[Row]:
    if not campaign.kept:
        yield "Kept", "Nothing. Keep the command that you have."
        return
    yield "Kept", "; ".join(campaign.attempt(number).proposal.summary for number in campaign.kept)
    if not final:
        yield "Unconfirmed", "Each won its own experiment, but the whole has not been measured yet."
        return
    if (verdict := final.verdict).result != "kept":
        yield "Unconfirmed", f"Each won its own experiment, but the whole has no verdict. {verdict.reason}"
    if verdict.ratio:
        against = f"against {final.design.baseline['name']}, in experiment {final.id}"
        yield "Measured", f"{_ratio(final)} {against}"
        best = (arm.levels[arm.best] for arm in verdict.arms.values())
        before, after = (
            format_number((each.steady if verdict.metric == "steady" else each.whole_run) or 0)
            for each in best
        )
        yield "Tokens/s", f"{before} before and {after} after, {verdict.metric}, {unit(verdict)}"
    if verdict.gate:
        yield "Answers", f"{verdict.gate.outcome}. {verdict.gate.reason}"


def _spent(campaign: Campaign) -> Row:
    counts = (counted(campaign.candidates, "candidate"), counted(campaign.starts, "start"))
    return (
        "Spent",
        f"{counts[0]}, {counts[1]} of a server, {campaign.gpu_hours:.2g} GPU-hours (a CPU counts as one)",
    )


def _attempt(attempt: Attempt, campaign: Campaign, entries: Entries) -> Item:
    proposal, entry = attempt.proposal, entries.get(attempt.experiment or 0)
    rows = [("For", f"{proposal.rule}, in round {attempt.round}, by the {proposal.author}: {proposal.name}")]
    if entry and entry.verdict.ratio:
        rows.append(("Measured", f"{_ratio(entry)}, in experiment {entry.id}"))
    rows.append(("Result", next(iter(attempt.reason.splitlines()), "Its turn did not come.")))
    rechecks = [each for each in campaign.rechecks if each.attempt == attempt.number]
    rows += [("Dropped" if each.dropped else "Stays", each.reason) for each in rechecks]
    outcome = "dropped" if any(each.dropped for each in rechecks) else attempt.outcome or "not tried"
    return Item(attempt.number, proposal.summary, outcome, rows)


def _consultations(campaign: Campaign) -> Iterator[Row]:
    for talk in campaign.consultations:
        parts = [f"{counted(talk.turns, 'turn')}, {counted(talk.tokens, 'token')}.", talk.ended]
        parts += [f"{counted(len(talk.refused), 'proposal')} refused."] * bool(talk.refused)
        parts += [f"It drafted {rule}." for rule in talk.rules]
        yield f"{talk.area}, round {talk.round}", " ".join(filter(None, [*parts, f"See {talk.transcript}."]))


def _ratio(entry: Entry) -> str:
    verdict = entry.verdict
    return measured(verdict.ratio or 0, verdict.interval, verdict.confidence, verdict.valid_pairs)
