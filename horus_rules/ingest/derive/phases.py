"""Infers whether a pass with no range was a prefill or a decode."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from horus_rules.graph.table import MISSING, Array, follow
from horus_rules.graph.vocabulary import FAMILIES, Phase
from horus_rules.ingest.derive.stream import Marks, Stream, opens_replay

_MOST_DECODE_ROWS = 1024
_FEWEST_IN_A_RUN_OF_PREFILLS = 256  # rows
_NEIGHBOURS = 4


def infer_phases(stream: Stream, first: Array, stop: Array, engine_known: bool) -> Array:
    def holds(marks: Marks) -> Array:
        found: Array = marks.count(first, stop) > 0
        return found

    language_model = len(stream.attention) or len(stream.family("kv_write", "rope"))
    language_model = language_model or (len(stream.opaque) and (engine_known or len(stream.picks)))
    if not language_model or len(stream.op("attention_backward")):
        return np.full(len(first), Phase.OTHER)

    events = stream.events
    replays = Marks(opens_replay(events))
    decodes, prefills = holds(stream.op("decode_attention")), holds(stream.op("prefill_attention"))
    # Some back ends use one attention kernel throughout, so a name counts only where steps differ in it.
    if prefills.all() and len(first) > 2 and not decodes.any():
        prefills[:] = False
    if decodes.all() and len(first) > 2 and not prefills.any():
        decodes[:] = False

    return np.select(
        [prefills & decodes, prefills, decodes, _stands_out(stream, first, stop, replays.count(first, stop))],
        [Phase.MIXED, Phase.PREFILL, Phase.DECODE, Phase.PREFILL],
        Phase.DECODE,
    )


def _stands_out(stream: Stream, first: Array, stop: Array, replays: Array) -> Array:
    """Decode steps resemble their neighbours, in compute time and in the rows that a norm kernel is given."""
    events = stream.events
    compute = stream.total(
        (events.end - events.start) * (events.family != FAMILIES.index("comm")), first, stop
    )
    norm = stream.family("norm").first_from(first)
    rows = np.where(norm < stop, follow(events.grid_x, np.minimum(norm, len(stream))), MISSING)
    outlier = (compute > 1.5 * _usual(compute)) | ((_usual(rows) > 0) & (rows > 2 * _usual(rows)))
    outlier |= (rows >= _FEWEST_IN_A_RUN_OF_PREFILLS) & (compute > 4 * np.percentile(compute, 10))
    # Where decode runs as one graph, a step in pieces is no decode, and one in a single graph is.
    if 0 < (replays == 1).mean() < 1:
        outlier = (outlier & (replays == 0)) | (replays > 2)
    stands_out: Array = outlier | (rows > _MOST_DECODE_ROWS)
    return stands_out


def _usual(values: Array) -> Array:
    """The larger of the medians before and after, so that a batch that steps up or down is no outlier."""
    around = sliding_window_view(np.pad(values, _NEIGHBOURS, mode="reflect"), 2 * _NEIGHBOURS + 1)
    usual: Array = np.maximum(
        np.median(around[:, :_NEIGHBOURS], axis=1), np.median(around[:, -_NEIGHBOURS:], axis=1)
    )
    return usual
