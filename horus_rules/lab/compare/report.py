"""The result of `compare`, as JSON and in Python. Fields may be added; none may change."""

from typing import Literal

from pydantic import Field

from horus_rules.diagnose.frozen import Frozen
from horus_rules.lab.intervals import Interval, Outcome
from horus_rules.lab.statistics import Arm

# Where the noise was seen: among repeats, among the ratios of workloads, or nowhere.
Method = Literal["repeats", "workloads", "single"]


class Workload(Frozen):
    name: str
    concurrency: int | None
    request_rate: float | None
    burstiness: float | None
    prompts: int | None
    dataset: str | None
    model: str | None  # only where a side has several


class Figures(Frozen):
    """Of one side's runs of one workload. Latencies are medians over the runs, in nanoseconds."""

    files: list[str]  # one for each run
    output_rate: float  # tokens a second from all of its GPUs, as a geometric mean
    input_tokens: float | None  # a request
    output_tokens: float | None
    failed: int
    median_ttft: int | None
    p99_ttft: int | None
    median_tpot: int | None
    p99_tpot: int | None
    median_itl: int | None
    p99_itl: int | None


class Matched(Workload):
    ratio: float
    interval: Interval | None  # None without repeats
    outcome: Outcome
    control: Figures
    candidate: Figures


class Unmatched(Workload):
    side: Arm
    files: list[str]


class Side(Frozen):
    source: str
    runs: int
    gpus: int | None


class Comparison(Frozen):
    schema_version: int = Field(1, alias="schema")
    outcome: Outcome
    ratio: float  # of output tokens a second, candidate over control
    interval: Interval
    status: Literal["DRAFT"] = "DRAFT"
    confidence: float
    margin: float
    per_gpu: bool
    method: Method
    withheld: list[str]  # why the outcome is undecided, whatever the interval shows
    more_runs: int | None  # of each workload on each side, that would about settle an undecided outcome
    control: Side
    candidate: Side
    workloads: list[Matched]
    unmatched: list[Unmatched]
    warnings: list[str]
