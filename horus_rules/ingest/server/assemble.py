"""Adds the servers' tables to a graph of traces."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from horus_rules.engines.source import SourceIndex
from horus_rules.graph.hardware import Catalogue
from horus_rules.graph.model import Graph, Numbering
from horus_rules.graph.rows import Row, table_of
from horus_rules.graph.schema import NODES
from horus_rules.graph.series import link_series
from horus_rules.graph.table import follow
from horus_rules.ingest.facts import MemoryUse
from horus_rules.ingest.server import samples
from horus_rules.ingest.server.flags import dependency_rows, flag_rows, site_rows
from horus_rules.ingest.server.gauges import correct_gauges
from horus_rules.ingest.server.grouping import MANIFEST, Record, Server
from horus_rules.ingest.server.hardware import add_hardware
from horus_rules.ingest.server.held_up import set_aside
from horus_rules.ingest.server.models import layout_of, model_row
from horus_rules.ingest.server.schedule import add_schedules
from horus_rules.masking import mask_text

_DEVICE_FLAGS = ("device", "device_config", "device_config.device_type")
_ACCOUNTED = ("weights", "kv_cache", "graphs", "activations")


def add_servers(
    graph: Graph,
    servers: Sequence[Server],
    records: Sequence[Record],
    index: SourceIndex | None,
    hardware: Sequence[Path] = (),
    gpu: str | None = None,
) -> None:
    texts: Numbering[str] = Numbering()
    texts.add_all(graph.texts)
    notes = graph.notes
    notes.origin = notes.origin or _first_moment(servers)
    graph["steps"].server = follow(graph["hosts"].server, graph["steps"].host)

    own = [_own_rows(server, notes.origin, index) for server in servers]
    rows: dict[str, list[Row]] = {
        name: [{**row, "server": number} for number, tables in enumerate(own) for row in tables[name]]
        for name in ("samples", "gpu_samples", "flags", "figures", "memory", "notices", "links")
    }
    rows["dependencies"] = list(dependency_rows(index, rows["flags"])) if index else []
    graph.tables |= {name: table_of(name, each, texts) for name, each in rows.items()}
    notices = [notice for record in records for notice in record.facts.notices]
    graph.tables |= {
        "sites": table_of(
            "sites", site_rows(index, notices, graph["kernels"], texts) if index else [], texts
        ),
        "totals": table_of(
            "totals", (vars(total) for record in records for total in record.facts.totals), texts
        ),
        "benchmarks": table_of("benchmarks", _benchmark_rows(records), texts),
    }
    add_schedules(graph, servers, texts)
    for number, server in enumerate(servers):
        if not samples.are_scraped(server):
            continue
        if server.first("engine") == "sglang":
            correct_gauges(graph["samples"], graph["batches"], number, server.first("kv_tokens"))
        pauses = ((start - notes.origin, end - notes.origin) for start, end in server.paused)
        set_aside(graph["samples"], number, pauses)
    for name in ("samples", "gpu_samples", "batches"):
        link_series(graph[name], NODES[name].series)

    described: list[Row] = []
    models: list[Row] = []
    for server, tables in zip(servers, own, strict=True):
        settings = {flag["name"]: flag["effective"] or flag["requested"] for flag in tables["flags"]}
        layout = layout_of(server, settings)
        row = _server_row(server, tables["samples"], tables["flags"]) | (vars(layout) if layout else {})
        if model := model_row(server, settings, layout, tables["memory"], notes.warnings):
            row["architecture"] = len(models)
            models.append(model)
        described.append(row)
    graph.tables["models"] = table_of("models", models, texts)
    table = graph.tables["servers"] = table_of("servers", described, texts)
    add_hardware(graph, servers, Catalogue(hardware), gpu, texts)
    periods = [
        _period(graph, number, server, own[number]["samples"]) for number, server in enumerate(servers)
    ]
    table.first, table.last, table.serving_start, table.serving_end = (
        np.array(periods, np.int64).reshape(-1, 4).T
    )
    table.serving_reason = texts.add_all("the time in which it served" for _ in servers)
    graph.texts = texts.all()

    engines = {row["engine"] for row in described} - {None}
    notes.engine = engines.pop() if len(engines) == 1 else notes.engine
    if index:
        notes.source_engine, notes.source_version = index.engine, index.engine_version
    notes.records_gc = any(server.recordings for server in servers)
    stated = {r.path: r.facts.gpus for server in servers for r in server.shared if r.kind == MANIFEST}
    counted = [
        row["gpus"]
        for row, server in zip(described, servers, strict=True)
        if not any(stated.get(record.path) for record in server.shared)
    ]
    known = [count for count in (*stated.values(), *counted) if count is not None]
    notes.gpus = sum(known) if known else None


def _own_rows(server: Server, origin: int, index: SourceIndex | None) -> dict[str, list[Any]]:
    facts = [record.facts for record in sorted(server.records, key=lambda record: record.is_log)]
    facts += (record.facts for record in server.shared)
    # A name's labels come from one file together, so that positions of two runs are never mixed.
    figures = {
        figure.name: [
            vars(each) | {"label": each.label or None} for each in fact.figures if each.name == figure.name
        ]
        for fact in reversed(facts)
        for figure in {figure.name: figure for figure in fact.figures}.values()
    }
    return {
        "samples": samples.load_rows(server, origin),
        "gpu_samples": samples.gpu_rows(server, origin),
        "flags": list(flag_rows(server, index)),
        "figures": [row for rows in figures.values() for row in rows],
        "memory": list(_memory_rows(server)),
        "notices": [{"text": notice} for fact in facts for notice in fact.notices],
        "links": [vars(link) for link in next((fact.links for fact in facts if fact.links), [])],
    }


def _memory_rows(server: Server) -> Iterator[Row]:
    """Each owner's bytes from one file. NVML knows the server's total, and the log what it is for."""
    by_owner: dict[str, list[MemoryUse]] = {}
    for record in sorted(server.records, key=lambda record: record.is_log):
        by_owner |= {
            o: [u for u in record.facts.memory if u.owner == o]
            for o in {u.owner for u in record.facts.memory}
        }
    for use in (use for uses in by_owner.values() for use in uses):
        accounted = 0
        if use.owner == "unattributed":
            for owner in _ACCOUNTED:
                accounted += max(
                    (u.bytes for u in by_owner.get(owner, []) if u.rank in (None, use.rank)), default=0
                )
        yield vars(use) | {"bytes": max(use.bytes - accounted, 0)}


def _benchmark_rows(records: Sequence[Record]) -> Iterator[Row]:
    for record in records:
        yield from (
            vars(run) | {"length": run.duration, "file": record.path.name} for run in record.facts.benchmarks
        )


def _server_row(server: Server, load: list[Row], flags: list[Row]) -> dict[str, Any]:
    on_cpu = any(flag["name"] in _DEVICE_FLAGS and flag["effective"] == "cpu" for flag in flags)
    return {name: server.first(name) for name in ("engine", "role", "kv_tokens")} | {
        "gpus": 0 if on_cpu else server.first("gpus"),
        "name": server.name,
        "version": server.first("version") or server.first("engine_version"),
        "model": model_name(server.first("model")),
        "replicas": len({row["replica"] for row in load}) or 1,
    }


def model_name(given: str | None) -> str | None:
    """An engine may print the folder that Hugging Face's cache has for the model."""
    cached = re.search(r"/models--([^/]+)/snapshots/", given or "")
    return cached[1].replace("--", "/") if cached else given and mask_text(given)


def _first_moment(servers: Sequence[Server]) -> int:
    """With no trace, times count from the first thing that has a real clock."""
    moments = [
        int(r.requests.start.min()) for server in servers for r in server.recordings if len(r.requests)
    ]
    for record in (record for server in servers for record in server.records if not record.is_log):
        moments += (sample.time for sample in record.facts.samples if sample.time)
        moments += (sample.time for sample in record.facts.gpu_samples if sample.time)
    return min(moments, default=0)


def _period(graph: Graph, number: int, server: Server, load: list[dict[str, Any]]) -> tuple[int, ...]:
    """Its first and last moment, and those of its serving."""
    tables = [graph[name][graph[name].server == number] for name in ("samples", "gpu_samples", "requests")]
    recorded = [table for table in tables if len(table)]
    first = min((int(table.start.min()) for table in recorded), default=0)
    last = max((int(table.end.max()) for table in recorded), default=0)
    if server.measured:
        start, end = (moment - graph.notes.origin for moment in server.measured)
        return min(first, start), max(last, end), start, end
    busy = [row for row in load if samples.is_busy(row)]
    if len(tables[-1]) or not busy:
        return first, last, first, last
    return first, last, min(row["start"] for row in busy), max(row["end"] for row in busy)
