"""Reads each trace into a graph of its own."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from horus_rules.graph.model import Graph
from horus_rules.ingest.derive.assemble import assemble
from horus_rules.ingest.files import Advance, Kind
from horus_rules.ingest.fragments import keep_trusted
from horus_rules.ingest.in_place import read_each
from horus_rules.ingest.merge import shift
from horus_rules.ingest.ranks import RankClues, rank_clues
from horus_rules.ingest.server.grouping import Servers
from horus_rules.ingest.server.pauses import Place, Process, add_collections
from horus_rules.ingest.survey import Survey
from horus_rules.ingest.trace import Trace
from horus_rules.progress import Progress

_READING = 0.85  # of a file's time; the rest is deriving


@dataclass
class Part:
    path: Path
    graph: Graph
    clues: list[RankClues]
    diagnostics: list[str]
    base: int
    cut: str | None  # as in `Trace`


def read_traces(found: Survey, servers: Servers, progress: Progress) -> list[Part]:
    def advance(name: str, done: float, share: float, read: float) -> None:
        progress(f"Reading {name}", done + share * read * _READING)

    sizes = np.array([file.size + 1 for file, _ in found.traces])
    shares = sizes / max(sizes.sum(), 1)
    recorded = defaultdict(list)
    for path, each in found.recordings.items():
        process = Process(each.pid, each.host, Place.of(found.files[path]), each.pauses)
        recorded[servers.index_of(path)].append(process)
    reads, advances = [], []
    for (file, kind), share, done in zip(found.traces, shares, np.cumsum(shares) - shares, strict=True):
        server = servers.index_of(file.path)
        collect = partial(add_collections, place=Place.of(file), processes=recorded[server])
        advances.append(partial(advance, file.path.name, done, share))
        reads.append(
            (file, partial(_part, file.path, kind, server, collect, None if file.remote else advances[-1]))
        )

    parts = []
    for (file, _), tell, part in zip(reads, advances, read_each(reads), strict=True):
        tell(1)
        if part is None:
            found.skip(file.path, "not a kind that is read")
            continue
        if part.cut:
            found.partial[file.path] = part.cut
        parts.append(part)
    _lend_base(parts)
    return _without_doubles(parts, found)


def _part(
    name: Path,
    kind: Kind,
    server: int | None,
    add_pauses: Callable[[Trace], None],
    advance: Advance | None,
    path: Path,
) -> Part:
    """All that needs only the one file, so it can run on the node that has it."""
    trace = _read(path, kind, advance or (lambda share: None))
    if trace.cut:
        keep_trusted(trace)
    add_pauses(trace)
    graph = assemble(trace)
    if server is not None:
        graph["hosts"].server[:] = server
    clues = rank_clues(trace, graph["devices"].host.tolist())
    return Part(name, graph, clues, trace.diagnostics, trace.base, trace.cut)


def _lend_base(parts: list[Part]) -> None:
    """Some versions write the clock's base after the events, where a cut loses it. Ranks share theirs."""
    if len(bases := {part.base for part in parts} - {0}) == 1:
        for part in parts:
            if part.cut and not part.base and len(part.graph["devices"]):
                shift(part.graph, *bases)


def _read(path: Path, kind: Kind, advance: Advance) -> Trace:
    # Each reader brings a library that the other has no use for.
    if kind == "kineto":
        from horus_rules.ingest.readers.kineto import read_kineto

        return read_kineto(path, advance)
    from horus_rules.ingest.readers.nsight import read_nsight

    return read_nsight(path, kind, advance)


def _without_doubles(parts: list[Part], found: Survey) -> list[Part]:
    """Engines leave graph-capture traces, and a merge of all ranks, beside the ranks' own files."""
    any_serving = any(
        len(part.graph["devices"]) and not part.graph.notes.graph_capture_only for part in parts
    )
    cut_copies = _cut_copies(parts)
    merged: set[tuple[int, ...]] = set()
    singles: list[tuple[set[tuple[int, ...]], list[RankClues]]] = []
    kept = []
    for part in sorted(parts, key=lambda part: -len(part.graph["devices"])):
        recordings = _recordings(part.graph)
        if any_serving and part.graph.notes.graph_capture_only:
            found.skip(part.path, "graph capture, not serving")
        elif part.path in cut_copies:
            found.skip(part.path, "the start of another input")
        elif recordings and (recordings <= merged or (recordings, part.clues) in singles):
            found.skip(part.path, "the same recording as another input")
        else:
            merged |= recordings if len(recordings) > 1 else set()
            singles.append((recordings, part.clues))
            kept.append(part.path)
    return [part for part in parts if part.path in kept]


def _cut_copies(parts: list[Part]) -> list[Path]:
    """Such as a file that is still being compressed. Its processes and their starts are in whole files."""
    if not any(part.cut for part in parts):
        return []
    starts = [(part, {each[:2] for each in _recordings(part.graph)}) for part in parts]
    whole = {each for part, own in starts if not part.cut for each in own}
    return [part.path for part, own in starts if part.cut and own and own <= whole]


def _recordings(graph: Graph) -> set[tuple[int, ...]]:
    """Each device's process, extent and kernel time."""
    devices, kernels, pids = graph["devices"], graph["kernels"], np.append(graph["hosts"].pid, 0)
    return {
        (
            pids[host],
            devices.first[device],
            devices.last[device],
            kernels.duration[kernels.device == device].sum(),
        )
        for device, host in enumerate(devices.host)
    }
