"""The geometry of the HTML report's ledger and timelines. They stretch to any width, so they hold no text."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

from horus_rules.diagnose.measures import Device
from horus_rules.diagnose.pictures import Lane, Load, StepDetail
from horus_rules.render.ledger import GROUPS, group_of, times_by_group
from horus_rules.units import format_duration, format_moment, format_share, format_value

_WORTH_A_ROW = 0.002


@dataclass(frozen=True)
class Shape:
    style: str
    path: str
    title: str


@dataclass(frozen=True)
class Strip:
    """One row of a picture, `width` by 100 units, between a label and a figure."""

    label: str
    width: int
    shapes: list[Shape]
    figure: str = ""
    style: str = ""


def ledger_strips(devices: list[Device]) -> Iterator[Strip]:
    for device in devices:
        window, times = max(device.focus.window_ns, 1), times_by_group(device)
        shapes = [
            Shape(
                group.key,
                _box(1000 * (end - time) / window, 1000 * end / window),
                f"{group.name}: {format_duration(time)}, {format_share(time / window)}",
            )
            for group, time, end in zip(GROUPS, times, accumulate(times), strict=True)
            if time
        ]
        yield Strip(f"rank {device.rank}", 1000, shapes, f"{format_share(device.focus.busy_share)} busy")


def timeline_strips(lanes: list[Lane]) -> Iterator[Strip]:
    """Each lane's groups are stacked. Its steps come above it, unless they are much as those of the last."""
    drawn: list[str | None] = []
    for lane in lanes:
        same = sum(a == b for a, b in zip(lane.phases, drawn, strict=False))
        if any(lane.phases) and (not lane.buckets or same < 0.9 * len(lane.phases)):
            drawn = lane.phases
            label = "steps" if lane.buckets else lane.name
            yield Strip(label, len(drawn), list(_phase_shapes(drawn)), style="thin" if lane.buckets else "")
        height, shapes = [0.0] * len(lane.phases), []
        for group in GROUPS:
            if own := [shares for bucket, shares in lane.buckets.items() if group_of(bucket) is group]:
                height = [sum(column) for column in zip(height, *own, strict=True)]
                shapes.append(Shape(group.key, _area(height), group.name))
        if shapes:
            yield Strip(lane.name, len(height), shapes[::-1], style="tall")


def step_strips(step: StepDetail) -> Iterator[Strip]:
    def place(bucket: str) -> tuple[int, float]:
        return GROUPS.index(group_of(bucket)), -sum(step.buckets[bucket])

    for bucket in sorted(step.buckets, key=place):
        shares = step.buckets[bucket]
        if (share := sum(shares) / len(shares)) >= _WORTH_A_ROW:
            shape = Shape(group_of(bucket).key, _area(shares), f"{bucket}: {format_share(share)}")
            yield Strip(bucket, len(shares), [shape], format_duration(share * (step.end_ns - step.start_ns)))


def load_strips(load: Load) -> Iterator[Strip]:
    for series in load.series:
        values = [value or 0.0 for value in series.values]
        top, name = 1.0 if series.unit == "share" else max(values), series.name.replace("_", " ")
        shape = Shape("series", _area(value / (top or 1) for value in values), name)
        figure = f"0 to {format_value(top, series.unit)}" if top else "always 0"
        yield Strip(name, len(values), [shape], figure, "tall")


def key(strips: list[Strip]) -> list[tuple[str, str]]:
    """The style and name of each kind of shape that they hold."""
    names = {shape.style: shape.title for strip in strips for shape in strip.shapes}
    groups = [(group.key, names.pop(group.key)) for group in GROUPS if group.key in names]
    return [*groups, *names.items()]


def ticks_from_zero(length: int) -> list[str]:
    return ["0", format_duration(length / 2), format_duration(length)]


def ticks(start: int, end: int) -> list[str]:
    """As `--window` takes them."""
    return [format_moment(moment) for moment in (start, (start + end) // 2, end)]


def _phase_shapes(phases: Sequence[str | None]) -> Iterator[Shape]:
    start = 0
    for phase, run in groupby(phases):
        end = start + len(list(run))
        if phase:
            yield Shape(f"phase-{phase}", _box(start, end), f"{phase} steps")
        start = end


def _box(start: float, end: float) -> str:
    return f"M{start:.5g} 0H{end:.5g}V100H{start:.5g}Z"


def _area(shares: Iterable[float]) -> str:
    """The pen is lifted over empty columns, so that an outline leaves them empty."""
    levels = groupby(100 - round(100 * min(share, 1)) for share in shares)
    steps = (
        f"V{level}{'h' if level < 100 else 'm'}{len(list(run))}{' 0' * (level == 100)}"
        for level, run in levels
    )
    return f"M0 100{''.join(steps)}V100"
