"""The roofline picture's data: kernels by role and shape, and the GPU's published peaks."""

import math

import numpy as np

from horus_rules.diagnose.frozen import Frozen
from horus_rules.graph.architecture import PRECISIONS
from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Table, follow, groups
from horus_rules.graph.vocabulary import FAMILIES, SERVING_PHASES, Phase, Role, words
from horus_rules.ingest.derive.passes.sizes import cases

_POINTS = 12
_PEAK_OF = {"bf16": "bf16", "fp16": "bf16", "fp8": "fp8", "int8": "int8", "fp4": "fp4"}


class Point(Frozen):
    """Kernels of one role, phase, shape and precision, whose work is within a factor of two."""

    name: str  # their role, else their family
    phase: str | None
    shape: str | None  # m x n x k
    precision: str | None
    inferred: bool
    count: int
    time_ns: int
    intensity: float  # operations a byte
    flops_per_ns: float
    roof_flops_per_ns: float | None  # None if the peak in their precision is unknown, and might bind


class Roofline(Frozen):
    """Of the first rank."""

    rank: int
    hardware: str | None
    bytes_per_ns: float | None
    peak_flops_per_ns: dict[str, float]  # by precision
    points: list[Point]  # those that take most time
    share: float  # of the rank's kernel time that they are


def roofline(graph: Graph) -> Roofline | None:
    devices, hardware = graph["devices"], graph["hardware"]
    if not len(devices):
        return None
    device = devices.rank.argmin()
    columns = ("family", "role", "m", "n", "k", "precision", "flops", "bytes", "duration", "shape_inferred")
    every = graph["kernels"]
    kernels = every.only("step", *columns)[(every.device == device) & every.in_focus]
    kernels.phase = follow(graph["steps"].phase, kernels.step)
    sized = kernels[(kernels.flops > 0) & (kernels.bytes > 0) & (kernels.duration > 0)]
    name, bandwidth, peaks = None, None, {}
    if (gpu := devices.hardware[device]) != MISSING:
        name, bandwidth = graph.text(hardware.name[gpu]), float(hardware.memory_bandwidth[gpu])
        stated = {each: float(hardware.columns[f"{each}_flops"][gpu]) for each in _PEAK_OF.values()}
        peaks = {each: peak for each, peak in stated.items() if not math.isnan(peak)}
    points = [_point(alike, bandwidth, peaks) for alike in _largest_groups(sized)]
    used = {"bf16", *(_PEAK_OF.get(point.precision or "") for point in points)}
    return Roofline(
        rank=devices.rank[device],
        hardware=name,
        bytes_per_ns=bandwidth,
        peak_flops_per_ns={each: peak for each, peak in peaks.items() if each in used},
        points=points,
        share=sum(point.time_ns for point in points) / max(kernels.duration.sum(), 1),
    )


def _largest_groups(sized: Table) -> list[Table]:
    if not len(sized):
        return []
    work = np.log2(sized.flops).astype(np.int64)
    _, case = cases([sized.family, sized.role, sized.phase, sized.n, sized.k, sized.precision, work])
    largest = np.argsort(-np.bincount(case, sized.duration), kind="stable")[:_POINTS]
    rows = dict(groups(case))
    return [sized[rows[each]] for each in largest.tolist()]


def _point(alike: Table, bandwidth: float | None, peaks: dict[str, float]) -> Point:
    flops, time = alike.flops.sum(dtype=float), alike.duration.sum()
    intensity = flops / alike.bytes.sum(dtype=float)
    role, n, k = alike.role[0], alike.n[0], alike.k[0]
    rows = "-".join(dict.fromkeys(map(str, (alike.m.min(), alike.m.max()))))
    precision = None if alike.precision[0] == MISSING else PRECISIONS[alike.precision[0]]
    roof = None
    if bandwidth:
        if peak := peaks.get(_PEAK_OF.get(precision or "", "")):
            roof = min(peak, bandwidth * intensity)
        elif precision is None and bandwidth * intensity <= peaks["bf16"]:
            roof = bandwidth * intensity
    return Point(
        name=FAMILIES[alike.family[0]] if role == MISSING else words(Role)[role],
        phase=words(Phase)[alike.phase[0]] if alike.phase[0] in SERVING_PHASES else None,
        shape=None if MISSING in (alike.m.min(), n, k) else f"{rows} x {n} x {k}",
        precision=precision,
        inferred=bool(alike.shape_inferred.any()),
        count=len(alike),
        time_ns=time,
        intensity=intensity,
        flops_per_ns=flops / time,
        roof_flops_per_ns=roof,
    )
