"""Corrects SGLang's gauges by the recorder's batches.

It refreshes them only every 40 decode steps, and a prefill sets them to the load before its own requests.
"""

import numpy as np

from horus_rules.graph.table import MISSING, Table
from horus_rules.graph.vocabulary import Phase


def correct_gauges(samples: Table, batches: Table, server: int, kv_tokens: int | None) -> None:
    """The samples must be on the batches' clock, and both must be of one scheduler."""
    own = batches[batches.server == server]
    rows = np.flatnonzero(samples.server == server)
    if not len(own) or own.replica.any() or samples.replica[rows].any():
        return
    latest = np.searchsorted(own.start, samples.end[rows]) - 1
    ran = (latest >= 0) & (own.end[latest] > samples.start[rows])
    rows, latest = rows[ran], latest[ran]
    # A prefill batch leaves out the requests that decode, and the batch after it has them again.
    after = np.minimum(np.arange(len(own)) + (own.phase == Phase.PREFILL), len(own) - 1)
    samples.running[rows] = np.maximum(own.running, own.running[after])[latest]
    samples.waiting[rows] = np.where(
        own.waiting[latest] == MISSING, samples.waiting[rows], own.waiting[latest]
    )
    if kv_tokens:  # a hybrid model's gauge is of its fullest pool, which may be another
        samples.kv_usage[rows] = np.fmax(samples.kv_usage[rows], own.kv_used[latest] / kv_tokens)
