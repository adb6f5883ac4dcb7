"""Reads DCGM's view of the GPUs: dumps of dcgm-exporter, and the output of `dcgmi dmon`."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from horus_rules.errors import InputError
from horus_rules.ingest.facts import Facts, GpuSample
from horus_rules.ingest.records import prometheus
from horus_rules.ingest.records.text import is_json, plain, read_text
from horus_rules.units import BYTES

_SERIES = re.compile(r"^DCGM_FI_\w+\{.*", re.MULTILINE)
_MONITOR = re.compile(r"^# ?Entity((?:[ \t]+[A-Z][A-Z0-9]+)+)[ \t]*$", re.MULTILINE)
_SHORT_NAMES = {
    "DRAMA": "PROF_DRAM_ACTIVE",
    "GPUTL": "DEV_GPU_UTIL",
    "MCUTL": "DEV_MEM_COPY_UTIL",
    "SMCLK": "DEV_SM_CLOCK",
    "POWER": "DEV_POWER_USAGE",
    "FBUSD": "DEV_FB_USED",
    "FBTTL": "DEV_FB_TOTAL",
}
_BLANK = 0x7FFFFFF0  # DCGM's values from here up mean that it has none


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
    readings: dict[tuple[int, str, int], dict[str, float]] = defaultdict(dict)
    times = {}
    for index, dump in enumerate(dumps):
        for (name, labels, value), time in dump:
            if labels.get("gpu", "").isdecimal():
                host = labels.get("Hostname") or labels.get("hostname", "")
                readings[index, host, int(labels["gpu"])][name.removeprefix("DCGM_FI_")] = value
                times[index] = time
    # Each host counts its GPUs from zero.
    gpus = sorted({(host, gpu) for _, host, gpu in readings})
    several_hosts = len({host for host, _ in gpus}) > 1
    samples = [
        _sample(times[index], gpus.index((host, gpu)) if several_hosts else gpu, fields)
        for (index, host, gpu), fields in readings.items()
    ]
    names = set(re.findall(r'\bmodelName="([^"]+)"', text))
    return Facts(gpu_name=names.pop() if len(names) == 1 else None, gpu_samples=samples, warnings=warnings)


def _monitored(text: str, columns: list[str]) -> Facts:
    samples = []
    for gpu, rest in re.findall(r"^ *GPU (\d+)[ \t]+(.*)", text, re.MULTILINE):
        if len(cells := rest.split()) == len(columns):
            pairs = zip(columns, cells, strict=True)
            fields = {
                _SHORT_NAMES.get(name, name): float(cell)
                for name, cell in pairs
                if re.fullmatch(r"\d+(\.\d+)?", cell)
            }
            samples.append(_sample(None, int(gpu), fields))
    return Facts(gpu_samples=samples)


def _sample(time: int | None, gpu: int, readings: Mapping[str, float]) -> GpuSample:
    fields = {name: value for name, value in readings.items() if 0 <= value < _BLANK}

    def share(name: str) -> float | None:
        return fields[name] / 100 if name in fields else None

    def whole(name: str, scale: int = 1) -> int | None:
        return round(fields[name] * scale) if name in fields else None

    if fields.keys() >= {"DEV_FB_USED", "DEV_FB_FREE"}:
        fields.setdefault(
            "DEV_FB_TOTAL", sum(fields.get(f"DEV_FB_{part}", 0) for part in ("USED", "FREE", "RESERVED"))
        )
    return GpuSample(
        time,
        gpu,
        utilisation=share("DEV_GPU_UTIL"),
        memory_used=whole("DEV_FB_USED", BYTES["MiB"]),
        memory_total=whole("DEV_FB_TOTAL", BYTES["MiB"]),
        bandwidth_used=fields.get("PROF_DRAM_ACTIVE", share("DEV_MEM_COPY_UTIL")),
        sm_clock_mhz=whole("DEV_SM_CLOCK"),
        power_watts=fields.get("DEV_POWER_USAGE"),
    )
