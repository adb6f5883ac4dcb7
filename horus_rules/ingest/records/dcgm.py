"""Reads DCGM's view of the GPUs: dumps of dcgm-exporter, and the output of `dcgmi dmon`."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from horus_rules.errors import InputError
from horus_rules.ingest.facts import Facts, GpuSample
from horus_rules.ingest.records import prometheus
from horus_rules.ingest.records.text import is_json, plain, read_text
from horus_rules.units import BYTES, counted

_SERIES = re.compile(r"^DCGM_FI_\w+\{.*", re.MULTILINE)
_MONITOR = re.compile(r"^# ?Entity((?:[ \t]+[A-Z][A-Z0-9]+)+)[ \t]*$", re.MULTILINE)
_MIB = BYTES["MiB"]
# Each reading's names and their scales: from dcgm-exporter 4.9 on, before it, and in `dcgmi dmon`.
_SPELLINGS: dict[str, dict[str, float]] = {
    "utilisation": {"DEV_GPU_UTIL_RATIO": 1, "DEV_GPU_UTIL": 0.01, "GPUTL": 0.01},
    "engine_active": {"PROF_GR_ENGINE_UTIL_RATIO": 1, "PROF_GR_ENGINE_ACTIVE": 1, "GRACT": 1},
    "dram_active": {"PROF_DRAM_UTIL_RATIO": 1, "PROF_DRAM_ACTIVE": 1, "DRAMA": 1},
    "memory_active": {"DEV_MEMORY_UTIL_RATIO": 1, "DEV_MEM_COPY_UTIL": 0.01, "MCUTL": 0.01},
    "used": {"DEV_FB_USED_BYTES": 1, "DEV_FB_USED": _MIB, "FBUSD": _MIB},
    "free": {"DEV_FB_FREE_BYTES": 1, "DEV_FB_FREE": _MIB},
    "reserved": {"DEV_FB_RESERVED_BYTES": 1, "DEV_FB_RESERVED": _MIB},
    "total": {"DEV_FB_CAPACITY_BYTES": 1, "DEV_FB_TOTAL": _MIB, "FBTTL": _MIB},
    "mhz": {"DEV_SM_CLOCK_HERTZ": 1e-6, "DEV_SM_CLOCK": 1, "SMCLK": 1},
    "watts": {"DEV_BOARD_POWER_WATTS": 1, "DEV_POWER_USAGE": 1, "POWER": 1},
}
_FIELDS = {name: (ours, scale) for ours, names in _SPELLINGS.items() for name, scale in names.items()}
_WHOLE = -1


class _Device(NamedTuple):
    host: str
    gpu: int
    mig_slice: int


def recognises(head: str) -> bool:
    return not is_json(head) and bool(_SERIES.search(plain(head)) or _MONITOR.search(plain(head)))


def read(path: Path) -> list[Facts]:
    text = read_text(path)
    facts = _monitored(text, header[1].split()) if (header := _MONITOR.search(text)) else _exported(text)
    facts.gpu_samples = [
        sample for sample in facts.gpu_samples if sample != GpuSample(sample.time, sample.gpu)
    ]
    if not facts.gpu_samples:
        next_step = "Collect it again, as with `dcgmi dmon -e 203,1005` while the server is under load."
        raise InputError(path, "there is no GPU's utilisation, memory, clock or power here", next_step)
    return [facts]


def _exported(text: str) -> Facts:
    dumps, warnings = prometheus.parse(_SERIES.findall(text))
    readings: dict[tuple[int, _Device], dict[str, float]] = defaultdict(dict)
    times, names = {}, set()
    for index, dump in enumerate(dumps):
        # Where pods share a GPU, each has a series of its own use. That of the whole GPU has the last word.
        for (name, labels, value), time in sorted(dump, key=lambda each: not _is_of_a_pod(each[0][1])):
            if device := _device(labels):
                readings[index, device] |= _reading(name.removeprefix("DCGM_FI_"), value)
                times[index] = time
                if model := labels.get("modelName"):
                    names.add(model if device.mig_slice == _WHOLE else f"{model} MIG slice")
    devices = sorted({device for _, device in readings})
    if slices := sum(device.mig_slice != _WHOLE for device in devices):
        warnings.append(f"DCGM shows {counted(slices, 'MIG slice')}. Each counts as a GPU in its samples.")
    # Each host counts its GPUs from zero, and a GPU's slices share its number.
    is_unique = not slices and len({device.host for device in devices}) == 1
    numbers = {device: device.gpu if is_unique else place for place, device in enumerate(devices)}
    samples = [_sample(times[index], numbers[device], own) for (index, device), own in readings.items()]
    return Facts(gpu_name=names.pop() if len(names) == 1 else None, gpu_samples=samples, warnings=warnings)


def _is_of_a_pod(labels: Mapping[str, str]) -> bool:
    return bool(labels.get("pod") or labels.get("pod_name"))


def _device(labels: Mapping[str, str]) -> _Device | None:
    gpu, mig_slice = labels.get("gpu", ""), labels.get("GPU_I_ID", "")
    if not gpu.isdecimal():
        return None
    host = labels.get("Hostname") or labels.get("hostname", "")
    return _Device(host, int(gpu), int(mig_slice) if mig_slice.isdecimal() else _WHOLE)


def _monitored(text: str, columns: list[str]) -> Facts:
    samples = []
    for gpu, rest in re.findall(r"^ *GPU (\d+)[ \t]+(.*)", text, re.MULTILINE):
        if len(cells := rest.split()) == len(columns):
            readings: dict[str, float] = {}
            for name, cell in zip(columns, cells, strict=True):
                if re.fullmatch(r"\d+(\.\d+)?", cell):
                    readings |= _reading(name, float(cell))
            samples.append(_sample(None, int(gpu), readings))
    return Facts(gpu_samples=samples)


def _reading(name: str, value: float) -> dict[str, float]:
    """DCGM says that it has no value with one just below 2**31, or with one from 2**47 up."""
    if name not in _FIELDS or not 0 <= value < 2**47 or 2**31 - 16 <= value < 2**31:
        return {}
    ours, scale = _FIELDS[name]
    return {ours: round(value * scale, 10)}


def _sample(time: int | None, gpu: int, readings: Mapping[str, float]) -> GpuSample:
    def whole(name: str) -> int | None:
        return round(readings[name]) if name in readings else None

    total = whole("total")
    if total is None and readings.keys() >= {"used", "free"}:
        total = sum(whole(part) or 0 for part in ("used", "free", "reserved"))
    return GpuSample(
        time,
        gpu,
        utilisation=readings.get("utilisation", readings.get("engine_active")),  # a slice has only that
        memory_used=whole("used"),
        memory_total=total,
        bandwidth_used=readings.get("dram_active", readings.get("memory_active")),
        sm_clock_mhz=whole("mhz"),
        power_watts=readings.get("watts"),
    )
