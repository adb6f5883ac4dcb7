"""The report of `check`, a part at a time."""

from collections.abc import Iterator
from typing import Literal

from horus_rules.diagnose.answers import SubjectWorking, Why, Working
from horus_rules.diagnose.report import Report
from horus_rules.render import ledger, wording
from horus_rules.render.document import document
from horus_rules.render.layout import Block, Code, Heading, Labelled, Paragraph
from horus_rules.render.ledger import Ledger
from horus_rules.render.sections import FINDINGS, REFERENCE, TOP
from horus_rules.render.terminal import inert
from horus_rules.units import format_share

Section = Literal["overview", "findings", "cleared", "needs", "metrics", "costs", "warnings"]

_CLEARED, _NEEDS, _METRICS = REFERENCE
# Any other heading goes with the one before it.
_BEGINS: dict[str, Section] = {
    FINDINGS: "findings",
    "Set aside": "findings",
    _CLEARED: "cleared",
    "Costs": "costs",
    _NEEDS: "needs",
    _METRICS: "metrics",
    "Warnings": "warnings",
    TOP: "findings",
    "Next experiment": "findings",
}


def report_blocks(report: Report, section: Section | None) -> Iterator[Block]:
    """With no section, the summary."""
    whole, chosen = document(report, verbose=bool(section)), []
    current: Section = "overview"
    for block in whole.blocks:
        current = _BEGINS.get(block.title, current) if isinstance(block, Heading) else current
        if section in (None, current):
            chosen.append(_ledger(block, bool(section)) if isinstance(block, Ledger) else block)
    yield Paragraph(" | ".join(whole.title))
    yield from chosen or [Paragraph(f"This report has nothing under `{section}`.")]


def rule_blocks(report: Report, why: Why) -> Iterator[Block]:
    """One rule's answer, its finding if it has one, and its working where it is worst."""
    yield Heading(why.rule, why.title)
    yield Paragraph(" ".join([why.message, *why.remarks]), why.answer.capitalize())
    for finding in (*report.findings, *report.superseded, *report.suppressed):
        if finding.rule == why.rule:
            names = (f"Remedy {each.name}" for each in finding.remedies)  # by which an experiment takes one
            rows = [row for row in wording.finding_rows(finding, report, verbose=True) if row[0] != "Why"]
            yield Labelled(
                [(next(names) if label in ("Remedy", "Or") else label, text) for label, text in rows]
            )
            yield from (Code(wording.patch_text(p)) for remedy in finding.remedies for p in remedy.patches)
    for subject in why.subjects[:1]:
        yield Heading(f"Working on {_standing(subject)}")
        yield Code("\n".join(_lines([w for w in subject.workings if not w.text.startswith("remedy ")], "")))
    if others := why.subjects[1:]:
        yield Paragraph(", ".join(map(_standing, others)), "Also judged")


def _standing(each: SubjectWorking) -> str:
    state = f"lacks {', '.join(each.lacking)}" if each.lacking else "fires" if each.fires else "does not fire"
    return f"{each.subject} ({state})"


def _lines(workings: list[Working], indent: str) -> Iterator[str]:
    for each in workings:
        outcome = each.shown if each.holds is None else "holds" if each.holds else "fails"
        yield inert(f"{indent}{each.text} -> {outcome}")
        yield from _lines(each.parts, indent + "  ")


def _ledger(block: Ledger, by_rank: bool) -> Labelled:
    shares = ledger.shares(block.devices)
    rows = [(group.name, share + f" ({parts})" * bool(parts)) for group, share, parts in shares]
    for device in block.devices if by_rank else ():
        busy = device.focus.busy_share
        rows.append((f"rank {device.rank}", f"{format_share(busy)} busy"))
    return Labelled(rows)
