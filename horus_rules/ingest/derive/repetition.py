"""Finds forward passes in a stream with no step ranges: by the sampler, else by the period of the names.

A pass is a row of `first` and `floor`: the positions between which work surely belongs to it.
"""

import numpy as np

from horus_rules.graph.table import MISSING, Array, Table
from horus_rules.ingest.derive.stream import Stream, opens_replay

NO_PASSES = Table(first=np.empty(0, np.int64), floor=np.empty(0, np.int64))
_MATMULS_IN_TWO_LAYERS = 8
_CANDIDATE_NAMES = 64


def passes_by_sampler(stream: Stream, begin: int) -> Table:
    """Each run of model kernels that ends in a token being picked."""
    picks = stream.picks.positions[stream.picks.positions >= begin]
    if not len(picks):
        return NO_PASSES
    # The last row is whatever follows the last pick: a pass that the trace may have cut short.
    opens, floor = np.append(begin, picks + 1), np.append(picks + 1, len(stream))
    depth = stream.model.count(opens, floor)
    opaque = stream.opaque.count(opens, floor) > 0
    visible = depth[:-1][~opaque[:-1] & (depth[:-1] > 0)]
    usual, deep = np.percentile(visible, [50, 90]) if len(visible) else (np.inf, np.inf)
    # A shallow pass is a speculative draft, or the tail of a step that began before the trace.
    whole = opaque | (depth >= deep / 4)
    whole[-1] = opaque[-1] or depth[-1] >= 0.9 * max(usual, deep / 2)
    opens, floor = opens[whole], floor[whole]
    if not len(opens) or np.mean(_has_layers(stream, opens, floor)) < 0.5:
        return NO_PASSES
    opens[1:] = floor[:-1]  # drafts belong to the pass that verifies them
    if whole[-1]:
        floor[-1] = stream.model.positions[-1] + 1
    return Table(first=stream.forward.first_from(opens), floor=floor)


def passes_by_period(stream: Stream, begin: int) -> Table:
    """Cuts at the rarest name that comes at a regular distance, with several layers in between."""
    events = stream.events[begin:]
    # The start of a replay counts as a name, for a graph in which every kernel repeats.
    names = np.where(opens_replay(events), 0, events.name + 1)
    counts = np.bincount(names)
    repeated = np.flatnonzero(counts >= 3)
    for name in repeated[np.argsort(counts[repeated], kind="stable")][:_CANDIDATE_NAMES]:
        marks = begin + np.flatnonzero(names == name)
        lengths = np.diff(marks)
        period = int(np.median(lengths))
        regular = np.mean(np.abs(lengths - period) <= period // 10) >= 0.6
        replays = stream.events.replay[marks]
        within_a_replay = ((replays[1:] == replays[:-1]) & (replays[1:] != MISSING)).any()
        if regular and not within_a_replay and period * len(marks) >= len(events) / 2:
            first = marks - _phase_of_longest_pause(
                stream, marks, min(int(lengths.min()) - 1, marks[0] - begin)
            )
            floor = np.minimum(np.append(first[1:], len(stream)), first + 2 * period)
            whole = floor - first >= 0.9 * min(period, int(lengths.min()))
            first, floor = first[whole], floor[whole]
            if np.mean(_has_layers(stream, first, floor, matmuls_suffice=False)) >= 0.6:
                return Table(first=first, floor=np.maximum(stream.model.last_before(floor), first) + 1)
    return NO_PASSES


def _phase_of_longest_pause(stream: Stream, marks: Array, furthest: int) -> int:
    """How far before its marker a step begins: where the device waits longest, else as early as it can."""
    back = np.arange(furthest, -1, -1)
    pauses = np.median(stream.events.idle_before[marks[1:50, None] - back], axis=0)
    return int(back[pauses.argmax()] if pauses.max() > 5 * np.median(pauses) + 5000 else furthest)


def _has_layers(stream: Stream, first: Array, stop: Array, matmuls_suffice: bool = True) -> Array:
    """Tells a pass from one layer of it, whose router may pick too and whose kernels repeat too."""
    layered: Array = (stream.opaque.count(first, stop) > 0) | (stream.attention.count(first, stop) >= 4)
    layered |= stream.family("kv_write").count(first, stop) >= 2
    if matmuls_suffice:
        layered |= stream.family("gemm", "moe").count(first, stop) >= _MATMULS_IN_TWO_LAYERS
    return layered
