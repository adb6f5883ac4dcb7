"""Reads files into one graph."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from horus_rules.errors import ForeignFileError
from horus_rules.graph.model import Graph
from horus_rules.ingest.collectives import match_collectives
from horus_rules.ingest.derive.assemble import assemble
from horus_rules.ingest.files import Advance, Kind, kind_of
from horus_rules.ingest.inputs import InputFile
from horus_rules.ingest.merge import merge
from horus_rules.ingest.oddities import oddities_of_file, oddities_of_run
from horus_rules.ingest.ranks import RankClues, assign_ranks, rank_clues
from horus_rules.ingest.trace import Trace
from horus_rules.units import counted

Progress = Callable[[str, float], None]  # what is being done, and the share of the whole that is done

_READING = 0.85  # of a file's time; the rest is deriving


@dataclass
class _Part:
    file: InputFile
    kind: Kind
    graph: Graph
    clues: list[RankClues]
    diagnostics: list[str]


@dataclass
class _Skipped:
    by_reason: defaultdict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))

    def add(self, file: InputFile, reason: str) -> None:
        self.by_reason[reason].append(file.path)

    def warnings(self) -> list[str]:
        return [
            f"Skipped {counted(len(paths), 'file')} ({reason}): {', '.join(path.name for path in paths[:3])}"
            + (", ..." if len(paths) > 3 else ".")
            for reason, paths in self.by_reason.items()
        ]


def load(files: Sequence[InputFile], progress: Progress) -> Graph:
    skipped = _Skipped()
    parts = _without_doubles(_read_all(files, skipped, progress), skipped)
    if not parts:
        raise ForeignFileError(files[0].folder or files[0].path, "the folder holds no GPU trace")
    file_warnings = [
        f"{part.file.path.name}: {warning}" if len(parts) > 1 else warning
        for part in parts
        for warning in (*part.graph.notes.warnings, *oddities_of_file(part.graph))
    ]

    graph = merge([part.graph for part in parts])
    devices = graph["devices"]
    ranks = assign_ranks([clue for part in parts for clue in part.clues])
    devices.rank = np.arange(len(devices)) if ranks is None else np.array(ranks, np.int64)
    match_collectives(graph["kernels"])

    graph.notes.inputs = [(str(part.file.path), part.kind) for part in parts]
    graph.notes.warnings = [
        *oddities_of_run(graph, [line for part in parts for line in part.diagnostics]),
        *(["The traces do not tell their ranks apart, so ranks follow the inputs' order."] * (ranks is None)),
        *skipped.warnings(),
        *file_warnings,
    ]
    return graph


def _read_all(files: Sequence[InputFile], skipped: _Skipped, progress: Progress) -> list[_Part]:
    sizes = np.array([file.path.stat().st_size + 1 for file in files])
    shares = sizes / sizes.sum()
    paths = {file.path for file in files}
    parts = []
    for file, share, done in zip(files, shares, np.cumsum(shares) - shares, strict=True):

        def advance(
            read: float, name: str = file.path.name, share: float = share, done: float = done
        ) -> None:
            progress(f"Reading {name}", done + share * read * _READING)

        try:
            kind = kind_of(file.path)
            if kind == "nsys-rep" and file.folder and file.path.with_suffix(".sqlite") in paths:
                skipped.add(file, "its export is beside it")
                continue
            advance(0)
            trace = _read(file.path, kind, advance)
        except ForeignFileError:
            if not file.folder:
                raise
            skipped.add(file, "no trace")
            continue
        graph = assemble(trace)
        parts.append(
            _Part(file, kind, graph, rank_clues(trace, graph["devices"].host.tolist()), trace.diagnostics)
        )
    return parts


def _read(path: Path, kind: Kind, advance: Advance) -> Trace:
    # Each reader brings a library that the other has no use for.
    if kind == "kineto":
        from horus_rules.ingest.readers.kineto import read_kineto

        return read_kineto(path, advance)
    from horus_rules.ingest.readers.nsight import read_nsight

    return read_nsight(path, kind, advance)


def _without_doubles(parts: list[_Part], skipped: _Skipped) -> list[_Part]:
    """Engines leave graph-capture traces, and a merge of all ranks, beside the ranks' own files."""
    any_serving = any(
        len(part.graph["devices"]) and not part.graph.notes.graph_capture_only for part in parts
    )
    merged: set[tuple[int, ...]] = set()
    singles: list[tuple[set[tuple[int, ...]], list[RankClues]]] = []
    kept = []
    for part in sorted(parts, key=lambda part: -len(part.graph["devices"])):
        recordings = _recordings(part.graph)
        if any_serving and part.graph.notes.graph_capture_only:
            skipped.add(part.file, "graph capture, not serving")
        elif recordings and (recordings <= merged or (recordings, part.clues) in singles):
            skipped.add(part.file, "the same recording as another input")
        else:
            merged |= recordings if len(recordings) > 1 else set()
            singles.append((recordings, part.clues))
            kept.append(part.file)
    return [part for part in parts if part.file in kept]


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
