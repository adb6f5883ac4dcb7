"""What the notebook keeps of an experiment. Fields may be added, with defaults; none may change."""

import re
from collections import Counter
from typing import Literal

from pydantic import Field

from horus_rules.diagnose.report import Basis, Watch, ceiling_of
from horus_rules.engines.controls import Cache
from horus_rules.ingest.records.client import Latency
from horus_rules.lab.quality import Probe
from horus_rules.lab.statistics import Arm
from horus_rules.lab.stored import Record
from horus_rules.lab.verify.command import Command

# An unpinned start that only reads the cache's size; a measured load; the gate's alone; a capture.
Kind = Literal["sizing", "timed", "scoring", "profiled"]
Metric = Literal["whole-run", "steady"]
ARMS: tuple[Arm, Arm] = ("control", "candidate")


class Claim(Record):
    """What the finding under test predicts."""

    rule: str
    remedy: str | None  # None for a change of the user's own
    bound: float | None
    basis: Basis
    watch: Watch | None
    before: float | None  # the watched metric, if the evidence is a capture of this very control and load

    @property
    def ceiling(self) -> float | None:
        """The largest ratio that the bound allows."""
        return ceiling_of(self.bound)


class Limits(Record):
    ttft_ns: int | None = None
    user_speed: float | None = None
    percentile: float = 90


class Design(Record):
    """All that is settled before the first run, with secrets masked."""

    name: str
    engine: Literal["vllm", "sglang"]
    baseline: dict[str, str | None]  # its name, kind and source
    commands: dict[Arm, Command]
    changes: dict[str, str | None]  # the candidate's value of each setting that differs; None if it has none
    is_same_program: bool  # but for those
    log: str | None  # a pattern that only the candidate's log should match
    own_cache: bool  # whether the cache's size is itself the change
    pinned_by_user: list[Arm]  # their commands fix that size, so they need no start to learn it
    side_by_side: bool
    workloads: list[dict[str, bool | int | float | str]]  # one for each level of load
    targets: Limits
    metric: Metric
    margin: float
    ignore_flags: list[str]
    claim: Claim | None
    seed: int  # of the order of runs
    workload_digest: str | None = None  # of its file
    screened: bool = False  # whether each arm begins with a screen
    campaign: str | None = None  # the id of the `optimize` that it is a part of


class Start(Record):
    """One start of a server, as it is planned."""

    kind: Kind
    arm: Arm
    pair: int | None = None  # from 0, for a timed run
    pins: dict[str, int] = Field(default_factory=dict)
    slot: int = 0  # which of two sets of GPUs
    screens: bool = False  # a sizing start that also measures a load, on other prompts. It is no evidence

    @property
    def title(self) -> str:
        kind = "screen" if self.screens else self.kind
        return f"{self.arm}, {kind if self.pair is None else f'pair {self.pair + 1}'}"


class Machine(Record):
    host: str
    gpus: list[str]  # their names
    devices: list[str]  # and their ids
    driver: str | None
    horus_rules: str
    node: str | None = None  # its name in a Ray cluster
    cpu: str | None = None  # the number of cores, and their model

    @property
    def kind(self) -> str:
        gpus = ", ".join(f"{count} x {name}" for name, count in Counter(self.gpus).items())
        return f"{gpus or 'no GPU'} and {self.cpu or 'an unknown CPU'}"

    def is_like(self, other: "Machine") -> bool:
        return self.gpus == other.gpus and (self.cpu == other.cpu or None in (self.cpu, other.cpu))

    def is_same(self, other: "Machine") -> bool:
        """Whichever of its GPUs were used."""
        return (self.host, self.node) == (other.host, other.node) and self.is_like(other)


class Served(Record):
    """What was read back from the server."""

    version: str | None
    model: str | None
    gpus: int | None
    cache: Cache
    effective: dict[str, str]
    requested: dict[str, str]  # with the variables that it inherited


class Level(Record):
    """One level of load in one run. Rates are of the whole server, a second."""

    concurrency: int | None
    rate: float | None
    duration_ns: int
    completed: int
    failed: int
    input_tokens: int | None
    output_tokens: int | None
    is_fixed: bool  # whether each run must make the very same counts
    whole_run: float | None
    steady: float | None
    goodput: float  # requests that met every target
    ttft: Latency | None
    tpot: Latency | None
    itl: Latency | None
    ttft_ns: int | None  # this and the next are at the targets' percentile
    user_speed: float | None
    cache_hits: float | None  # as a share of the prompts' tokens
    shared_prefix: float | None  # the share that the prompts have in common, where that is known
    was_reset: bool
    warnings: list[str]


class Watched(Record):
    value: float | None
    unit: str | None
    capture: str


class Run(Start):
    number: int
    status: Literal["running", "done", "failed", "interrupted"] = "running"
    failure: str | None = None
    started: float  # seconds since the epoch
    ended: float | None = None
    machine: Machine
    command: Command
    served: Served | None = None
    logged: bool | None = None  # whether its log matched the design's pattern
    levels: list[Level] = Field(default_factory=list)
    material: str | None = None  # the fingerprint of what the gate asked of it
    probe: Probe | None = None
    probe_failure: str | None = None
    watched: Watched | None = None
    borrowed_from: int | None = None  # the experiment that made this start, if another did

    def with_log(self, log: str, pattern: str | None) -> "Run":
        return self.model_copy(
            update={"logged": bool(re.search(pattern, log, re.MULTILINE)) if pattern else None}
        )

    @property
    def title_and_node(self) -> str:
        return f"{self.title}, on {self.machine.node}" if self.machine.node else self.title

    @property
    def seconds(self) -> float:
        return (self.ended or self.started) - self.started

    @property
    def kv_tokens(self) -> int | None:
        return self.served.cache.tokens if self.served else None

    @property
    def gpu_count(self) -> int:
        """A server on a CPU counts as one."""
        return (self.served.gpus if self.served else len(self.machine.devices)) or 1


def last_node(runs: list[Run]) -> str | None:
    return next((run.machine.node for run in reversed(runs)), None)


def finished(runs: list[Run], kind: Kind | None = None, arm: Arm | None = None) -> list[Run]:
    return [
        run for run in runs if run.status == "done" and kind in (None, run.kind) and arm in (None, run.arm)
    ]
