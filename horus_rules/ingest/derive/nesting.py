"""Finds the innermost span around each span, call or moment, thread by thread."""

import numpy as np

from horus_rules.graph.table import MISSING, Array, Table, groups, missing, runs
from horus_rules.graph.vocabulary import SpanKind
from horus_rules.ingest.trace import Trace


def nest(trace: Trace) -> None:
    """Sets `parent` on spans and calls, and `frame` on calls."""
    spans, calls = trace.spans, trace.calls
    spans.parent = np.arange(-1, len(spans) - 1, dtype=np.int32)
    spans.parent[[rows.start for _, rows in runs(thread_key(spans))]] = MISSING
    _climb(spans, spans.parent, spans.end)
    calls.parent = enclosing(spans, thread_key(calls), calls.start, calls.end)

    is_own_code = (spans.kind == SpanKind.PYTHON) & ~spans.columns.pop("in_library")
    calls.frame = calls.parent.copy() if is_own_code.any() else missing(len(calls))
    pending = np.flatnonzero(calls.frame != MISSING)
    while len(pending := pending[~is_own_code[calls.frame[pending]]]):
        calls.frame[pending] = spans.parent[calls.frame[pending]]
        pending = pending[calls.frame[pending] != MISSING]


def thread_key(events: Table) -> Array:
    key: Array = events.thread & (1 << 48) - 1
    key |= np.left_shift(events.host, 48, dtype=np.int64)
    return key


def enclosing(spans: Table, thread: Array, start: Array, end: Array) -> Array:
    """The innermost span around each interval on its thread."""
    found = missing(len(start))
    spans_by_thread = dict(runs(thread_key(spans)))
    for key, rows in groups(thread) if spans_by_thread else ():
        if own := spans_by_thread.get(key):
            begun = np.searchsorted(spans.start[own], start[rows], side="right")
            found[rows] = np.where(begun > 0, own.start + begun - 1, MISSING)
    _climb(spans, found, end)
    return found


def _climb(spans: Table, candidate: Array, end: Array) -> None:
    """Moves each candidate, a span that starts early enough, up until it also ends late enough.

    While the parents themselves are being found, each round doubles the distance that a pointer skips.
    """
    pending = np.flatnonzero(candidate != MISSING)
    while len(pending := pending[spans.end[candidate[pending]] < end[pending]]):
        candidate[pending] = spans.parent[candidate[pending]]
        pending = pending[candidate[pending] != MISSING]
