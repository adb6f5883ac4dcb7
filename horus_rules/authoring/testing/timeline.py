"""Adds to described events what a real trace would have: launches, idle time, steps' batches."""

import numpy as np

from horus_rules.authoring.testing.defaults import CALL_NAMES
from horus_rules.authoring.testing.draft import Draft
from horus_rules.authoring.testing.expansion import GPU_WORK
from horus_rules.graph.intervals import Coverage
from horus_rules.graph.schema import NODES
from horus_rules.graph.table import MISSING, Array, Table, concat, count_by, follow, groups
from horus_rules.graph.vocabulary import FAMILIES, CallKind, Cause, Phase, SpanKind, Stage
from horus_rules.units import US

_LAUNCH = 1 * US
_LAUNCHES = {"replays": CallKind.GRAPH_LAUNCH, "kernels": CallKind.LAUNCH, "copies": CallKind.COPY}
_OF_BATCH = ("phase", "running", "waiting", "tokens", "prefill_tokens", "drafted", "accepted")


def fill_empty_steps(draft: Draft) -> None:
    """A device's step with nothing described on the device is busy throughout."""
    steps = draft["steps"]
    held = sum(count_by(draft[name].step, len(steps)) for name in (*GPU_WORK, "gaps"))
    empty = np.flatnonzero((held == 0) & (steps.device != MISSING))
    name = draft.texts.add("other_kernel")
    times = steps[empty].only("start", "end", "device").columns
    draft.append("kernels", len(empty), step=empty, name=name, family=FAMILIES.index("other"), **times)


def join_batches(draft: Draft) -> None:
    """A step and its batch say the same, and a step with a field that only the recorder knows has one."""
    steps = draft["steps"]
    recorded = [draft.given("steps", f.name) for f in NODES["steps"].fields if f.evidence == "recorder"]
    alone = np.flatnonzero(np.any(recorded, axis=0) & (steps.batch == MISSING))
    times = steps[alone].only("start", "end", "server").columns
    steps.batch[alone] = draft.append("batches", len(alone), step=alone, **times)
    batches = draft["batches"]
    joined = np.flatnonzero(batches.step != MISSING)
    steps.batch[batches.step[joined]] = joined
    for column in _OF_BATCH:
        stated = follow(draft.given("batches", column), steps.batch, False)
        draft.fill("steps", column, np.where(stated, follow(batches.columns[column], steps.batch), MISSING))
        theirs = follow(steps.columns[column], batches.step)
        draft.fill("batches", column, np.where(theirs == MISSING, batches.columns[column], theirs))
    for name in ("steps", "batches"):
        draft.fill(name, "phase", np.where(draft[name].phase == MISSING, Phase.DECODE, draft[name].phase))
    changes = draft["kv_allocations"]
    draft.fill("kv_allocations", "batch", _or_else(changes.batch, follow(steps.batch, changes.step)))
    draft.fill("kv_allocations", "step", _or_else(changes.step, follow(batches.step, changes.batch)))


def add_turns(draft: Draft) -> None:
    """A request inside a batch, or a batch inside a request, has one token's turn."""
    for inner, outer, edges in (
        ("requests", "batches", ("request", "batch")),
        ("batches", "requests", ("batch", "request")),
    ):
        around = draft.enclosing(inner, outer)
        held = np.flatnonzero(around != MISSING)
        held = held[~np.isin(held, draft.enclosing("turns", inner))]
        draft.append("turns", len(held), tokens=1, **dict(zip(edges, (held, around[held]), strict=True)))


def add_idle_time(draft: Draft) -> None:
    """Whatever is neither work nor a described gap is a gap of unknown cause."""
    devices, taken = draft["devices"], concat([_work(draft), draft["gaps"].only("device", "start", "end")])
    for device in range(len(devices)):
        own = taken[taken.device == device]
        described = Coverage.of(own.start, own.end)
        start = np.append(devices.first[device], described.end)
        end = np.append(described.start, devices.last[device])
        start, end = start[end > start], end[end > start]
        ids = np.flatnonzero(draft["steps"].device == device)
        ids = ids[np.argsort(draft["steps"].end[ids])]
        step = follow(ids, np.searchsorted(draft["steps"].end[ids], end))
        draft.append("gaps", len(start), start=start, end=end, device=device, step=step, cause=Cause.UNKNOWN)


def mark_replays(draft: Draft) -> None:
    inside = sum(count_by(draft[name].replay, len(draft["replays"])) for name in ("kernels", "copies"))
    draft.fill("replays", "opaque", inside == 0)
    for name in ("kernels", "copies"):
        draft.fill(name, "in_graph", draft[name].replay != MISSING)


def add_launches(draft: Draft) -> None:
    """Each begins with its work. A gap has the launch of the work that comes next."""
    for name, kind in _LAUNCHES.items():
        work = draft[name]
        if name != "replays":
            draft.fill(name, "launch", _or_else(follow(draft["replays"].launch, work.replay), work.launch))
        lacking = np.flatnonzero((work.launch == MISSING) & ~draft.given(name, "launch"))
        end = np.minimum(work.start + _LAUNCH, work.end)
        work.launch[lacking] = _add_calls(draft, name, lacking, kind, work.start, end)

    gaps, work = draft["gaps"], concat([draft[name].only("device", "start", "launch") for name in GPU_WORK])
    for device, ids in groups(gaps.device):
        own, ids = work[work.device == device], ids[~draft.given("gaps", "launch")[ids]]
        own = own.sorted_by(own.start)
        following = np.searchsorted(own.start, gaps.end[ids])
        gaps.launch[ids] = follow(own.launch, following)
        if not len(own) or own.launch[-1] != MISSING:
            last = ids[following == len(own)]
            gaps.launch[last] = _add_calls(draft, "gaps", last, CallKind.LAUNCH, gaps.end, gaps.end)


def _add_calls(draft: Draft, table: str, ids: Array, kind: CallKind, start: Array, end: Array) -> Array:
    work = draft[table]
    return draft.append(
        "calls",
        len(ids),
        name=draft.texts.add(CALL_NAMES[kind.name.lower()]),
        kind=kind,
        start=start[ids],
        end=end[ids],
        host=draft["devices"].host[work.device[ids]],
        step=work.step[ids],
        parent=draft.enclosing(table, "spans")[ids],
    )


def link_spans(draft: Draft) -> None:
    kernels, calls, spans = draft["kernels"], draft["calls"], draft["spans"]
    kernels.span = _or_else(follow(calls.parent, kernels.launch), kernels.span)
    draft.fill("kernels", "shape", np.where(kernels.in_graph, MISSING, follow(spans.shape, kernels.span)))
    frame = calls.parent
    for _ in range(len(spans)):
        if not (climbs := (frame != MISSING) & (follow(spans.kind, frame) != SpanKind.PYTHON)).any():
            break
        frame = np.where(climbs, follow(spans.parent, frame), frame)
    draft.fill("calls", "frame", frame)


def describe_steps(draft: Draft) -> None:
    """Once the tables are sorted."""
    steps, kernels, work = draft["steps"], draft["kernels"], _work(draft)
    index, busy = np.zeros(len(steps), np.int64), np.full(len(steps), MISSING)
    for owner, ids in groups(np.where(steps.device == MISSING, -1 - steps.host, steps.device)):
        index[ids] = np.arange(len(ids))
        if owner >= 0:
            own = work[work.device == owner]
            busy[ids] = Coverage.of(own.start, own.end).within(steps.start[ids], steps.end[ids])
    draft.fill("steps", "index", index)
    draft.fill("steps", "busy", busy)
    draft.fill("steps", "host_duration", steps.duration)
    since = steps.start - follow(steps.end, steps.previous)
    draft.fill("steps", "host_gap", np.where((steps.device == MISSING) & (index > 0), since.clip(0), MISSING))
    stage = np.where(kernels.in_sampler, Stage.SAMPLER, Stage.TARGET)
    draft.fill("kernels", "stage", np.where(kernels.step == MISSING, MISSING, stage))


def _work(draft: Draft) -> Table:
    parts = (draft["kernels"], draft["copies"], draft["replays"][draft["replays"].opaque])
    return concat([part.only("device", "start", "end") for part in parts])


def _or_else(ids: Array, others: Array) -> Array:
    return np.where(ids == MISSING, others, ids)
