"""Reads the CSVs of NVIDIA's profilers: summaries from `nsys stats`, and Nsight Compute's measurements."""

import re
from collections import defaultdict
from pathlib import Path

from horus_rules.errors import InputError
from horus_rules.ingest.facts import Facts, Total
from horus_rules.ingest.records.figures import ratio, stated
from horus_rules.ingest.records.tables import EXPORT_AGAIN, Row, has_table, read_rows
from horus_rules.units import BYTES, NANOSECONDS, SECOND

_TOTAL = re.compile(r"total time(?: ?\((\w+)\))?")
_TIMES = NANOSECONDS | {
    f"{prefix}{word}": NANOSECONDS[f"{prefix}s"]
    for prefix in ("n", "u", "m", "")
    for word in ("sec", "second")
}
_SIZES = {
    f"{prefix}{word}".lower(): BYTES[f"{prefix}B"]
    for prefix in ("", *"KMGT")
    for word in ("b", "byte", "bytes")
}
_RATES = {f"{size}/{per}": scale for size, scale in _SIZES.items() for per in ("s", "second")}
# Nsight Compute's names, raw or as its sections show them: what each measures, and its units.
_METRICS: dict[str, tuple[str, dict[str, int] | dict[str, float]]] = {
    "gpu__time_duration.sum": ("time", _TIMES),
    "duration": ("time", _TIMES),
    "dram__bytes.sum.per_second": ("rate", _RATES),
    "memory throughput": ("rate", _RATES),
    "dram__bytes_read.sum.per_second": ("read_rate", _RATES),
    "dram__bytes_write.sum.per_second": ("write_rate", _RATES),
    "dram__bytes.sum": ("bytes", _SIZES),
    "dram__bytes_read.sum": ("read", _SIZES),
    "dram__bytes_write.sum": ("written", _SIZES),
    "dram throughput": ("used", {"%": 0.01}),
    "dram__throughput.avg.pct_of_peak_sustained_elapsed": ("used", {"%": 0.01}),
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed": ("used", {"%": 0.01}),
}


def recognises_stats(head: str) -> bool:
    return has_table(head, _is_stats_header)


def read_stats(path: Path) -> list[Facts]:
    totals = []
    for row in read_rows(path, _is_stats_header, lambda names: any(map(_TOTAL.fullmatch, names))):
        column = next(filter(None, map(_TOTAL.fullmatch, row.cells)), None)
        is_kernel, name = "instances" in row.cells, row.text("name")
        count = row.number("instances" if is_kernel else "num calls")
        if not column or not name or count is None or (time := row.number(column[0])) is None:
            raise row.error("it lacks a name, a count or a total time")
        if (unit := column[1] or "ns") not in _TIMES:
            raise row.error(f"`{unit}` is not a unit of time")
        # The summary of the operating system's calls has the same columns as that of CUDA's.
        if is_kernel or name.lstrip("_").startswith("cu"):
            totals.append(
                Total("kernel" if is_kernel else "call", name, round(count), round(time * _TIMES[unit]))
            )
    if not totals:
        next_step = "Make it with `nsys stats --format csv --report cuda_gpu_kern_sum,cuda_api_sum`."
        raise InputError(path, "this summary has no kernels or CUDA calls", next_step)
    return [Facts(totals=totals)]


def _is_stats_header(names: list[str]) -> bool:
    return (
        "name" in names
        and ("instances" in names or "num calls" in names)
        and any(map(_TOTAL.fullmatch, names))
    )


def recognises_compute(head: str) -> bool:
    return has_table(head, _is_compute_header)


def read_compute(path: Path) -> list[Facts]:
    """A kernel that was measured several times gets the mean, weighted by time."""
    kernels: dict[str, list[dict[str, float]]] = defaultdict(list)
    for (kernel, *_), launch in _launches(path).items():
        kernels[kernel].append(launch | _bandwidth(launch))
    facts = Facts()
    for kernel, launches in kernels.items():
        facts.figures += stated(
            kernel, memory_bandwidth=_mean(launches, "rate"), memory_bandwidth_used=_mean(launches, "used")
        )
    if not facts.figures:
        next_step = "Profile again with `--section MemoryWorkloadAnalysis --section SpeedOfLight`."
        raise InputError(path, "this Nsight Compute report does not measure memory bandwidth", next_step)
    return [facts]


def _is_compute_header(names: list[str]) -> bool:
    return "kernel name" in names and "id" in names and "process id" in names


def _launches(path: Path) -> dict[tuple[str, ...], dict[str, float]]:
    launches: dict[tuple[str, ...], dict[str, float]] = defaultdict(dict)
    units: dict[str, str] = {}
    for row in read_rows(path, _is_compute_header):
        launch = (row.text("kernel name"), row.text("process id"), row.text("id"))
        if "metric name" in row.cells:  # the details page has a row for each metric
            name, unit = row.text("metric name").lower(), row.text("metric unit")
            # As a percentage, `Memory Throughput` is of the busiest cache or bus, and not of GPU memory.
            if name in _METRICS and (name, unit) != ("memory throughput", "%"):
                launches[launch] |= _measured(row, "metric value", name, unit)
        elif not row.text("id"):  # the raw page has a column for each, and a row of units
            units = row.cells
        else:
            for name in filter(row.cells.__contains__, _METRICS):
                launches[launch] |= _measured(row, name, name, units.get(name, ""))
    return launches


def _measured(row: Row, column: str, metric: str, unit: str) -> dict[str, float]:
    quantity, scales = _METRICS[metric]
    if (value := row.number(column)) is None:
        return {}
    if unit.lower() not in scales:
        raise InputError(row.path, f"line {row.line}: `{metric}` has the unknown unit `{unit}`", EXPORT_AGAIN)
    return {quantity: value * scales[unit.lower()]}


def _bandwidth(launch: dict[str, float]) -> dict[str, float]:
    if "rate" in launch:
        return {}
    if launch.keys() >= {"read_rate", "write_rate"}:
        return {"rate": launch["read_rate"] + launch["write_rate"]}
    moved = (
        launch["read"] + launch["written"] if launch.keys() >= {"read", "written"} else launch.get("bytes")
    )
    rate = ratio(moved, launch.get("time"))
    return {} if rate is None else {"rate": rate * SECOND}


def _mean(launches: list[dict[str, float]], quantity: str) -> float | None:
    weighted = [(launch[quantity], launch.get("time", 1)) for launch in launches if quantity in launch]
    return ratio(sum(value * time for value, time in weighted), sum(time for _, time in weighted))
