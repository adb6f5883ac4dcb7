"""The ruler above the lanes, and the bar beneath them that says which part of the whole is in sight."""

from decimal import Decimal

from horus_rules.tui.timeline.cells import Cell, write
from horus_rules.tui.timeline.palette import Palette
from horus_rules.tui.timeline.view import View
from horus_rules.units import MS, SECOND, US

_BETWEEN_TICKS = 11  # columns, at least
_LONGEST_TICK = 8
_UNITS = {"s": SECOND, "ms": MS, "us": US, "ns": 1}


def exactly(moment: int, scale: int | None = None) -> str:
    """To the nanosecond, and as `--window` takes it. The unit is the one that suits `scale`."""
    unit = next((name for name, size in _UNITS.items() if abs(scale or moment) >= size), "")
    return f"{Decimal(moment) / _UNITS[unit]:f}{unit}" if moment else "0"


def ruler(view: View, palette: Palette) -> tuple[str, list[Cell]]:
    """Where ticks would be long they count from a moment, which comes first."""
    lengths = (factor * 10**power for power in range(19) for factor in (1, 2, 5))
    apart = next(length for length in lengths if length >= view.step * _BETWEEN_TICKS)
    start, end = view.start - view.chart.zero, view.end - view.chart.zero
    ticks = range(-(-start // apart) * apart, end, apart)
    origin, scale = 0, max(abs(start), abs(end))
    if any(len(exactly(tick, scale)) > _LONGEST_TICK for tick in ticks):
        round_number = 10 ** len(str(end - start))
        origin = start // round_number * round_number
        scale = end - origin
    style = palette.style("muted")
    row = [(" ", style)] * view.width
    for tick in ticks:
        column, text = (
            (tick - start) // view.step,
            f"▏{'+' * bool(origin)}{exactly(tick - origin, scale)}",
        )
        write(row, column, text if column + len(text) <= view.width else text[0], style)
    return exactly(origin) if origin else view.chart.figures, row


def position_bar(view: View, palette: Palette) -> list[Cell]:
    """What the rules did not judge is dotted."""
    first, last = view.chart.whole

    def columns(start: int, end: int) -> range:
        left = min((start - first) * view.width // (last - first), view.width - 1)
        return range(left, max(-((first - end) * view.width // (last - first)), left + 1))

    shown, judged = columns(view.start, view.end), columns(*view.chart.focus)
    return [
        ("━" if column in judged else "╍", palette.style("cursor"))
        if column in shown
        else ("─" if column in judged else "╌", palette.style("muted", faint=True))
        for column in range(view.width)
    ]
