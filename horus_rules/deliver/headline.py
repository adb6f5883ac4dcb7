"""Which one experiment the first page speaks of. The ratios of several are never put together."""

from collections.abc import Mapping, Sequence

from horus_rules.agents.campaign import Campaign
from horus_rules.deliver.contents import Headline
from horus_rules.lab.verify.notebook import Entry
from horus_rules.lab.verify.records import Run, finished


def headline_of(
    campaign: Campaign | None, entries: Sequence[Entry], runs: Mapping[int, list[Run]]
) -> Headline:
    if campaign:
        known = [entry for entry in entries if entry.id in campaign.experiments]
        peers = [entry for entry in known if entry.design.commands["control"] == campaign.baseline]
        final = next((entry for entry in entries if entry.id == campaign.final), None)
        command = campaign.command if campaign.kept else None
    else:
        latest = standing(entries)
        kept = [entry for entry in latest if entry.verdict.result == "kept"]
        peers = [entry for entry in latest if are_peers(entry, (kept or latest)[-1])]
        final = max((each for each in peers if each in kept), key=_ratio, default=None)
        command = None

    def evidence(entry: Entry) -> tuple[bool, int, bool]:
        has_loads = any(run.levels for run in finished(runs[entry.id], arm="control"))
        return entry == final and bool(entry.verdict.arms), entry.verdict.valid_pairs, has_loads

    reference = max([*filter(None, [final]), *peers[::-1]], key=evidence, default=None)
    return Headline(
        command=final.design.commands["candidate"] if final else command,
        final=final.id if final else None,
        reference=reference.id if reference else None,
    )


def standing(entries: Sequence[Entry]) -> list[Entry]:
    """Of one that was run again, the last."""
    return sorted({entry.key: entry for entry in entries}.values(), key=lambda entry: entry.id)


def are_peers(a: Entry, b: Entry) -> bool:
    """Whether they have one control, one load and one set of targets."""
    first, second = ((e.design.commands["control"], e.design.workloads, e.design.targets) for e in (a, b))
    return first == second


def _ratio(entry: Entry) -> float:
    return entry.verdict.ratio or 0
