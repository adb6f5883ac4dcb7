"""Divides one device's work into steps. Work belongs to the step that launched it."""

from dataclasses import dataclass

import numpy as np

from horus_rules.engines.step_ranges import BATCH_COLUMNS
from horus_rules.graph.table import MISSING, Array, Table, missing
from horus_rules.graph.vocabulary import SERVING_PHASES
from horus_rules.ingest.derive import warm_up
from horus_rules.ingest.derive.phases import infer_phases
from horus_rules.ingest.derive.repetition import NO_PASSES, passes_by_period, passes_by_sampler
from horus_rules.ingest.derive.stream import Stream


@dataclass
class Division:
    steps: Table
    source: str  # how they were found, in words
    is_serving: bool
    follows_set_up: bool
    unrecorded: int  # ranges with no work in the trace


def divide(
    work: Table, ranges: Table, pytorch_ranges: Table, captures: Array, engine_known: bool
) -> Division:
    """Sets the work's `step`, `preparing` up to the first model kernel, and `in_sampler` after the last."""
    stream = Stream(work)
    if (work.launch == MISSING).all():  # only the overlap in time is left, and that misleads
        ranges, pytorch_ranges = ranges[:0], pytorch_ranges[:0]
    ranges = ranges[ranges.phase != MISSING]
    landmarks = stream.position_at(ranges.start) if len(ranges) else stream.picks.positions
    begin = warm_up.end_of_graph_capture(stream, captures, landmarks)

    steps, source = _passes(stream, ranges, pytorch_ranges, begin)
    _delimit(stream, steps, begin)
    recorded = steps.stop > steps.first
    steps = steps[recorded]
    follows_set_up = len(steps) > 0 and (begin > 0 or warm_up.loads_weights(stream, steps))
    if follows_set_up:
        steps = steps[warm_up.count_warm_up_passes(stream, steps) :]

    steps.inferred = np.full(len(steps), "phase" not in steps.columns)
    if "phase" not in steps.columns:
        steps.phase = (
            infer_phases(stream, steps.first, steps.stop, engine_known) if len(steps) else missing(0)
        )
        for column in (*BATCH_COLUMNS, "host_duration"):
            steps.columns.setdefault(column, missing(len(steps), np.int64))
        steps.host_start = stream.events.launched[steps.first]
    steps.host_start = np.minimum(steps.host_start, stream.events.launched[steps.first])
    _assign(work, stream, steps)
    columns = (*BATCH_COLUMNS, "inferred", "host_start", "host_duration")
    is_serving = bool(np.isin(steps.phase, SERVING_PHASES).any())
    return Division(
        steps.only(*columns), source, is_serving, is_serving and follows_set_up, int((~recorded).sum())
    )


def _passes(stream: Stream, ranges: Table, pytorch_ranges: Table, begin: int) -> tuple[Table, str]:
    if len(passes := _from_ranges(stream, ranges, begin)):
        return passes, "marked by the engine"
    if len(passes := passes_by_sampler(stream, begin)):
        return passes, "inferred from the sampler's kernels"
    if len(passes := _from_ranges(stream, pytorch_ranges, begin)):
        return passes, "marked by PyTorch's profiler"
    if len(passes := passes_by_period(stream, begin)):
        return passes, "inferred from the kernels' repetition"
    return NO_PASSES[:], ""


def _from_ranges(stream: Stream, ranges: Table, begin: int) -> Table:
    passes = ranges.only(*BATCH_COLUMNS)
    passes.first, passes.floor = stream.position_at(ranges.start), stream.position_at(ranges.end)
    passes.host_start, passes.host_duration = ranges.start, ranges.end - ranges.start
    return passes[passes.first >= begin]


def _delimit(stream: Stream, steps: Table, begin: int) -> None:
    """Shares out what lies between two passes, by setting `stop` and moving `first` back.

    A step runs through its sampler to the copy of the chosen tokens; the rest prepares the next step.
    """
    first = steps.first
    limit = np.append(first[1:], len(stream))[: len(first)]
    floor = np.minimum(steps.floor, limit)
    pick = stream.picks.last_before(limit)
    picked = pick >= first
    sampled = np.where(picked, pick + 1, floor)
    result = stream.to_host.first_from(sampled)
    copied = (result < limit) & (stream.silences.first_from(sampled) > result)
    closed = np.maximum(np.where(copied, result + 1, sampled), floor)

    # Where nothing closes a step, or a silence parts it from the next, it keeps what trails it.
    silence = stream.silences.first_from(closed)
    keeps_tail = ~(picked | copied)
    keeps_tail[-1:] = stream.model.count(closed[-1:], limit[-1:]) == 0
    steps.stop = np.where(silence <= limit, silence, np.where(keeps_tail, limit, closed))

    opens = np.maximum(
        np.append(begin, steps.stop[:-1])[: len(first)], stream.silences.last_before(first + 1)
    )
    # Model kernels before the first range are an earlier step's, whose range the profiler missed.
    foreign = stream.model.count(opens[:1], first[:1]) + stream.picks.count(opens[:1], first[:1]) > 0
    opens[:1] = np.where(foreign, first[:1], opens[:1])
    steps.first = np.minimum(opens, first)


def _assign(work: Table, stream: Stream, steps: Table) -> None:
    position = np.empty(len(stream), np.int64)
    position[stream.order] = np.arange(len(stream))
    step = np.searchsorted(steps.first, position, side="right") - 1
    inside = position < np.append(steps.stop, 0)[step]
    work.step = np.where(inside, step, MISSING).astype(np.int32)
    forward = stream.forward.first_from(steps.first)
    last_preparing = np.where(forward < steps.stop, forward, steps.first)
    work.preparing = inside & (position <= np.append(last_preparing, 0)[step])

    # With speculation a step samples more than once, so a pick closes a sampler as the step's end does.
    closers = np.sort(np.append(stream.picks.positions + 1, steps.stop))
    opens = stream.model.last_before(closers) + 1
    edges = np.bincount(opens, minlength=len(stream) + 1) - np.bincount(closers, minlength=len(stream) + 1)
    work.in_sampler = (np.cumsum(edges) > 0)[position] & inside & ~work.preparing
