"""Gives each device and server the ceilings of its kind of GPU."""

from collections.abc import Sequence

import msgspec
import numpy as np

from horus_rules.graph.hardware import Catalogue, Gpu
from horus_rules.graph.model import Graph, Numbering
from horus_rules.graph.rows import Row, table_of
from horus_rules.graph.table import MISSING, follow
from horus_rules.ingest.server.grouping import Server
from horus_rules.units import BYTES, US

_TERA_A_SECOND = 1000  # in operations a nanosecond


def add_hardware(
    graph: Graph, servers: Sequence[Server], catalogue: Catalogue, given: str | None, texts: Numbering[str]
) -> None:
    """`given` is the user's word, which holds where the input names no GPU that is known."""
    fallback = catalogue.named(given) if given else None
    kinds: Numbering[Gpu] = Numbering()
    devices = graph["devices"]
    traced = [catalogue.find(graph.text(name) or "") for name in devices.name]
    server_of = follow(graph["hosts"].server, devices.host)
    of_servers: list[Gpu | None] = []
    for number, server in enumerate(servers):
        own = {gpu for gpu, whose in zip(traced, server_of, strict=True) if gpu and whose == number}
        stated = catalogue.find(server.first("gpu_name") or "") or fallback
        on_cpu = graph["servers"].gpus[number] == 0
        of_servers.append(None if on_cpu or len(own) > 1 else own.pop() if own else stated)
    devices.hardware = kinds.add_all(
        gpu or (fallback if whose == MISSING else of_servers[whose])
        for gpu, whose in zip(traced, server_of, strict=True)
    )
    graph["servers"].hardware = kinds.add_all(of_servers).astype(np.int64)
    graph.tables["hardware"] = table_of("hardware", map(hardware_row, kinds.all()), texts)
    graph.notes.hardware = msgspec.to_builtins(kinds.all())
    if fallback and (others := [gpu.name for gpu in kinds.all() if gpu != fallback]):
        graph.notes.warnings.append(
            f"The input names its GPU as {others[0]}, which holds over --gpu {given}."
        )


def hardware_row(gpu: Gpu) -> Row:
    plain = ("key", "name", "vendor", "architecture", "compute_capability", "link", "source")
    peaks = {name: getattr(gpu, f"{name}_tflops") for name in ("bf16", "fp8", "int8", "fp4")}
    return {
        **{name: getattr(gpu, name) for name in plain},
        **{f"{name}_flops": peak * _TERA_A_SECOND for name, peak in peaks.items() if peak},
        **{
            f"{name}_efficiency": getattr(gpu, f"{name}_efficiency") for name in ("memory", "compute", "link")
        },
        **{f"{name}_bandwidth": getattr(gpu, f"{name}_gb_per_s") for name in ("memory", "link", "storage")},
        "memory": round(gpu.memory_gib * BYTES["GiB"]),
        "collective_latency": round(gpu.collective_latency_us * US),
    }
