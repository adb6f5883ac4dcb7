"""Reads files into one graph."""

from pathlib import Path

import numpy as np

from horus_rules.errors import ForeignFileError
from horus_rules.graph.model import Graph
from horus_rules.ingest.clocks import line_up
from horus_rules.ingest.collectives import match_collectives
from horus_rules.ingest.derive.assemble import assemble
from horus_rules.ingest.derive.passes import describe_passes
from horus_rules.ingest.fragments import end_together
from horus_rules.ingest.inputs import Inputs, common_nodes, lost_warning
from horus_rules.ingest.merge import merge
from horus_rules.ingest.oddities import oddities_of_file, oddities_of_servers, oddities_of_traces
from horus_rules.ingest.ranks import assign_ranks
from horus_rules.ingest.server.assemble import add_servers, model_name
from horus_rules.ingest.server.reconcile import reconcile
from horus_rules.ingest.survey import survey
from horus_rules.ingest.trace import Trace
from horus_rules.ingest.traces import read_traces
from horus_rules.progress import Progress


def load(inputs: Inputs, progress: Progress) -> Graph:
    progress("Looking at the inputs", 0)
    found = survey(inputs.files, inputs.engine_source, inputs.run)
    servers = reconcile(found)
    parts = read_traces(found, servers, progress)
    if not found.kinds:
        first = inputs.files[0]
        raise ForeignFileError(first.folder or first.path, "the folder holds no trace, log or metrics")
    file_warnings = [
        f"{part.path.name}: {warning}" if len(found.kinds) > 1 else warning
        for part in parts
        for warning in (*part.graph.notes.warnings, *oddities_of_file(part.graph))
    ]

    sizes = [{name: len(table) for name, table in part.graph.tables.items()} for part in parts]
    graph = merge([part.graph for part in parts] or [assemble(Trace(Path()))])
    devices, notes = graph["devices"], graph.notes
    clues = [clue for part in parts for clue in part.clues]
    ranks = assign_ranks(clues)
    devices.rank = np.arange(len(devices)) if ranks is None else np.array(ranks, np.int64)
    on_several_nodes = common_nodes(found.files[part.path] for part in parts) == []
    # The same GPU index twice is also a sign of several machines.
    if on_several_nodes or len({clue.device for clue in clues}) < len(clues):
        line_up(graph, sizes)
    else:
        match_collectives(graph["kernels"], several_clocks=False)
    end_together(graph, [bool(part.cut) for part in parts for _ in part.clues])
    add_servers(graph, servers.all, found.records, found.index, inputs.hardware, inputs.gpu)
    describe_passes(graph)

    notes.inputs = [(str(path), kind) for path, kind in found.kinds.items()]
    notes.runs = [
        {"number": number, "judged": number == found.chosen_start, "samples": len(start.samples)}
        | {name: getattr(start, name) for name in ("engine", "version", "kv_tokens")}
        | {"model": model_name(start.model)}
        for number, start in enumerate(found.starts, 1)
    ]
    notes.partial = [*map(str, found.partial)]
    notes.lost_nodes = [*inputs.lost_nodes]
    notes.warnings = [
        *lost_warning(inputs.lost_nodes),
        *(f"{path.name}: " * (len(found.kinds) > 1) + said for path, said in found.partial.items()),
        *(oddities_of_traces(graph, [line for part in parts for line in part.diagnostics]) if parts else ()),
        *oddities_of_servers(graph, found.index),
        *["The traces do not tell their ranks apart, so ranks follow the inputs' order."] * (ranks is None),
        *found.warnings,
        *notes.warnings,
        *found.skipped(),
        *file_warnings,
    ]
    return graph
