"""The lines above and beneath the lanes: which chart, what is under the cursor, and what the colours mean."""

from collections.abc import Sequence

import numpy as np
from textual.content import Content
from textual.style import Style

from horus_rules.diagnose.timeline.chart import Chart, Stretch
from horus_rules.diagnose.timeline.events import Event, Fact, facts_of
from horus_rules.diagnose.timeline.kinds import KINDS
from horus_rules.render.names import short_name
from horus_rules.tui.text import plain
from horus_rules.tui.timeline.axis import exactly
from horus_rules.tui.timeline.palette import Palette, letter_of, paint_of
from horus_rules.tui.timeline.view import View
from horus_rules.units import format_duration, format_share, format_value

_MUTED = "$foreground 65%"
_LONGEST_NAME = 400


def heading(charts: Sequence[Chart], current: Chart, view: View | None, width: int) -> Content:
    tabs = [
        plain(f" {chart.name} ", "bold underline $text-primary" if chart is current else _MUTED).stylize(
            Style.from_meta({"@click": f"screen.chart({number})"})
        )
        for number, chart in enumerate(charts)
    ]
    note = plain(current.note if view else "")
    if view and view.marks:
        place = plain(f"{view.mark + 1:,} of {len(view.marks):,}  ", "bold $text-warning")
        note = place + plain(view.marks.about)
    every = Content("").join([*tabs, plain("  ")])
    # Where both do not fit, the other charts are one key away.
    if every.cell_length + note.cell_length > width and note:
        every = Content("").join([tabs[charts.index(current)], plain(" ")])
    return every + note


def details(view: View, palette: Palette, width: int) -> Content:
    """Four lines."""
    lane, event = view.lane, view.event
    about = plain(f"{lane.side}: " * bool(lane.side) + lane.about, _MUTED)
    if not lane.is_ready and not event:
        return about
    lines = [plain(f"Nothing at {exactly(view.moment - lane.shift)}", _MUTED), about]
    if event:
        lines = [_title(view, event, palette), _facts(view, event) + plain("  ") + about]
    if lane.is_ready:
        for title, stretch in (("Column", view.under_cursor), ("In view", (view.start, view.end))):
            lines.append(_make_up(view, title, stretch, palette, width))
    return Content("\n").join(lines)


def _title(view: View, event: Event, palette: Palette) -> Content:
    name = short_name(event.name, _LONGEST_NAME)
    shown = _swatch(event.kind, palette) + plain(name, "bold")
    kind = event.kind.replace(".", " ") if event.table in ("kernels", "spans", "calls", "pauses") else ""
    shown += plain(f"  {kind.split()[-1]}" if kind else "", _MUTED)
    if not view.is_chosen and (count := len(view.lane.track.between(*view.under_cursor))) > 1:
        shown += plain(f"  the largest of {count:,} here", _MUTED)
    return shown


def _facts(view: View, event: Event) -> Content:
    parts = [
        plain(format_duration(event.end - event.start), "bold")
        + plain(f" at {exactly(event.start - view.lane.shift)}")
    ]
    parts += map(_fact, facts_of(view.lane.graph, event))
    return Content("  ").join(parts)


def _fact(fact: Fact) -> Content:
    value = format_value(fact.value, {"duration": "ns"}.get(fact.unit, fact.unit))
    text = (
        str(fact.value)
        if fact.name in ("thread", "stream")
        else short_name(value)
        if fact.name == "host in"
        else value
    )
    return plain(f"{fact.name.replace('_', ' ')} ", _MUTED) + plain(text)


def _make_up(view: View, title: str, stretch: Stretch, palette: Palette, width: int) -> Content:
    """Also the key to the colours. It has as many kinds as fit, the largest first."""
    lane, length = view.lane, stretch[1] - stretch[0]
    line = plain(f"{title:<8}{format_duration(length):>8} ", _MUTED)
    if lane.gauge:
        (mean,), (known,) = lane.levels(np.array(stretch))
        if not known:
            return line + plain(" no reading", _MUTED)
        partly = f", over the {format_share(known)} that has a reading" * bool(known < 0.995)
        return line + plain(f" mean {format_value(round(float(mean), 3), lane.gauge.unit)}{partly}")
    times = dict(
        zip((KINDS[kind] for kind in lane.track.kinds), lane.track.times(np.array(stretch))[0], strict=True)
    )
    times["not traced"] = lane.untraced(np.array(stretch))[0]
    times["nothing"] = length - sum(times.values())
    kinds = sorted((kind for kind in times if times[kind]), key=lambda kind: -times[kind])
    parts, room = [line], width - line.cell_length
    for number, kind in enumerate(kinds):
        name = kind if kind.startswith("idle.") else kind.rpartition(".")[2]
        text = f"{name} {format_share(times[kind] / length)}"
        if (room := room - len(text) - 3) < len(" +10") * (number < len(kinds) - 1):
            parts.append(plain(f"+{len(kinds) - number}", _MUTED))
            break
        parts.append(Content.assemble(_swatch(kind, palette), text))
    return Content(" ").join(parts)


def _swatch(kind: str, palette: Palette) -> Content:
    if kind == "not traced":
        return plain("· ", _MUTED)
    if kind == "nothing" or paint_of(kind) == "idle":
        return plain("□ ", _MUTED)
    if not palette.has_colour:
        return plain(letter_of(kind), "reverse") + plain(" ")
    return plain("■ ", palette.colour(paint_of(kind)).hex)
