"""Probes that name no token and no text, and are judged as before."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from horus_rules.lab.quality.record import Probe, Scores

_PARTS = ("prefill", "decode", "rescored")


def anonymous(probes: Sequence[Probe]) -> list[Probe]:
    """Give it all of one experiment's. The gate asks only which ids and digests are equal, so that stays."""
    names: dict[str, str] = {}
    alike: dict[tuple[str, int], list[Scores]] = defaultdict(list)
    for row in (row for probe in probes for part in _PARTS for row in getattr(probe, part)):
        alike[row.sequence, len(row.ids)].append(row)
    ids = {row: own for rows in alike.values() for row, own in zip(rows, _numbered(rows), strict=True)}

    def name(digest: str) -> str:
        return names.setdefault(digest, str(len(names)))

    def scores(row: Scores) -> Scores:
        return row.model_copy(
            update={"prompt": name(row.prompt), "sequence": name(row.sequence), "ids": ids[row]}
        )

    return [
        probe.model_copy(
            update={part: tuple(map(scores, getattr(probe, part))) for part in _PARTS}
            | {"marks": tuple(m.model_copy(update={"questions": name(m.questions)}) for m in probe.marks)}
        )
        for probe in probes
    ]


def _numbered(rows: Sequence[Scores]) -> list[bytes]:
    """Each id becomes the place where it first stands, among all scorings of its position."""
    labels = np.hstack([row.labels for row in rows])
    first = (labels[:, :, None] == labels[:, None, :]).argmax(axis=2).astype("<u4")
    return [part.tobytes() for part in np.hsplit(first, len(rows))]
