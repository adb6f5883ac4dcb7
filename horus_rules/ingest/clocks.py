"""Puts the traces of several machines on one clock, by the collectives that their ranks left together."""

from collections.abc import Sequence

import numpy as np

from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Array, follow, groups
from horus_rules.ingest.collectives import ONE_MACHINE, match_collectives
from horus_rules.ingest.merge import TIMES, shift
from horus_rules.units import counted, format_duration

_FEWEST_SHARED = 8  # collectives; fewer may have met by chance


def line_up(graph: Graph, sizes: Sequence[dict[str, int]]) -> None:
    """Matches collectives and moves each file as a whole. `sizes` has each file's rows in each table.

    Drift is allowed for in matching, and left in the times, so that every length stays as it was measured.
    """

    def of_rows(table: str, of_files: Array) -> Array:
        return np.repeat(of_files, [size[table] for size in sizes])

    match_collectives(graph["kernels"], several_clocks=True)
    ahead = _clocks_ahead(graph, of_rows("devices", np.arange(len(sizes))), len(sizes))
    if not ahead.any():
        return
    for name in sizes[0]:
        table, by = graph[name], of_rows(name, ahead)
        # `host_start` is set against the recorder, which is on the machine's own clock.
        for column in table.columns.keys() & {*TIMES} - {"host_start"}:
            table.columns[column] = table.columns[column] - by
    first = int(graph["devices"].first.min())
    shift(graph, -first)
    graph.notes.origin += first
    match_collectives(graph["kernels"], several_clocks=True)  # the rare ones, which only their time tells
    graph.notes.warnings.append(
        f"The machines' clocks differ by up to {format_duration(np.ptp(np.append(ahead, 0)))}, so "
        f"{counted(int(np.count_nonzero(ahead)), 'trace')} had to be lined up by the collectives."
    )


def _clocks_ahead(graph: Graph, file_of_device: Array, files: int) -> Array:
    """For each file, how far its clock is ahead of the lowest rank's that a chain of collectives leads to."""
    offsets = _offsets(graph, file_of_device, files)
    ahead: dict[int, int] = {}
    for first in file_of_device[np.argsort(graph["devices"].rank)].tolist():
        reached = [first] * (first not in ahead)
        ahead.setdefault(first, 0)
        for file in reached:
            new = {other: ahead[file] + by for other, by in offsets[file].items() if other not in ahead}
            ahead |= new
            reached += new
    found = np.array([ahead.get(file, 0) for file in range(files)], np.int64)
    return np.where(np.abs(found) > ONE_MACHINE, found, 0)


def _offsets(graph: Graph, file_of_device: Array, files: int) -> list[dict[int, int]]:
    """From each file to those that it shares collectives with: how much later their clocks see them end."""
    kernels = graph["kernels"]
    ids = np.flatnonzero(kernels.collective != MISSING)
    leaders = kernels.collective[ids]
    later = kernels.end[ids] - kernels.end[leaders]
    ours, theirs = (follow(file_of_device, kernels.device[each]) for each in (leaders, ids))
    offsets: list[dict[int, int]] = [{} for _ in range(files)]
    for pair, rows in groups(ours * files + theirs):
        if len(rows) >= _FEWEST_SHARED:
            one, other = divmod(pair, files)
            by = int(np.sort(later[rows])[len(rows) // 2])
            offsets[one][other], offsets[other][one] = by, -by
    return offsets
