"""Shares the rows of the screen among the lanes."""

from dataclasses import dataclass
from itertools import pairwise

from horus_rules.diagnose.timeline.chart import Chart, Lane
from horus_rules.tui.timeline.view import View

_TALLEST_RANK, _TALLEST_GAUGE = 4, 4
_NARROWEST_LABEL = 13


@dataclass(frozen=True)
class Band:
    """A lane's place. With no lane it is a blank row, or one that says what is out of sight."""

    lane: Lane | None
    label: str
    height: int = 1


def label_width(chart: Chart, width: int) -> int:
    labels = [
        f"{_label(lane, 0)} {'9,999' if lane.gauge else lane.figure}" for lane in (*chart.lanes, *chart.load)
    ]
    labels += (_label(child, 1) for lane in chart.lanes for child in lane.children[:4])
    return min(max(_NARROWEST_LABEL, width // 9, *map(len, labels)) + 1, width * 2 // 5)


def bands(view: View, room: int) -> list[Band]:
    """Evidence stays on top and the load beneath, if they leave room. The rest follows the cursor."""
    marks = [(view.marks, 0)] if view.marks else []
    tree, load = view.tree, [(lane, 0) for lane in view.chart.load]
    if len(marks + tree + load) <= room:
        return _spread([*marks, *tree], load, room)
    if len(load) > room // 2:
        tree, load = tree + load, []
    shown = max(room - len(marks + load) - 1, 1)
    place = next((n for n, (lane, _) in enumerate(tree) if lane is view.lane), view.scrolled)
    first = view.scrolled = max(min(max(view.scrolled, place - shown + 1), place, len(tree) - shown), 0)
    more = (f"↑ {first}" * bool(first), f"↓ {len(tree) - first - shown}" * (first + shown < len(tree)))
    return [
        *(Band(lane, _label(lane, depth)) for lane, depth in marks + tree[first : first + shown]),
        Band(None, f"  {' '.join(filter(None, more))} more"),
        *(Band(lane, _label(lane, 0)) for lane, _ in load),
    ]


def _spread(tree: list[tuple[Lane, int]], load: list[tuple[Lane, int]], room: int) -> list[Band]:
    """Spare rows go in turn to ranks, to gauges, and to a blank row before each of them."""
    every, spare = tree + load, room - len(tree + load)
    ranks, gauges = [lane for lane, _ in tree if lane.is_rank], [lane for lane, _ in load]
    heights = dict.fromkeys(ranks + gauges, 1)
    spaced = {lane for lane, _ in every[1:] if lane in heights}
    spaced |= {lane.children[0] for lane in ranks if lane.is_open}
    spaced |= {lane for (_, before), (lane, depth) in pairwise(tree) if before and not depth}
    if len(spaced) > spare:
        spaced = set(gauges[:1]) if tree and spare else set()
    spare -= len(spaced)
    for height in range(2, room):
        for group, tallest in ((ranks, _TALLEST_RANK), (gauges, _TALLEST_GAUGE if len(tree) > 1 else room)):
            if height <= tallest and len(group) <= spare:
                spare -= len(group)
                heights |= {lane: heights[lane] + 1 for lane in group}
    return [
        band
        for lane, depth in every
        for band in [Band(None, "")] * (lane in spaced)
        + [Band(lane, _label(lane, depth), heights.get(lane, 1))]
    ]


def _label(lane: Lane, depth: int) -> str:
    arrow = ("▾ " if lane.is_open else "▸ ") if lane.children else "  "
    return f"{' ' * depth}{arrow}{f'{lane.side} ' if lane.side and not depth else ''}{lane.name}"
