"""Joins the recorder's batches, requests and KV events to the traced steps."""

from collections.abc import Sequence

import numpy as np

from horus_rules.graph.model import Graph, Numbering
from horus_rules.graph.rows import table_of
from horus_rules.graph.table import MISSING, Array, Table, concat, follow, groups, missing
from horus_rules.graph.vocabulary import Phase
from horus_rules.ingest.readers.recording import Recording
from horus_rules.ingest.schedule_match import match_steps
from horus_rules.ingest.server.grouping import Server
from horus_rules.units import counted

_TABLES = ("batches", "requests", "turns", "kv_allocations")


def add_schedules(graph: Graph, servers: Sequence[Server], texts: Numbering[str]) -> None:
    parts = {name: [table_of(name, [], texts)] for name in _TABLES}
    for number, server in enumerate(servers):
        for replica, recording in enumerate(each for each in server.recordings if len(each.steps)):
            first_batch, first_request = (sum(map(len, parts[name])) for name in ("batches", "requests"))
            tables = _tables(recording, graph.notes.origin, first_batch, first_request, texts)
            tables["batches"].step = _join_steps(graph, number, server, recording, first_batch)
            tables["batches"].replica = np.full(len(recording.steps), replica)
            tables["batches"].next = tables["batches"].previous = missing(len(recording.steps))
            tables["kv_allocations"].step = follow(tables["batches"].step, recording.kv.step)
            for name, table in tables.items():
                table.server = np.full(len(table), number)
                parts[name].append(table)
    graph.tables |= {name: concat(tables) for name, tables in parts.items()}
    _describe_steps(graph)


def _tables(
    recording: Recording, origin: int, first_batch: int, first_request: int, texts: Numbering[str]
) -> dict[str, Table]:
    batches, requests, turns, kv = (
        t[:] for t in (recording.steps, recording.requests, recording.batch, recording.kv)
    )
    last = max(
        table.columns[edge].max(initial=0) for table in (batches, requests) for edge in ("start", "end")
    )
    requests.finished, requests.name = requests.end != MISSING, texts.add_all(recording.request_ids)
    kv.start = kv.end = kv.time
    for table in (batches, requests, kv):
        table.start, table.end = (
            table.start - origin,
            np.where(table.end == MISSING, last, table.end) - origin,
        )
        table.duration = table.end - table.start
    for table in (turns, kv):
        table.batch, table.request = _shifted(table.step, first_batch), _shifted(table.request, first_request)
    batches.phase = np.select(
        [batches.prefill_tokens == 0, batches.prefill_tokens >= batches.tokens],
        [Phase.DECODE, Phase.PREFILL],
        Phase.MIXED,
    )
    return dict(zip(_TABLES, (batches, requests, turns, kv), strict=True))


def _shifted(ids: Array, offset: int) -> Array:
    return np.where(ids == MISSING, MISSING, ids + offset)


def _join_steps(graph: Graph, number: int, server: Server, recording: Recording, first_batch: int) -> Array:
    """Sets `batch` on the steps that ran this scheduler's batches, and gives the first step of each batch."""
    steps, hosts = graph["steps"], graph["hosts"]
    step_of = missing(len(recording.steps), np.int64)
    schedulers = {each.pid for each in server.recordings if len(each.steps)}
    for _, rows in groups(np.where(steps.device == MISSING, -1 - steps.host, steps.device)):
        host = steps.host[rows[0]]
        if host == MISSING or hosts.server[host] != number or (steps.batch[rows] != MISSING).any():
            continue
        pid = int(hosts.pid[host])
        if pid in schedulers and pid != recording.pid:  # it runs its own batches
            continue
        traced = steps.only("running", "tokens", "host_start")[rows]
        traced.host_start = traced.host_start + graph.notes.origin
        machines = {each.host for each in server.recordings if each.pid == pid}
        ran = match_steps(recording.steps, traced, same_clock=machines == {recording.host})
        steps.batch[rows] = _shifted(ran, first_batch)
        new = (ran != MISSING) & (step_of[ran] == MISSING)
        step_of[ran[new]] = rows[new]
    return step_of


def _describe_steps(graph: Graph) -> None:
    steps, batches = graph["steps"], graph["batches"]
    joined = steps.batch != MISSING
    for column in ("phase", "running", "waiting", "tokens", "drafted", "accepted"):
        steps.columns[column] = np.where(
            joined, follow(batches.columns[column], steps.batch), steps.columns[column]
        )
    if len(batches) and (alone := int((~joined).sum())):
        graph.notes.warnings.append(
            f"{counted(alone, 'traced step')} could not be matched to the recorder's batches."
        )
