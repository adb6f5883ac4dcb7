"""Judges the wait before each step: the scheduler's usual time, a stall, or a server with no requests."""

import numpy as np

from horus_rules.graph.table import Array, Table
from horus_rules.graph.vocabulary import Phase
from horus_rules.ingest.derive.stream import SILENCE
from horus_rules.units import MS, SECOND

_SLOWEST_SCHEDULER = 50 * MS


def judge_waits(wait: Array, steps: Table) -> tuple[Array, Array]:
    """Which waits are unusually long, and which look like a lack of requests. The first step has none.

    Requests in flight resume with decoding, so only a range that says so rules idleness out. Beyond that, a
    scheduler takes about the same time in each step, while requests arrive when they will.
    """
    following = np.arange(len(steps)) > 0
    decodes = following & (steps.phase == Phase.DECODE)
    sample = wait[decodes if decodes.sum() >= 3 else following]
    low, usual, high = np.percentile(sample, [25, 50, 75]) if len(sample) >= 3 else (0, 0, 0)
    unusual = wait >= max(SILENCE, 5 * usual)

    idle_from = min(max(SILENCE, 5 * usual), _SLOWEST_SCHEDULER)
    if high > 2 * low or usual > _SLOWEST_SCHEDULER:
        idle_from = SILENCE if decodes.sum() >= 3 else MS
    in_flight = ~steps.inferred & (steps.phase != Phase.PREFILL)
    return unusual, (wait >= SECOND) | (~in_flight & (wait >= idle_from))
