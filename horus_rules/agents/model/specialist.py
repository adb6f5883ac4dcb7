"""One consultation: a specialist's briefing, its tools, and what comes of the talk."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from pydantic_ai.models import Model

from horus_rules.agents.briefing import Advice, Briefing
from horus_rules.agents.campaign import Consultation
from horus_rules.agents.model.drafts import Drafts
from horus_rules.agents.model.evidence import Evidence
from horus_rules.agents.model.prompts import instructions, situation
from horus_rules.agents.model.proposing import Proposing
from horus_rules.agents.model.source import Sources
from horus_rules.agents.model.talk import Talk, finish
from horus_rules.agents.model.tools import Function, Toolbox
from horus_rules.agents.model.transcript import Transcript
from horus_rules.lab.verify.pilot_agent import AgentTable
from horus_rules.masking import Masker


def advise(briefing: Briefing, table: AgentTable, folder: Path, model: Model) -> Advice:
    briefing = replace(briefing, masker=Masker([*briefing.masker.literals, table.key()]))
    masker, place = briefing.masker, {"round": briefing.round, "area": briefing.area}
    stem = f"round-{briefing.round}-{briefing.area}"
    transcript = Transcript(folder / "transcripts", stem, **place, model=masker.text(table.model))
    with ExitStack() as stack:
        evidence, sources = Evidence(briefing, stack), Sources(briefing)
        proposing = Proposing(briefing, table, sources)
        drafts = Drafts(briefing, folder / "drafts" / transcript.path.stem)
        tools: list[Function] = [*evidence.tools, *sources.tools, *proposing.tools, drafts.draft_rule, finish]
        talk = Talk(model, table, Toolbox(tools, masker), transcript, masker)
        ended = talk.hold(instructions(briefing, table), situation(briefing))
    consultation = Consultation(
        round=briefing.round,
        area=briefing.area,
        transcript=str(transcript.path.relative_to(folder)),
        rules=[str(path.relative_to(folder)) for path in drafts.saved],
        turns=talk.turns,
        tokens=talk.tokens,
        refused=talk.refused,
        ended=ended,
    )
    return Advice(proposing.made, consultation)
