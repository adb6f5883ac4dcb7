"""What a specialist is told. Our words are in the instructions, and all others' are framed as data."""

import shlex
from pathlib import Path
from string import Template

from horus_rules.agents.briefing import Briefing
from horus_rules.agents.campaign import Attempt
from horus_rules.agents.model.tools import as_data
from horus_rules.agents.replies import bounded_json
from horus_rules.diagnose.report import Finding
from horus_rules.graph.vocabulary import ENGINE_NAMES
from horus_rules.lab.verify.pilot_agent import AgentTable
from horus_rules.units import counted

_SUBJECTS = {
    "kernels": "GPU kernels, their fusion, and collectives",
    "speculation": "speculative decoding",
    "kv": "the KV cache, its size and its reuse",
    "scheduling": "batching, admission and the order of prefill and decode",
    "parallelism": "how the model and the requests are shared among GPUs",
    "host": "the CPU's work between steps",
    "graphs": "CUDA graphs and compilation",
}
_MOST_EVIDENCE = 3


def instructions(briefing: Briefing, table: AgentTable) -> str:
    return Template(Path(__file__).with_name("instructions.md").read_text(encoding="utf-8")).substitute(
        area=briefing.area,
        subject=_SUBJECTS[briefing.area],
        engine=ENGINE_NAMES[briefing.workshop.engine.name],
        turns=counted(table.turns, "turn"),
        tokens=counted(table.tokens, "token"),
        proposals=counted(table.proposals, "proposal"),
    )


def situation(briefing: Briefing) -> str:
    report = briefing.report
    server = report.run.model_dump(exclude_none=True) | {
        "command": str(briefing.command),
        "devices": report.gpu_names,
    }
    parts = {
        "The server": server,
        "Your findings, best first": [_finding(each) for each in briefing.findings],
        "Earlier attempts, latest first": [_attempt(each) for each in reversed(briefing.attempts)],
    }
    return "\n\n".join(
        f"{title}:\n{as_data(bounded_json(briefing.masker.document(part), 'Go by these.'))}"
        for title, part in parts.items()
    )


def _finding(finding: Finding) -> dict[str, object]:
    return {
        "finding": finding.rule,
        **finding.model_dump(include={"message", "basis", "confidence"}),
        "bound": finding.bound and round(finding.bound, 3),
        "evidence": [
            each.model_dump(include={"name", "count", "time_ns", "where"}, exclude_none=True)
            for each in finding.evidence[:_MOST_EVIDENCE]
        ],
        "remedies": [
            {"name": remedy.name, "changes": [f"{each.action} {each.spelling}" for each in remedy.changes]}
            | remedy.model_dump(include={"advice", "kernel"}, exclude_none=True)
            for remedy in finding.remedies
        ],
    }


def _attempt(attempt: Attempt) -> dict[str, object]:
    proposal = attempt.proposal
    told = {
        "title": proposal.name,
        "finding": proposal.rule,
        "set": shlex.join(proposal.configuration.words),
        "unset": proposal.configuration.without,
        "patched": sorted({edit.file for edit in proposal.edits}),
        "kernel": proposal.kernel and proposal.kernel.model_dump(exclude={"source"}),
        "outcome": attempt.outcome or "waiting",
        "why": attempt.reason,
    }
    return {name: value for name, value in told.items() if value}
