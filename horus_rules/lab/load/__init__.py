"""Workloads, and the client that sends them to vLLM or SGLang."""

from horus_rules.ingest.records.client import Latency, Summary, Timing
from horus_rules.lab.load.client import run_load
from horus_rules.lab.load.plan import Plan, prepare
from horus_rules.lab.load.result import LoadResult, write_timings
from horus_rules.lab.load.workload import Workload

__all__ = [
    "Latency",
    "LoadResult",
    "Plan",
    "Summary",
    "Timing",
    "Workload",
    "prepare",
    "run_load",
    "write_timings",
]
