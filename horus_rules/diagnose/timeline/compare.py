"""Lays the baseline, as `before`, beside the run, as `after`, on one scale."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import zip_longest

from horus_rules.diagnose.steps import median_steps
from horus_rules.diagnose.timeline.chart import Chart, Lane, around
from horus_rules.graph.model import Graph
from horus_rules.graph.table import Table
from horus_rules.units import format_duration


def compared(before: Chart, after: Chart, old: Graph, new: Graph) -> Chart:
    """The median steps of a phase start together, or with no phase in common the focus windows do."""
    of_old, of_new = median_steps(old), median_steps(new)
    if (phase := next((phase for phase in of_new if phase in of_old), None)) is None:
        first, second, what = before.focus, after.focus, "Focus window"
    else:
        first, second = (
            around((graph["steps"].start[step], graph["steps"].end[step]))
            for graph, step in ((old, of_old[phase]), (new, of_new[phase]))
        )
        what = f"Median {phase.name.lower()} step"
    shift = second[0] - first[0]
    lengths = [format_duration(end - start) for start, end in (first, second)]
    return Chart(
        "Compare",
        _paired(before.lanes, after.lanes, shift),
        _paired(before.load, after.load, shift),
        whole=around(after.whole, (before.whole[0] + shift, before.whole[1] + shift)),
        home=around(second, (second[0], first[1] + shift)),
        focus=after.focus,
        zero=second[0],
        note=f"{what}: {lengths[0]} before, {lengths[1]} after",
    )


def on_side(lanes: Iterable[Lane], side: str, shift: int = 0) -> list[Lane]:
    """Copies. The baseline's rows are not the run's, so no event of the run is at home in them."""
    return [
        replace(
            lane,
            cut=partial(_pieces, lane),
            side=side,
            shift=shift,
            is_open=False,
            children=on_side(lane.children, side, shift),
            holds=lane.holds if side == "after" else lambda table, row: False,
        )
        for lane in lanes
    ]


def _pieces(lane: Lane) -> Table:
    return lane.track.pieces


def _paired(before: list[Lane], after: list[Lane], shift: int) -> list[Lane]:
    pairs = zip_longest(on_side(before, "before", shift), on_side(after, "after"))
    lanes = [lane for pair in pairs for lane in pair if lane]
    tops: dict[str, float] = {}
    for lane in lanes:
        if lane.gauge:
            tops[lane.name] = max(lane.gauge.top, tops.get(lane.name, 0))
    for lane in lanes:
        lane.gauge = lane.gauge and replace(lane.gauge, top=tops[lane.name])
    return lanes
