"""Numbers the devices. No one source is reliable, so the first that tells them all apart is used."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from horus_rules.ingest.trace import Trace

_IN_LABEL = re.compile(r"(?:\[|_)TP(\d{1,6})")
_IN_FILE_NAME = (re.compile(r"(?<![a-zA-Z])rank[-_]?(\d{1,6})(?!\d)"), re.compile(r"TP-(\d{1,6})(?!\d)"))


@dataclass(frozen=True)
class RankClues:
    label: int | None
    file_name: int | None
    header: int | None
    device: int | None


def rank_clues(trace: Trace, hosts: Sequence[int]) -> list[RankClues]:
    """One for each of the trace's devices, given the host of each."""
    named = next(
        (int(match[1]) for pattern in _IN_FILE_NAME if (match := pattern.search(trace.path.name))), None
    )
    clues = []
    for device, host in zip(trace.devices, hosts, strict=True):
        label = _IN_LABEL.search(f"{device.label} {trace.hosts[host].name if host >= 0 else ''}")
        clues.append(RankClues(int(label[1]) if label else None, named, trace.header_rank, device.index))
    return clues


def assign_ranks(clues: Sequence[RankClues]) -> list[int] | None:
    """None if no source gives each device a rank of its own."""
    for source in ("label", "file_name", "header", "device"):
        ranks = [getattr(clue, source) for clue in clues]
        if None not in ranks and len(set(ranks)) == len(ranks):
            return ranks
    return None
