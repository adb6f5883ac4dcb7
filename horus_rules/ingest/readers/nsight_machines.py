"""Works out which processes and GPUs Nsight's ids stand for."""

import numpy as np

from horus_rules.graph.table import MISSING, follow
from horus_rules.ingest.readers.nsight_database import Database, factorise
from horus_rules.ingest.trace import Device, Host, Trace

# A global id packs a machine, a process and a thread, from the high bits to the low.
THREAD_BITS = 24
_MACHINE_SHIFT = 2 * THREAD_BITS


def resolve_machines(trace: Trace, database: Database, strings: dict[int, str], processes: list[int]) -> None:
    """Describes each host, given its global id, and trades each CUDA id for a `device`."""
    process_names = dict(database.rows("PROCESSES", "globalPid", "name"))
    thread_names = dict(database.rows("ThreadNames", "globalTid", "nameId"))
    for process in processes:
        # The engines rename their workers after starting them, which shows on the main thread.
        name = strings.get(thread_names.get(process + _pid(process), MISSING)) or process_names.get(process)
        trace.hosts.append(Host(_pid(process), None if name is None else str(name)))
    system = database.rows("TARGET_INFO_SYSTEM_ENV", "name", "value")
    machines = {value for name, value in system if name == "Hostname" and isinstance(value, str)}
    trace.machine = machines.pop() if len(machines) == 1 else None
    _resolve_devices(trace, database, processes)


def _resolve_devices(trace: Trace, database: Database, processes: list[int]) -> None:
    # A CUDA id counts the GPUs visible to one process, so each rank may call its own GPU 0.
    mapping = database.rows("TARGET_INFO_CUDA_DEVICE", "pid", "cudaId", "gpuId")
    physical = {(pid, cuda_id): gpu for pid, cuda_id, gpu in mapping if isinstance(gpu, int)}
    names = {gpu: str(name or "") for gpu, name in database.rows("TARGET_INFO_GPU", "id", "name")}

    activities = trace.activities
    pairs, pair_of = factorise(activities.host.astype(np.int64) << 16 | activities.device & 0xFFFF)
    gpus = []
    for host, cuda_id in (divmod(pair, 1 << 16) for pair in pairs):
        process = processes[host]
        gpus.append((process >> _MACHINE_SHIFT, physical.get((_pid(process), cuda_id), cuda_id)))
    distinct = sorted(set(gpus))
    trace.devices = [Device(gpu, names.get(gpu) or None) for _, gpu in distinct]
    activities.device = follow(np.array([distinct.index(gpu) for gpu in gpus], np.int32), pair_of)


def _pid(process: int) -> int:
    return (process >> THREAD_BITS) % (1 << THREAD_BITS)
