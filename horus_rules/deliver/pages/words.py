"""What several parts of the report say alike."""

import shlex

from horus_rules.agents.campaign import Attempt
from horus_rules.engines.flags import spell
from horus_rules.lab.verify.notebook import Entry
from horus_rules.lab.verify.records import Design
from horus_rules.render.bundle import Tone
from horus_rules.render.experiments.plan import design_rows
from horus_rules.render.wording import measured

_TONES: dict[str | None, Tone] = {"kept": "good", "open": "doubt", "failed": "bad", "rejected": "bad"}


def tone_of(outcome: str | None) -> Tone:
    return _TONES.get(outcome, "plain")


def ratio_of(entry: Entry | None) -> str:
    """Nothing if it has none."""
    if not (entry and (verdict := entry.verdict).ratio):
        return ""
    return measured(verdict.ratio, verdict.interval, verdict.confidence, verdict.valid_pairs)


def design_row(design: Design, label: str) -> str:
    levels = [{key: value for key, value in level.items() if key != "draw"} for level in design.workloads]
    return dict(design_rows(design.model_copy(update={"workloads": levels})))[label]


def change_of(attempt: Attempt) -> str:
    proposal, given = attempt.proposal, attempt.proposal.configuration
    parts = [f"a patch to {file}" for file in dict.fromkeys(edit.file for edit in proposal.edits)]
    parts += [f"the kernel `{proposal.kernel.template}`"] if proposal.kernel else []
    parts += [f"`{shlex.join(given.words)}`"] if given.words else []
    parts += [f"without `{name if name.startswith('-') else spell(name, None)}`" for name in given.without]
    return ", ".join(parts) or proposal.name


def first_line(text: str) -> str:
    """With the likely cause of a failure, and without its log."""
    return " ".join(text.partition("\nThe end of its log:")[0].split())
