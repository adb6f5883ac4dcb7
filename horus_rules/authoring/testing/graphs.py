"""Builds the graph that a test describes. What the test gives holds over whatever would be derived."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import msgspec
import numpy as np

from horus_rules.authoring.testing import owners, timeline
from horus_rules.authoring.testing.defaults import catalogue
from horus_rules.authoring.testing.description import Item
from horus_rules.authoring.testing.draft import Draft
from horus_rules.authoring.testing.expansion import Expansion
from horus_rules.graph.focus import with_window
from horus_rules.graph.model import Graph, Notes
from horus_rules.graph.rows import rows
from horus_rules.graph.schema import NODES
from horus_rules.graph.series import link_series
from horus_rules.graph.table import MISSING
from horus_rules.graph.vocabulary import SpanKind
from horus_rules.graph.window import Window
from horus_rules.ingest.collectives import match_collectives
from horus_rules.ingest.derive.passes.critical_path import mark_critical_paths
from horus_rules.ingest.derive.passes.traits import KernelNames, add_traits


def described_graph(items: Sequence[Item], window: Window, has_baseline: bool = False) -> Graph:
    draft = Draft(Expansion(items))
    run = {name: value for values in draft.values("run") for name, value in values.items()}
    _complete(draft, run)
    given = list(draft.given_fields())
    whole = Graph({n: t for n, t in draft.tables.items() if n != "run"}, draft.texts.all(), Notes())
    whole.notes = _notes(whole, run)
    _derive(whole, draft)
    graph = with_window(whole, window, has_baseline)
    for table, column, mask, values in given:
        if table == "run":
            graph[table].columns[column] = values[-1:]
        elif column != "window":  # which has set the serving period
            graph[table].columns[column] = stored = graph[table].columns[column].astype(values.dtype)
            stored[mask] = values
    return graph


def _complete(draft: Draft, run: dict[str, Any]) -> None:
    owners.link_owners(draft)
    timeline.fill_empty_steps(draft)
    timeline.join_batches(draft)
    timeline.add_turns(draft)
    timeline.mark_replays(draft)
    owners.set_periods(draft)
    timeline.add_idle_time(draft)
    if run.get("launch_calls", True):
        timeline.add_launches(draft)
    timeline.link_spans(draft)
    owners.add_hardware(draft, run)
    owners.describe_servers(draft, run)
    owners.link_sites(draft)
    draft.sort()
    for name, node in NODES.items():
        if node.series:
            link_series(draft[name], node.series)
    timeline.describe_steps(draft)


def _derive(graph: Graph, draft: Draft) -> None:
    """By the code that does so for a trace."""
    kernels = graph["kernels"]
    transfer, wait = (
        np.where(draft.given("kernels", c), kernels.columns[c], MISSING) for c in ("transfer", "wait")
    )
    match_collectives(kernels, several_clocks=False)
    kernels.wait = np.where(transfer == MISSING, kernels.wait, (kernels.duration - transfer).clip(0))
    kernels.transfer = np.where(wait == MISSING, kernels.transfer, (kernels.duration - wait).clip(0))
    if draft.any_named("kernels"):
        add_traits(kernels, KernelNames(graph))
    slack = kernels.slack
    mark_critical_paths(kernels, graph["steps"])
    kernels.critical &= slack == 0


def _notes(graph: Graph, run: dict[str, Any]) -> Notes:
    servers = rows(graph, "servers")
    engines = {server["engine"] for server in servers} - {None}
    kinds = [catalogue().find(each["key"] or "") for each in rows(graph, "hardware")]
    found: dict[str, Any] = {
        "synthetic": True,
        "engine": engines.pop() if len(engines) == 1 else None,
        "gpus": sum(server["gpus"] or 0 for server in servers) or None,
        "python_stacks": bool((graph["spans"].kind == SpanKind.PYTHON).any()),
        "records_gc": bool(len(graph["batches"])),
        "hardware": msgspec.to_builtins(kinds),
    }
    return Notes(**found | {field.name: run[field.name] for field in fields(Notes) if field.name in run})
