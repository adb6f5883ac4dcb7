"""The geometry of the roofline picture. Places are percentages, so its text keeps its size at any width."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from horus_rules.diagnose.pictures.roofline import Point, Roofline
from horus_rules.render.layout import Grid
from horus_rules.units import format_duration, format_number, format_share

_PER_TERA = 1000  # operations a nanosecond in a TFLOP/s
_NEAR = 3, 5  # a mark this close to another, across and down, shares its label


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    text: str
    radius: float = 0


@dataclass(frozen=True)
class Plot:
    across: list[Mark]
    up: list[Mark]
    slope: list[Mark]  # the two ends of the memory's roof
    ridges: list[Mark]  # where each peak leaves it
    points: list[Mark]
    labels: list[Mark]


@dataclass(frozen=True)
class _Axis:
    """Logarithmic, from one power of ten to another."""

    low: int
    high: int

    @classmethod
    def around(cls, values: Iterable[float]) -> "_Axis":
        powers = [math.log10(value) for value in values]
        return cls(math.floor(min(powers) - 0.1), math.ceil(max(powers) + 0.3))

    def at(self, value: float) -> float:
        return round(100 * (math.log10(value) - self.low) / (self.high - self.low), 2)

    @property
    def ticks(self) -> list[float]:
        return [10.0**power for power in range(self.low, self.high + 1, 1 + (self.high - self.low) // 7)]


def plot(roofline: Roofline) -> Plot:
    bandwidth = (roofline.bytes_per_ns or 0) / _PER_TERA
    peaks = {name: peak / _PER_TERA for name, peak in roofline.peak_flops_per_ns.items()}
    places = [(point.intensity, point.flops_per_ns / _PER_TERA) for point in roofline.points]
    ridges = [(peak / bandwidth, peak) for peak in peaks.values()]
    across, up = map(_Axis.around, zip(*places, *ridges, strict=True))

    def mark(x: float, y: float, text: str = "", radius: float = 0) -> Mark:
        return Mark(across.at(x), round(100 - up.at(y), 2), text, radius)

    longest = roofline.points[0].time_ns
    points = [
        mark(*place, f"{number}. {_name(point)}", round(3 + 5 * math.sqrt(point.time_ns / longest), 1))
        for number, (point, place) in enumerate(zip(roofline.points, places, strict=True), 1)
    ]
    slope = []
    if ridges:
        foot = max(10.0**across.low, 10.0**up.low / bandwidth)
        slope = [mark(foot, foot * bandwidth), mark(*max(ridges))]
    return Plot(
        across=[Mark(across.at(tick), 100, format_number(tick)) for tick in across.ticks],
        up=[Mark(0, 100 - up.at(tick), format_number(tick)) for tick in up.ticks],
        slope=slope,
        ridges=[mark(*ridge, name) for name, ridge in zip(peaks, ridges, strict=True)],
        points=points,
        labels=_labels(points),
    )


def table(roofline: Roofline) -> Grid:
    rows = [
        (
            f"{number}. {_name(point)}",
            format_duration(point.time_ns),
            format_number(point.flops_per_ns / _PER_TERA),
            format_number(point.flops_per_ns / point.intensity),
            format_share(point.flops_per_ns / point.roof_flops_per_ns) if point.roof_flops_per_ns else "-",
        )
        for number, point in enumerate(roofline.points, 1)
    ]
    return Grid(("Role, m x n x k", "Time", "TFLOP/s", "GB/s", "Of roof"), rows, "<>>>>")


def ceilings(roofline: Roofline) -> str:
    peaks = (f"{format_number(v / _PER_TERA)} TFLOP/s in {k}" for k, v in roofline.peak_flops_per_ns.items())
    return ", ".join([f"{format_number(roofline.bytes_per_ns or 0)} GB/s", *peaks])


def is_above_its_roof(point: Point) -> bool:
    return point.flops_per_ns > (point.roof_flops_per_ns or math.inf)


def _name(point: Point) -> str:
    what = " ".join(filter(None, [point.phase, point.name.replace("_", " ")]))
    return ", ".join(filter(None, [what, point.shape, point.precision]))


def _labels(points: list[Mark]) -> list[Mark]:
    numbers: dict[Mark, list[str]] = {}
    for number, point in enumerate(points, 1):
        near = (m for m in numbers if abs(m.x - point.x) < _NEAR[0] and abs(m.y - point.y) < _NEAR[1])
        numbers.setdefault(next(near, point), []).append(str(number))
    return [Mark(mark.x, mark.y, ",".join(own), mark.radius) for mark, own in numbers.items()]
