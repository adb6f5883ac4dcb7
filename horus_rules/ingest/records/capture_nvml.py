"""A capture's NVML samples: which GPUs are the server's, their state, and who held their memory."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from horus_rules.ingest.facts import Facts, GpuSample, Link, MemoryUse, Owner
from horus_rules.ingest.records.capture_files import NVML, Header, read_lines


class Gpu(msgspec.Struct, kw_only=True):
    gpu: int
    name: str | None = None
    max_sm_clock_mhz: int | None = None
    power_limit_watts: float | None = None


class Machine(Header, kw_only=True):
    format: str = NVML
    driver: str | None = None
    gpus: list[Gpu] = msgspec.field(default_factory=list)
    links: list[Link] = msgspec.field(default_factory=list)
    server_gpus: int | None = None  # how many the server says that it has
    server_is_here: bool = False
    earlier_pids: list[int] | None = None  # what was on the GPUs before the server started
    order: list[int] = msgspec.field(default_factory=list)  # as in CUDA_VISIBLE_DEVICES


class Process(msgspec.Struct):
    pid: int
    bytes: int | None
    ours: bool


class Reading(msgspec.Struct, kw_only=True):
    time: int
    gpu: int
    utilisation: float | None = None
    bandwidth_used: float | None = None
    memory_total: int | None = None
    memory_used: int | None = None
    memory_free: int | None = None
    sm_clock_mhz: int | None = None
    power_watts: float | None = None
    throttled_by: list[str] | None = None
    processes: list[Process] = []


IsOurs = Callable[[Process], bool]


def read(path: Path) -> list[Facts]:
    """Keeps only the server's GPUs, and numbers them from 0 in the order that it sees them."""
    machine, readings, warnings = read_lines(path, Machine, Reading)
    gpus, is_ours = _servers_own(machine, readings)
    if readings and not gpus:
        warnings.append("NVML did not show which GPUs are the server's, so its samples are left out.")
    elif readings and is_ours is None:
        warnings.append("NVML did not show the server's processes, so GPU memory is not split by process.")
    order = machine.order if gpus <= set(machine.order) else sorted(gpus)
    rank = {gpu: place for place, gpu in enumerate(gpu for gpu in order if gpu in gpus)}
    clocks = {gpu.gpu: gpu.max_sm_clock_mhz for gpu in machine.gpus}

    facts = Facts(warnings=warnings)
    facts.gpu_name = next((gpu.name for gpu in machine.gpus if gpu.gpu in rank), None)
    facts.gpu_samples = [_sample(r, rank[r.gpu], clocks.get(r.gpu)) for r in readings if r.gpu in rank]
    facts.links = [
        Link(rank[link.gpu], rank[link.peer], link.kind)
        for link in machine.links
        if link.gpu in rank and link.peer in rank
    ]
    for gpu, place in rank.items():
        if own := [reading for reading in readings if reading.gpu == gpu]:
            facts.memory += _owners(max(own, key=lambda reading: reading.memory_used or 0), place, is_ours)
    return [facts]


def _servers_own(machine: Machine, readings: list[Reading]) -> tuple[set[int], IsOurs | None]:
    def holding(is_ours: IsOurs) -> set[int]:
        return {reading.gpu for reading in readings if any(map(is_ours, reading.processes))}

    def is_marked(process: Process) -> bool:
        return process.ours

    def is_new(process: Process) -> bool:
        return machine.earlier_pids is not None and process.pid not in machine.earlier_pids

    if gpus := holding(is_marked):
        return gpus, is_marked
    # Across a container's wall the pids differ, so the server is known as what came with its start.
    if len(gpus := holding(is_new)) == machine.server_gpus:
        return gpus, is_new
    if machine.server_is_here and len(machine.gpus) == machine.server_gpus:
        return {gpu.gpu for gpu in machine.gpus}, None
    return set(), None


def _sample(reading: Reading, rank: int, max_clock: int | None) -> GpuSample:
    return GpuSample(
        time=reading.time,
        gpu=rank,
        utilisation=reading.utilisation,
        memory_used=reading.memory_used,
        memory_total=reading.memory_total,
        bandwidth_used=reading.bandwidth_used,
        sm_clock_mhz=reading.sm_clock_mhz,
        max_sm_clock_mhz=max_clock,
        power_watts=reading.power_watts,
        throttled_by=None if reading.throttled_by is None else ",".join(reading.throttled_by),
    )


def _owners(fullest: Reading, rank: int, is_ours: IsOurs | None) -> list[MemoryUse]:
    held: dict[Owner, int | None] = {"unused": fullest.memory_free}
    if is_ours and all(process.bytes is not None for process in fullest.processes):
        held["unattributed"] = sum(p.bytes or 0 for p in fullest.processes if is_ours(p))
        held["other_processes"] = sum(p.bytes or 0 for p in fullest.processes if not is_ours(p))
    return [MemoryUse(owner, size, rank) for owner, size in held.items() if size is not None]
