"""The result of an experiment, as JSON and in Python. Fields may be added; none may change."""

from typing import Literal

from pydantic import Field

from horus_rules.lab.quality import Gate
from horus_rules.lab.statistics import Arm, Estimate, Outcome
from horus_rules.lab.stored import Record
from horus_rules.lab.verify.records import Metric

Result = Literal[
    "kept",  # faster, inside its targets, with answers no worse
    "refuted",  # no gain as large as the margin
    "rejected",  # it breaks a latency target or makes the answers worse
    "failed",  # it would not start, or died or hung
    "no effect",  # the server ran as if the change had not been made
    "open",
]


class Effect(Record):
    shown: bool | None  # None where the server shows nothing either way
    proofs: list[str]
    also_changed: dict[str, tuple[str | None, str | None]]  # by the engine, in consequence


class Mechanism(Record):
    """The finding's own metric, in one profiled run of each arm."""

    metric: str
    direction: str
    unit: str | None
    control: float | None
    candidate: float | None
    moved: bool | None  # None where it is unknown, or within the noise


class PairResult(Record):
    number: int  # from 1
    control: float | None  # the deciding figure: output tokens a second and a GPU
    candidate: float | None
    void: str | None


class LevelFigures(Record):
    """One arm at one level of load: geometric means of rates, and medians of latencies, over its runs."""

    concurrency: int | None
    rate: float | None
    whole_run: float | None  # output tokens a second and a GPU, as is the next
    steady: float | None
    goodput: float  # requests a second and a GPU that met every target
    median_ttft_ns: int | None
    p99_ttft_ns: int | None
    median_tpot_ns: int | None
    p99_tpot_ns: int | None
    p99_itl_ns: int | None
    ttft_ns: int | None  # this and the next are at the targets' percentile
    user_speed: float | None
    cache_hits: float | None
    meets_targets: bool


class ArmFigures(Record):
    gpus: int  # 0 on a CPU, where the figures are of the server
    kv_tokens: list[int]  # each size that was read back
    unpinned_kv_tokens: int | None
    kv_tokens_wanted: int  # about the most that the load could fill
    levels: list[LevelFigures]
    best: int  # the level with the most tokens inside the targets, or else the lightest


class Verdict(Record):
    result: Result
    status: Literal["VERDICT", "REFUTED", "DRAFT"]
    reason: str
    outcome: Outcome = "undecided"  # of the speed alone
    metric: Metric
    ratio: float | None = None
    interval: tuple[float, float] | None = None
    confidence: float | None = None
    more_pairs: int | None = None
    noise: float | None = None  # control against control, on one machine
    nodes: list[str] = Field(default_factory=list)  # of a Ray cluster, on which its valid pairs ran
    pairs: list[PairResult] = Field(default_factory=list)
    whole_run: Estimate | None = None
    steady: Estimate | None = None
    arms: dict[Arm, ArmFigures] = Field(default_factory=dict)
    ceiling: float | None = None  # the largest ratio that the finding's bound allows
    above_bound: bool = False
    effect: Effect | None = None
    mechanism: Mechanism | None = None
    gate: Gate | None = None
    warnings: list[str] = Field(default_factory=list)
    # What more runs would be for. None when no run could change the result.
    awaits: Literal["pairs", "answers", "mechanism"] | None = None

    @property
    def valid_pairs(self) -> int:
        return sum(not pair.void for pair in self.pairs)
