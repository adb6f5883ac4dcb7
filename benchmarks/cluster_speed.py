"""python -m benchmarks.cluster_speed: `check --ray` on 64 synthetic ranks, against one process.

The nodes share this machine's cores, so wall time cannot fall. What a larger cluster cannot take over is the
CPU time and memory of the command itself, and the bytes that reach it.
"""

import json
import sys
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.measure import Measurement, describe_cpu, measure
from fixtures.ray_cluster import LocalNode, local_cluster
from fixtures.synthetic import Fault, Scenario, simulate
from fixtures.synthetic.machines import Machine, write_on_machines
from horus_rules.cluster.spread import packed
from horus_rules.ingest.inputs import list_inputs
from horus_rules.ingest.server.reconcile import reconcile
from horus_rules.ingest.survey import survey
from horus_rules.ingest.traces import read_traces
from horus_rules.progress import untold
from horus_rules.units import MS

NODES, GPUS = 8, 8
SCENARIO = Scenario(ranks=NODES * GPUS, fault=Fault.LATE_RANK, layers=16, decode_steps=40)
CHECK = [sys.executable, "-m", "horus_rules", "check", "--format", "json", "--config", "none"]


def main() -> None:
    names = [f"node-{number}" for number in range(NODES)]
    with local_cluster(*names) as cluster, TemporaryDirectory() as cache:
        nodes = [*cluster.nodes.values()]
        machines = [
            Machine(node.folder / "traces", ahead_ns=number * 250 * MS, drift=(number % 3 - 1) * 20e-6)
            for number, node in enumerate(nodes)
        ]
        paths = write_on_machines(simulate(SCENARIO), machines)
        measure([*CHECK, paths[0]], XDG_CACHE_HOME=cache)  # checks the built-in rules, for all that follow

        print(f"{describe_cpu()}; synthetic ranks, {GPUS} on each node\n")
        print("| Ranks | Kernels | Files | Read by | Wall | Its CPU | Its memory | Sent to it |")
        print("| --- " * 8 + "|")
        for count in (NODES // 4, NODES):
            report = compare(nodes[:count], cluster.address, cache)
        late = [finding["ranks"] for finding in report["findings"] if finding["rule"] == "rank_skew"]
        if late != [[SCENARIO.late_rank]]:
            raise SystemExit(f"The late rank is {SCENARIO.late_rank}, but the report has {late}.")
        print(f"\nThe reports are equal, and name the late rank, {SCENARIO.late_rank}.")


def compare(nodes: list[LocalNode], address: str, cache: str) -> dict[str, Any]:
    folders = [node.folder / "traces" for node in nodes]
    alone = measure([*CHECK, *folders], XDG_CACHE_HOME=cache)
    spread = measure(
        [*CHECK, "--ray", address, *(f"{node.name}:traces" for node in nodes)], XDG_CACHE_HOME=cache
    )
    report = without_paths(alone)
    if without_paths(spread) != report:
        raise SystemExit("The cluster's report differs from one process's.")

    files = list_inputs(folders)
    kernels = sum(device["trace"]["kernel_count"] for device in report["devices"])
    found = survey(files, None, None)
    sent = sum(len(packed(part)) for part in read_traces(found, reconcile(found), untold))
    size = f"{len(files)} | {kernels:,} | {sum(file.size for file in files) / 1e6:.0f} MB"
    for reader, took, moved in (
        ("One process", alone, ""),
        (f"{len(nodes)} nodes", spread, f"{sent / 1e6:.1f} MB"),
    ):
        cost = f"{took.seconds:.1f} s | {took.cpu_seconds:.1f} s | {took.peak_bytes / 1e9:.2f} GB"
        print(f"| {size} | {reader} | {cost} | {moved} |", flush=True)
    return report


def without_paths(measured: Measurement) -> dict[str, Any]:
    return {**json.loads(measured.output), "inputs": None, "next_experiment": None}


if __name__ == "__main__":
    main()
