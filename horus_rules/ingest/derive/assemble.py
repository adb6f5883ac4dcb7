"""Turns one file's trace into a graph."""

import numpy as np

from horus_rules.engines.signatures import identify_engine
from horus_rules.graph.model import Graph, Notes
from horus_rules.graph.schema import NODES, id_columns
from horus_rules.graph.table import MISSING, Array, Table, concat, follow, groups, missing, runs
from horus_rules.graph.vocabulary import CallKind, Cause, SpanKind
from horus_rules.ingest.derive import names
from horus_rules.ingest.derive.host_steps import host_period, host_steps
from horus_rules.ingest.derive.launches import find_replays, link_launches
from horus_rules.ingest.derive.nesting import enclosing, nest, thread_key
from horus_rules.ingest.derive.ranges import StepRanges
from horus_rules.ingest.derive.screening import screen
from horus_rules.ingest.derive.serving import Period
from horus_rules.ingest.derive.step_table import assign_host_events, number_steps
from horus_rules.ingest.derive.timeline import Timeline, device_timeline
from horus_rules.ingest.trace import Trace, Work

_GAP_COLUMNS = ("start", "end", "cause", "step", "launch", "blocker", "device")


def assemble(trace: Trace) -> Graph:
    screen(trace)
    names.classify_kernels(trace)
    names.classify_calls(trace)
    pauses = names.classify_spans(trace)
    nest(trace)
    link_launches(trace)
    replays = find_replays(trace)
    engine = identify_engine([*trace.texts.all(), trace.command, *(host.name or "" for host in trace.hosts)])

    ranges, activities = StepRanges(trace), trace.activities
    timelines = [
        device_timeline(trace, activities[rows], ranges, pauses, engine is not None)
        for _, rows in runs(activities.device)
    ]
    driving = {timeline.host for timeline in timelines}
    on_hosts = {h: host_steps(trace, h, ranges, pauses) for h in range(len(trace.hosts)) if h not in driving}
    steps = number_steps(timelines, on_hosts)
    for column, dtype in (("step", np.int32), ("disturbed", bool), ("in_sampler", bool)):
        activities.columns[column] = np.concatenate(
            [np.empty(0, dtype), *(t.work.columns[column] for t in timelines)]
        )
    replays.step = activities.step[replays.first_activity]
    assign_host_events(trace, pauses, steps)

    no_steps = steps[:0]
    tables = {
        "devices": _devices(trace, timelines),
        "hosts": _hosts(
            trace, [host_period(trace, h, on_hosts.get(h, no_steps)) for h in range(len(trace.hosts))]
        ),
        "kernels": _kernels(trace),
        "copies": _kept("copies", activities)[activities.work == Work.COPY],
        "replays": replays,
        "gaps": _gaps(trace, timelines),
        "steps": steps,
        "calls": trace.calls,
        "spans": trace.spans,
        "pauses": pauses,
    }
    notes = Notes(
        warnings=trace.warnings,
        engine=engine,
        synthetic=trace.synthetic,
        python_stacks=_records_stacks(trace.spans, pauses),
        graph_capture_only=_only_captures_graphs(trace, steps),
    )
    return Graph({name: _trimmed(name, table) for name, table in tables.items()}, trace.texts.all(), notes)


def _kernels(trace: Trace) -> Table:
    kernels = _kept("kernels", trace.activities)[trace.activities.work == Work.KERNEL]
    kernels.next, kernels.previous = missing(len(kernels)), missing(len(kernels))
    for _, on_device in runs(kernels.device):
        for _, rows in groups(kernels.stream[on_device]):
            ids = rows + on_device.start
            kernels.next[ids[:-1]], kernels.previous[ids[1:]] = ids[1:], ids[:-1]
    kernels.span = follow(trace.calls.parent, kernels.launch)
    kernels.shape = np.where(kernels.in_graph, MISSING, follow(trace.spans.shape, kernels.span))
    # Filled in once all ranks, and the source, are together.
    kernels.source = missing(len(kernels))
    kernels.collective, kernels.late = missing(len(kernels)), np.zeros(len(kernels), bool)
    kernels.transfer, kernels.wait = missing(len(kernels), np.int64), missing(len(kernels), np.int64)
    return kernels


def _gaps(trace: Trace, timelines: list[Timeline]) -> Table:
    for device, timeline in enumerate(timelines):
        timeline.gaps.device = np.full(len(timeline.gaps), device, np.int32)
    blank = Table(**{name: missing(0, np.int64) for name in _GAP_COLUMNS})
    gaps = concat([timeline.gaps.only(*_GAP_COLUMNS) for timeline in timelines] or [blank])
    late = np.flatnonzero((gaps.cause != Cause.QUEUED) & (gaps.launch != MISSING))
    # The middle half, since a gap starts and ends a little outside the work that caused it.
    margin = (gaps.end[late] - gaps.start[late]) // 4
    thread = thread_key(trace.calls).take(gaps.launch[late])
    gaps.span = missing(len(gaps))
    gaps.span[late] = enclosing(trace.spans, thread, gaps.start[late] + margin, gaps.end[late] - margin)
    return gaps


def _devices(trace: Trace, timelines: list[Timeline]) -> Table:
    devices = _periods(trace, [timeline.period for timeline in timelines])
    devices.name = trace.texts.add_all(device.name for device in trace.devices)
    devices.host = np.array([timeline.host for timeline in timelines], np.int32)
    return devices


def _hosts(trace: Trace, periods: list[Period]) -> Table:
    hosts = _periods(trace, periods)
    hosts.name = trace.texts.add_all(host.name for host in trace.hosts)
    hosts.server = missing(len(hosts))
    hosts.pid = np.array([MISSING if host.pid is None else host.pid for host in trace.hosts], np.int64)
    return hosts


def _periods(trace: Trace, periods: list[Period]) -> Table:
    times = ("first", "last", "serving_start", "serving_end")
    columns: dict[str, Array] = {
        name: np.array([getattr(p, name) for p in periods], np.int64) for name in times
    }
    return Table(**columns, serving_reason=trace.texts.add_all(period.reason for period in periods))


def _records_stacks(spans: Table, pauses: Table) -> bool:
    """By the frames themselves, since the header says so whether or not there are any."""
    return bool(((spans.kind == SpanKind.PYTHON) & ~np.isin(spans.name, pauses.name)).any())


def _only_captures_graphs(trace: Trace, steps: Table) -> bool:
    """Launches made during capture are recorded, and run nothing."""
    calls, activities = trace.calls, trace.activities
    idle_launches = (calls.kind == CallKind.LAUNCH).sum() - (activities.work == Work.KERNEL).sum()
    captures = (calls.kind == CallKind.CAPTURE).any() and not activities.in_graph.any()
    return bool(captures and idle_launches > 0 and (not len(steps) or idle_launches > len(activities)))


def _trimmed(name: str, table: Table) -> Table:
    if not NODES[name].is_event:
        return table
    table.duration = table.end - table.start
    return _kept(name, table)


def _kept(name: str, table: Table) -> Table:
    kept = {field.name for field in NODES[name].fields} | {*id_columns(name), "host_start"}
    return table.only(*(column for column in table.columns if column in kept))
