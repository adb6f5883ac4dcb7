"""Turns a lane into cells. A column is as high as it is busy, and has the colours of what fills it."""

import re
from collections.abc import Iterator
from itertools import product, repeat

import numpy as np
from rich.cells import cell_len
from rich.style import Style

from horus_rules.diagnose.timeline.chart import Lane
from horus_rules.diagnose.timeline.kinds import KINDS
from horus_rules.graph.table import Array
from horus_rules.tui.timeline.palette import Palette, letter_of, paint_of

Cell = tuple[str, Style]
Rows = list[list[Cell]]  # from the top

BLOCKS = " ▁▂▃▄▅▆▇█"
_UNUSUAL = re.compile("[^ -~]")
_FEW_EVENTS = 3  # a column with no more is an edge between events, and takes one colour
_FIRST = ("gemm", "moe", "attention", "linear_attention")  # the order of a stack, from the bottom
_LAST = ("replay", "comm", "copy")


def eighths(shares: Array, height: int) -> Array:
    """Each row's fill, from the top. It is rounded to the nearest, but a little never looks like none."""
    level = np.maximum(np.rint(shares * 8 * height), shares > 0).astype(int)
    fills: Array = np.clip(level - 8 * np.arange(height)[::-1, None], 0, 8)
    return fills


def event_cells(lane: Lane, edges: Array, height: int, palette: Palette) -> Rows:
    track = lane.track
    kinds = [KINDS[kind] for kind in track.kinds]
    working = sorted(
        (n for n, kind in enumerate(kinds) if paint_of(kind) != "idle"), key=lambda n: _place(kinds[n])
    )
    rows = [[(" ", palette.style("text", "lane"))] * (len(edges) - 1) for _ in range(height)]
    if working:
        shares = track.times(edges)[:, working] / (edges[1] - edges[0])
        few = np.diff(np.searchsorted(track.pieces.start, edges)) < _FEW_EVENTS
        rows = list(_stacked(shares, few | (height == 1), [kinds[n] for n in working], height, palette))
    untraced = np.flatnonzero(lane.untraced(edges) == np.diff(edges)).tolist()
    for row, column in product(rows, untraced):
        row[column] = ("·", palette.style("muted", faint=True))
    return rows


def gauge_cells(lane: Lane, edges: Array, height: int, palette: Palette) -> Rows:
    """A reading of nothing is a line, no reading is blank, and a column that mostly has none is faint."""
    assert lane.gauge
    means, known = lane.levels(edges)
    styles = [palette.style("sample", "lane", faint=share < 0.5) for share in known.tolist()]
    fills = eighths(np.nan_to_num(means).round(6) / (lane.gauge.top or 1), height).tolist()
    rows = [[(BLOCKS[fill], style) for fill, style in zip(row, styles, strict=True)] for row in fills]
    for column in np.flatnonzero(means.round(6) == 0):
        rows[-1][column] = ("_", palette.style("muted", "lane"))
    return rows


def write(row: list[Cell], column: int, text: str, style: Style) -> None:
    """A character that is not one cell wide would move all that follows it."""
    fitting = text[: max(len(row) - column, 0)]
    row[column : column + len(fitting)] = zip(_UNUSUAL.sub(_one_cell, fitting), repeat(style))


def _one_cell(found: re.Match[str]) -> str:
    return found[0] if cell_len(found[0]) == 1 else "?"


def clipped(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def _place(kind: str) -> int:
    return (
        _FIRST.index(kind) - len(_FIRST) if kind in _FIRST else _LAST.index(kind) + 1 if kind in _LAST else 0
    )


def _stacked(
    shares: Array, plain: Array, kinds: list[str], height: int, palette: Palette
) -> Iterator[list[Cell]]:
    """A cell has two colours at most: those of the two kinds that fill most of its part of the stack."""
    paints, columns = [paint_of(kind) for kind in kinds], np.arange(len(shares))
    largest, tops = shares.argmax(axis=1), np.cumsum(shares, axis=1) * height
    for floor, fills in zip(reversed(range(height)), eighths(shares.sum(axis=1), height), strict=True):
        parts = np.diff(np.clip(tops - floor, 0, 1), axis=1, prepend=0)
        order = np.argsort(-parts, axis=1, kind="stable")
        main, pair = np.where(plain, largest, order[:, 0]), np.sort(order[:, :2], axis=1)
        lower, upper = pair[:, 0], pair[:, -1]
        both = parts[columns, lower] + parts[columns, upper]
        splits = np.where(plain, 0, np.rint(8 * parts[columns, lower] / np.maximum(both, 1e-9)) % 8).astype(
            int
        )
        row = []
        for fill, most, split, low, high in np.column_stack([fills, main, splits, lower, upper]).tolist():
            if fill < 8:
                row.append((BLOCKS[fill], palette.style(paints[most] if fill else "text", "lane")))
            elif not palette.has_colour:
                row.append((letter_of(kinds[most]), palette.written_on(paints[most])))
            elif split and paints[low] != paints[high]:
                row.append((BLOCKS[split], palette.style(paints[low], paints[high])))
            else:
                row.append((BLOCKS[8], palette.style(paints[most], paints[most])))
        yield row
