"""Finds what can be trusted in a trace that was cut off.

Kineto writes the host's operators first, and then calls and GPU work in the order of their launch, a buffer
at a time. So the end of the file is no moment of the run, and missing work would pass for an idle GPU.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy

import numpy as np

from horus_rules.graph.intervals import EARLIEST, LATEST
from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Array, Table, groups, runs
from horus_rules.graph.vocabulary import CallKind, SpanKind
from horus_rules.ingest.derive.assemble import assemble
from horus_rules.ingest.trace import Trace, Work
from horus_rules.units import counted, format_duration

_LAUNCHING = (CallKind.LAUNCH, CallKind.GRAPH_LAUNCH, CallKind.COPY)
_FEWEST_STEPS = 3  # with fewer, the profiler's own start cannot be told from a stall
_OPERATORS_IN_A_HOLE = 100  # with no call among them, more than a server runs on the CPU alone


def keep_trusted(trace: Trace) -> None:
    """Leaves the whole steps before the first moment at which something may be missing, and says so."""
    draft, hosts = assemble(deepcopy(trace)), range(len(trace.hosts))
    if trace.has_no_gpu and not len(trace.activities):
        read, noun, steps = len(trace.spans), "host event", draft["steps"]
        until = np.array([_before_last_step(steps[steps.host == host], LATEST) for host in hosts], np.int64)
    else:
        read, noun = len(trace.activities), "GPU event"
        until = np.array([_trusted_until(trace, draft, host) for host in (*hosts, MISSING)])
        trace.activities = trace.activities[trace.activities.start < until[trace.activities.host]]
        # Without its GPU's work, a process would be judged as if it had no GPU.
        until[np.setdiff1d(hosts, trace.activities.host).astype(int)] = EARLIEST
    trace.calls, trace.spans = (_clipped(table, until[table.host]) for table in (trace.calls, trace.spans))

    if len(kept := trace.activities if len(trace.activities) else trace.spans):
        outcome = (
            f"Of its {counted(read, noun)}, the first {len(kept):,} were judged, which cover "
            f"{format_duration(kept.end.max() - kept.start.min())}; after them, work may be missing."
        )
    elif read:
        outcome = f"It holds {counted(read, noun)}, but too few steps that are surely whole to judge any."
    else:
        outcome = "It stops before the GPU's events, which the profiler writes last, so nothing was judged."
    trace.cut = f"{trace.cut} {outcome}"


def end_together(graph: Graph, was_cut: Sequence[bool]) -> None:
    """Ends each device's serving period with those that were cut, since rules set ranks side by side."""
    devices, cut = graph["devices"], np.array(was_cut, bool)
    if cut.any():
        end = devices.serving_end[cut].min()
        beyond = (devices.serving_start < end) & (end < devices.serving_end)
        graph.texts.append("serving, as far as a trace that was cut short goes")
        devices.serving_end[beyond], devices.serving_reason[beyond] = end, len(graph.texts) - 1


def _trusted_until(trace: Trace, draft: Graph, host: int) -> int:
    kernels = trace.activities[trace.activities.work == Work.KERNEL]  # still in the file's order
    writers = [writer for writer, _ in runs(kernels.host)]
    if host not in writers:
        return EARLIEST
    if host != writers[-1] and len(writers) == len(set(writers)):  # ranks merged one after another
        return LATEST
    own = kernels[kernels.host == host]
    # The last launch may be a graph's, of which only some kernels were written.
    last_launch = own[own.correlation == own.correlation[-1]] if own.correlation[-1] > 0 else own[-1:]
    until = min(last_launch.start.min(), *_doubts(draft, host))
    steps = draft["steps"][draft["steps"].host == host]
    if not (
        len(steps) or len(draft["replays"]) or draft.notes.engine
    ):  # no server, so no steps to keep whole
        return int(until)
    return min((_before_last_step(steps[rows], until) for _, rows in runs(steps.device)), default=EARLIEST)


def _doubts(draft: Graph, host: int) -> Iterator[int]:
    """Moments from which work may have run that the file does not hold. None starts before its launch."""
    calls, spans = draft["calls"], draft["spans"]
    own = calls.host == host
    yield calls.start[own].max() if own.any() else LATEST

    lost = own & np.isin(calls.kind, _LAUNCHING)
    launches = np.concatenate([draft[name].launch for name in ("kernels", "copies")])
    lost[launches[launches != MISSING]] = False
    # A whole trace lacks these too: what is launched into a graph's capture, and a memset of no bytes.
    lost &= calls.start > calls.start[own & (calls.kind == CallKind.CAPTURE)].max(initial=EARLIEST)
    lost &= ~np.isin(calls.name, [name for name in np.unique(calls.name) if "Memset" in draft.texts[name]])
    yield calls.start[lost].min(initial=LATEST)

    # Each thread has its own buffers, and they are written in no order. Its operators show where one is lost.
    operators = spans.only("start", "thread")[(spans.host == host) & (spans.kind == SpanKind.OPERATOR)]
    for thread, rows in groups(operators.thread):
        starts, called = operators.start[rows], np.sort(calls.start[own & (calls.thread == thread)])
        calls_before = np.searchsorted(called, starts)
        in_a_hole = np.bincount(calls_before)[calls_before] > _OPERATORS_IN_A_HOLE
        yield starts[in_a_hole | (calls_before == len(called))].min(initial=LATEST)


def _before_last_step(steps: Table, until: int) -> int:
    """Half a step would pass for a short one."""
    starts = steps.start[steps.start < until]
    return int(starts[-1]) if len(starts) > _FEWEST_STEPS else EARLIEST


def _clipped(events: Table, until: Array) -> Table:
    kept = events.start < until
    events.end = np.minimum(events.end, until)
    return events[kept]
