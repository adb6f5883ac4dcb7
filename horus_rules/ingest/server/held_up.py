"""Sets aside the samples in which a capture's own profiler held the server up."""

from collections.abc import Iterable

import numpy as np

from horus_rules.graph.table import MISSING, Table


def set_aside(samples: Table, server: int, pauses: Iterable[tuple[int, int]]) -> None:
    """Those that overlap a pause and saw no token. Their gauges are stale, so they become unknown."""
    still = (samples.server == server) & (samples.generation_rate == 0) & ~(samples.prompt_rate > 0)
    for start, end in pauses:
        held = still & (samples.start < end) & (samples.end > start)
        samples.held_up[held] = True
        samples.running[held] = samples.waiting[held] = MISSING
        for column in (
            samples.kv_usage,
            samples.state_usage,
            samples.prompt_rate,
            samples.generation_rate,
        ):
            column[held] = np.nan
