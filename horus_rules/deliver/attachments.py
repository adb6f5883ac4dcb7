"""Packs a campaign's record, and the patches, kernels, captures and transcripts that it names."""

from dataclasses import dataclass, field
from pathlib import Path

from horus_rules.agents.campaign import FILE_NAME, Campaign, Consultation
from horus_rules.agents.proposals import Proposal
from horus_rules.deliver.packer import Packer, plain_name


@dataclass(frozen=True)
class Attachments:
    campaign: Campaign | None = None  # whose paths count from the bundle
    patches: dict[int, str] = field(default_factory=dict)
    kernels: dict[int, str] = field(default_factory=dict)


def pack_campaign(packer: Packer, original: Campaign, folder: Path) -> Attachments:
    campaign = packer.scrubber.record(original)
    packed = Attachments(campaign)
    for attempt, before in zip(campaign.attempts, original.attempts, strict=True):
        if before.diff:
            name = f"patches/{attempt.number:02}-{plain_name(attempt.proposal.name)[:40]}.diff"
            packed.patches[attempt.number] = packer.text(
                name, _header(campaign) + packer.code(before.diff, name)
            )
        if attempt.change and before.change and before.change.package:
            name = (
                f"kernels/{plain_name(Path(before.change.package).name)}"  # its proof may look for this name
            )
            if found := packer.package(folder / before.change.package, name):
                packed.kernels[attempt.number] = found
            attempt.change = attempt.change.model_copy(update={"package": name})
        if before.proposal.has_model_code and packer.scrubber.quotes_a_prompt(_written(before.proposal)):
            packer.cautions.append(
                f"The code of attempt {attempt.number} shares text with your prompts, and code is never cut. "
                "Read it before you pass this on."
            )
    for each, captured in zip(campaign.rounds, original.rounds, strict=True):
        each.capture = packer.capture(folder / captured.capture, f"captures/round-{each.number}")
    for number, (talk, held) in enumerate(
        zip(campaign.consultations, original.consultations, strict=True), 1
    ):
        _pack_talk(packer, talk, held, folder, f"{number:02}-{plain_name(talk.area)}")
    campaign.notebook = ""
    packer.record(FILE_NAME, campaign)
    return packed


def _pack_talk(packer: Packer, talk: Consultation, original: Consultation, folder: Path, stem: str) -> None:
    source = folder / original.transcript
    talk.transcript = packer.prose(source, f"transcripts/{stem}{plain_name(source.suffix)}") or ""
    drafts = (
        packer.prose(folder / rule, f"drafts/{stem}-{number}-{plain_name(Path(rule).name)}")
        for number, rule in enumerate(original.rules, start=1)
    )
    talk.rules = [*filter(None, drafts)]


def _written(proposal: Proposal) -> str:
    return "\n".join(
        [*(edit.new for edit in proposal.edits), (proposal.kernel and proposal.kernel.source) or ""]
    )


def _header(campaign: Campaign) -> str:
    """`patch` and `git apply` pass over it."""
    against = " ".join(f"{campaign.engine} {campaign.engine_version or '(version unknown)'}".split())
    how = f"Apply with `patch -p1` in the folder that holds {campaign.engine}/."
    return f"Against {against}, after the patches kept before it.\n{how}\n\n"
