"""Tells a server's start-up from its serving, in a capture of the whole process."""

import numpy as np

from horus_rules.graph.table import Array, Table
from horus_rules.graph.vocabulary import Direction
from horus_rules.ingest.derive.stream import Marks, Stream
from horus_rules.units import MS

_WEIGHT_BYTES = 64 * 2**20
_PAUSE_AFTER_WARM_UP = 500 * MS
_LONGEST_WARM_UP = 9  # SGLang sends itself a request for eight tokens


def end_of_graph_capture(stream: Stream, capture_times: Array, landmarks: Array) -> int:
    """The position after the last graph capture that has no more passes before it than after."""
    captures = stream.position_at(np.sort(capture_times))
    before = np.searchsorted(landmarks, captures)
    at_start_up = captures[(2 * before <= len(landmarks)) & (captures < len(stream))]
    return int(at_start_up[-1]) if len(at_start_up) else 0


def loads_weights(stream: Stream, steps: Table) -> bool:
    """Whether far more was uploaded before the first pass than any step uploads."""
    events = stream.events
    uploaded = np.where(events.direction == Direction.TO_DEVICE, events.bytes, 0)
    usual = np.median(stream.total(uploaded, steps.first, steps.stop))
    return bool(
        uploaded[: stream.model.first_from(steps.first[:1])[0]].sum() >= max(_WEIGHT_BYTES, 10 * usual)
    )


def count_warm_up_passes(stream: Stream, steps: Table) -> int:
    """Leading passes that size the memory (they write no KV cache), or that a long pause sets apart."""
    first, stop = steps.first, steps.stop
    writes_cache = stream.family("kv_write").count(first, stop) + stream.opaque.count(first, stop) > 0
    dummies = int(writes_cache.argmax())

    pauses = Marks(stream.events.idle_before >= _PAUSE_AFTER_WARM_UP)
    after_pause = 1 + np.flatnonzero(pauses.count(stop[:-1], first[1:] + 1))
    short = (after_pause - dummies <= _LONGEST_WARM_UP) & (4 * after_pause <= len(steps) - after_pause)
    return max([dummies if 2 * dummies <= len(steps) else 0, *after_pause[short].tolist()])
