"""Writes the names of the events that are wide enough, and marks where each begins."""

import re
import zlib

import numpy as np

from horus_rules.diagnose.timeline.chart import Lane
from horus_rules.diagnose.timeline.events import Event
from horus_rules.diagnose.timeline.kinds import KINDS
from horus_rules.graph.table import MISSING, Array
from horus_rules.render.names import short_name
from horus_rules.tui.timeline.cells import Cell, Rows, clipped, write
from horus_rules.tui.timeline.palette import SHADES, Palette, letter_of, paint_of
from horus_rules.units import format_duration

EDGE = "▏"
_OVERHANG = 0.25  # of a column, which an event may lack and still be written on
_SHORTEST_NAME, _LONGEST_NAME = 3, 200
_BEFORE_THE_LAST_PART = re.compile(r".*(: |::)")


def write_names(rows: Rows, lane: Lane, edges: Array, palette: Palette) -> None:
    if lane.gauge or not len(lane.track.pieces):
        return
    if lane.is_single:
        _write_beside(rows[0], lane.event(0), edges, palette)
        return
    track, step, width = lane.track, edges[1] - edges[0], len(edges) - 1
    found = np.unique(track.at(edges[:-1] + step // 2))
    found = found[found != MISSING]
    firsts = np.ceil((track.pieces.start[found] - edges[0]) / step - _OVERHANG).astype(int)
    stops = np.floor((track.pieces.end[found] - edges[0]) / step + _OVERHANG).astype(int).clip(0, width)
    for piece, first, stop in np.column_stack([found, firsts, stops])[stops - firsts.clip(0) > 1].tolist():
        paint, edge, first = (
            paint_of(KINDS[track.pieces.kind[piece]]),
            EDGE if first >= 0 else " ",
            max(first, 0),
        )
        event = lane.event(piece) if stop - first > _SHORTEST_NAME else None
        text, middle = _fitted(event, stop - first - 1) if event else "", (len(rows) - 1) // 2
        if paint == "idle":
            write(rows[middle], first + 1, text, palette.style("idle", "lane"))
            continue
        # A stack of frames is all of one kind, so each name has its own shade.
        shade = zlib.crc32(ascii(event.name).encode()) % SHADES if event and event.table == "spans" else 0
        for number, row in enumerate(rows):
            said = edge + text * (number == middle)
            write(
                row,
                first,
                said.ljust(stop - first) if event else said,
                palette.written_on(paint, shade=shade),
            )


def _fitted(event: Event, room: int) -> str:
    name = short_name(event.name, _LONGEST_NAME)
    shortest = _BEFORE_THE_LAST_PART.sub("", name) or name
    if event.table == "steps":
        shortest = letter_of(event.kind) + name.rpartition(" ")[2]
    forms = (f"{name}  {format_duration(event.end - event.start)} ", name, shortest)
    # Half a number would be another number.
    return next(
        (form for form in forms if len(form) <= room),
        "" if event.table == "steps" else clipped(shortest, room),
    )


def _write_beside(row: list[Cell], event: Event, edges: Array, palette: Palette) -> None:
    """After the event, else before it, else inside it."""
    step, width = edges[1] - edges[0], len(row)
    first, stop = np.clip(
        [(event.start - edges[0]) // step, (event.end - 1 - edges[0]) // step + 1], 0, width
    )
    room = max(first, stop - first - 1, width - stop) - 1
    if room < _SHORTEST_NAME or first == stop:
        return
    text = clipped(short_name(event.name, _LONGEST_NAME), room)
    if width - stop > len(text):
        write(row, stop + 1, text, palette.style("text", "lane"))
    elif first > len(text):
        write(row, first - len(text) - 1, text, palette.style("text", "lane"))
    else:
        write(row, first + 1, text, palette.written_on(paint_of(event.kind)))
