"""Turns a lane into cells. A column is as high as it is busy, and has the colours of what fills it."""

from collections.abc import Iterator

import numpy as np
from rich.cells import cell_len
from rich.style import Style

from horus_rules.diagnose.timeline.chart import Lane
from horus_rules.diagnose.timeline.kinds import KINDS
from horus_rules.graph.table import MISSING, Array
from horus_rules.render.names import short_name
from horus_rules.tui.timeline.palette import Palette, letter_of, paint_of
from horus_rules.units import format_duration

Cell = tuple[str, Style]
Rows = list[list[Cell]]  # from the top

BLOCKS = " ▁▂▃▄▅▆▇█"
_EDGE = "▏"
_FEW_EVENTS = 3  # a column with no more is an edge between events, and takes one colour
_OVERHANG = 0.25  # of a column, which an event may lack and still be written on
_SHORTEST_NAME = 3
_FIRST = ("gemm", "moe", "attention", "linear_attention")  # the order of a stack, from the bottom
_LAST = ("replay", "comm", "copy")


def eighths(shares: Array, height: int) -> Array:
    """Each row's fill, from the top. It is rounded to the nearest, but a little never looks like none."""
    level = np.maximum(np.rint(shares * 8 * height), shares > 0).astype(int)
    return np.clip(level - 8 * np.arange(height)[::-1, None], 0, 8)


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
    _write_names(rows, lane, edges, palette)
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
    row[column : column + len(fitting)] = [(each if cell_len(each) == 1 else "?", style) for each in fitting]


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


def _write_names(rows: Rows, lane: Lane, edges: Array, palette: Palette) -> None:
    """Also marks where each wide event begins, since its neighbour may have its colour."""
    track, step, width = lane.track, edges[1] - edges[0], len(edges) - 1
    if lane.note:
        _write_note(rows[0], lane, edges, palette)
        return
    found = np.unique(track.at(edges[:-1] + step // 2))
    found = found[found != MISSING]
    firsts = np.ceil((track.pieces.start[found] - edges[0]) / step - _OVERHANG).astype(int)
    stops = np.floor((track.pieces.end[found] - edges[0]) / step + _OVERHANG).astype(int).clip(0, width)
    for piece, first, stop in np.column_stack([found, firsts, stops])[stops - firsts.clip(0) > 1].tolist():
        kind, room = KINDS[track.pieces.kind[piece]], stop - max(first, 0) - 1
        paint, text = paint_of(kind), ""
        if room >= _SHORTEST_NAME:
            event = lane.event(piece)
            name, length = short_name(event.name, 200), format_duration(event.end - event.start)
            name = name.removeprefix("idle: ") if paint == "idle" and len(name) > room else name
            text = f"{name}  {length}" if len(name) + len(length) + 2 < room else clipped(name, room)
        if paint == "idle":
            write(rows[len(rows) // 2], max(first, 0) + 1, text, palette.style("idle", "lane"))
            continue
        edge = _EDGE if first >= 0 else " "
        for number, row in enumerate(rows):
            said = text if number == (len(rows) - 1) // 2 else ""
            write(row, max(first, 0), edge + said, palette.written_on(paint))


def _write_note(row: list[Cell], lane: Lane, edges: Array, palette: Palette) -> None:
    """On whichever side of the lane's only event has more room, or inside it."""
    if not len(lane.track.pieces):
        return
    event, step, width = lane.event(0), edges[1] - edges[0], len(row)
    first, stop = np.clip(
        [(event.start - edges[0]) // step, (event.end - 1 - edges[0]) // step + 1], 0, width
    )
    room = max(first, stop - first - 1, width - stop) - 1
    if (for_name := room - len(lane.note) - 2) < _SHORTEST_NAME:
        return
    text = f"{clipped(short_name(event.name, 200), for_name)}  {lane.note}"
    if width - stop > len(text):
        write(row, stop + 1, text, palette.style("text", "lane"))
    elif first > len(text):
        write(row, first - len(text) - 1, text, palette.style("text", "lane"))
    else:
        write(row, first + 1, text, palette.written_on(paint_of(event.kind)))
