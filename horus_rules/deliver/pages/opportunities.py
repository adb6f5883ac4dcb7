"""The findings in rank order, what became of each, and those that remain."""

from collections.abc import Iterator

from horus_rules.agents.campaign import Opportunity
from horus_rules.deliver.contents import Bundle
from horus_rules.deliver.pages.history import outcome_of
from horus_rules.deliver.pages.words import tone_of
from horus_rules.render.bundle import Fold, Part
from horus_rules.render.layout import Entry, Labelled, Paragraph, Row
from horus_rules.units import format_share

_BOUNDS = "A bound is the most time that a finding could save, and no promise. Bounds do not add up."


def ranked(bundle: Bundle) -> Iterator[Part]:
    rounds = [each.opportunities for each in bundle.campaign.rounds] if bundle.campaign else []
    first_seen: dict[str, tuple[int, Opportunity]] = {}
    for number, found in enumerate(rounds or [bundle.manifest.findings], start=1):
        for each in found:
            first_seen.setdefault(each.rule, (number, each))
    if not first_seen:
        yield Paragraph("No rule found anything." if rounds else "This bundle has no findings.")
        return
    yield Paragraph(f"Best first{', in the round that first showed each' * (len(rounds) > 1)}. {_BOUNDS}")
    for rank, (number, each) in enumerate(first_seen.values(), start=1):
        outcomes = [outcome for _, outcome in _trials(bundle, each.rule)]
        fate = "kept" if "kept" in outcomes else ", ".join(dict.fromkeys(outcomes)) or "not tried"
        when = f", round {number}" * (len(rounds) > 1)
        yield Fold(
            f"{rank}. {each.title} ({_size(each)}{when})",
            fate,
            tone_of(fate),
            [Labelled(_rows(bundle, each))],
        )


def left(bundle: Bundle) -> Iterator[Part]:
    campaign, final = bundle.campaign, bundle.final
    if campaign and campaign.rounds:
        current = [each for each in campaign.rounds if each.kept == campaign.kept]
        found, is_current = (current or campaign.rounds)[-1].opportunities, bool(current)
        mended = set() if current else {attempt.proposal.rule for attempt in bundle.kept_attempts}
    elif found := bundle.manifest.findings:
        is_current, mended = not final, {final.design.claim.rule} if final and final.design.claim else set()
    else:
        return
    remaining = [each for each in found if each.rule not in mended]
    if is_current:
        whose = "the final command" if bundle.manifest.result.command else "the baseline"
        yield Paragraph(f"What the rules find with {whose}{'.' if remaining else ': nothing.'}")
    else:
        older = " These are from before its last change." * bool(remaining)
        yield Paragraph(f"The final command was not captured, and the bottleneck may have moved.{older}")
    for rank, each in enumerate(remaining, start=1):
        yield Entry(rank, each.title, each.rule, _rows(bundle, each))


def _size(found: Opportunity) -> str:
    return "no bound" if found.bound is None else f"up to {format_share(found.bound)}"


def _rows(bundle: Bundle, found: Opportunity) -> list[Row]:
    rows = [("Finding", found.message)]
    rows.append(
        ("Bound", f"{_size(found)} ({found.basis}, {found.confidence} confidence), by `{found.rule}`")
    )
    rows += [("Remedy", remedy) for remedy in found.remedies]
    tried = ", ".join(f"{name} ({outcome})" for name, outcome in _trials(bundle, found.rule))
    return [*rows, ("Tried", tried or "nothing")]


def _trials(bundle: Bundle, rule: str) -> list[tuple[str, str]]:
    if bundle.campaign:
        attempts = [each for each in bundle.campaign.attempts if each.proposal.rule == rule]
        return [(f"attempt {each.number}", outcome_of(bundle, each)) for each in attempts]
    entries = [each for each in bundle.entries if each.design.claim and each.design.claim.rule == rule]
    return [(f"experiment {each.id}", each.verdict.result) for each in entries]
