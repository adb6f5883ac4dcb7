"""The report of `check`, as JSON and in Python. Fields may be added; none may change. See docs/report.md."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from horus_rules.diagnose.costs.report import CostLedger, Headline, Missing

Basis = Literal["measured", "inferred", "estimated"]
Cost = Literal["low", "medium", "high"]
Confidence = Literal["high", "medium", "low"]


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, populate_by_name=True, serialize_by_alias=True, defer_build=True)


class Input(_Model):
    path: str
    kind: str


class Run(_Model):
    engine: Literal["vllm", "sglang"] | None
    version: str | None
    model: str | None
    kv_tokens: int | None
    gpus: int | None
    synthetic: bool


class Start(_Model):
    """One of several server starts in a log."""

    number: int
    judged: bool
    engine: str | None
    version: str | None
    model: str | None
    kv_tokens: int | None
    samples: int


class Server(_Model):
    name: str
    engine: str | None
    version: str | None
    model: str | None
    role: str | None
    gpus: int | None
    kv_tokens: int | None
    window_ns: int
    memory_bytes: dict[str, int]
    links: list[str]


class Benchmark(_Model):
    tool: str
    file: str
    length_ns: int | None
    completed: int | None
    failed: int | None
    concurrency: int | None
    input_tokens: int | None
    output_tokens: int | None
    output_rate: float | None
    median_ttft_ns: int | None
    p99_ttft_ns: int | None
    median_tpot_ns: int | None
    p99_tpot_ns: int | None
    median_itl_ns: int | None
    p99_itl_ns: int | None
    shared_prefix_share: float | None = None


class Figure(_Model):
    server: str
    name: str
    label: str | None
    value: int | float
    unit: str


class Total(_Model):
    kind: str
    name: str
    count: int
    time_ns: int
    share: float


class Rewrite(_Model):
    """A line of the engine that changed a flag, by the message that it logged."""

    flag: str
    file: str
    line: int
    guard: str | None
    log: str | None


class TraceTotals(_Model):
    kernel_count: int
    kernel_time_ns: int
    busy_ns: int
    window_ns: int


class Focus(_Model):
    start_ns: int
    window_ns: int
    busy_ns: int
    reason: str


class StepCounts(_Model):
    prefill: int
    decode: int
    mixed: int


class KernelTotal(_Model):
    name: str
    family: str
    count: int
    time_ns: int


class Collectives(_Model):
    """Over the whole file."""

    count: int
    time_ns: int
    transfer_ns: int | None  # None unless most were found on another rank too


class Device(_Model):
    rank: int
    name: str | None
    trace: TraceTotals
    focus: Focus
    ledger_ns: dict[str, int]
    steps: StepCounts
    top_kernels: list[KernelTotal]
    collectives: Collectives


class Host(_Model):
    """A process with steps and no GPU activity."""

    pid: int | None
    name: str | None
    start_ns: int
    window_ns: int
    steps: StepCounts


class Metric(_Model):
    value: bool | int | float | str
    unit: str | None
    definition: str
    basis: Basis


class Evidence(_Model):
    """The events of one name that a finding rests on, on the rank with the largest bound."""

    collection: str
    name: str | None
    count: int
    time_ns: int
    longest_start_ns: int
    longest_ns: int
    where: str | None


class Search(_Model):
    """A range, or else choices."""

    low: int | float | None = None
    high: int | float | None = None
    choices: list[bool | int | float | str] | None = None


class Change(_Model):
    engine: str
    action: Literal["set", "unset"]
    flag: str
    value: bool | int | float | str | None
    spelling: str
    search: Search | None = None
    before: str | None = None  # how the server was given this flag, if it was


class Patch(_Model):
    engine: str
    file: str
    old: str
    new: str


class KernelTemplate(_Model):
    template: str
    arguments: dict[str, Any]


class Watch(_Model):
    metric: str
    direction: str


class Remedy(_Model):
    name: str
    changes: list[Change]
    patches: list[Patch]
    kernel: KernelTemplate | None
    advice: str | None
    watch: Watch | None
    risk: str | None
    cost: Cost
    cost_note: str | None
    rollback: str
    answers: Literal["same", "rounding", "changed", "unknown"]

    @property
    def is_of_flags(self) -> bool:
        return bool(self.changes) and not (self.patches or self.kernel)


class Trial(_Model):
    """An experiment in the notebook, on this finding and this deployment."""

    experiment: int
    name: str
    remedy: str | None  # None for a change of the user's own
    result: str
    outcome: str
    reason: str
    ratio: float | None
    interval: tuple[float, float] | None
    confidence: float | None
    pairs: int
    ceiling: float | None  # the largest ratio that was predicted
    above_bound: bool
    effect_shown: bool
    metric_moved: bool | None
    same_load: bool | None  # None where the input has no client's figures


class Finding(_Model):
    rule: str
    area: str
    title: str
    status: Literal["DRAFT", "VERDICT", "REFUTED"] = "DRAFT"
    message: str
    bound: float | None
    basis: Basis
    confidence: Confidence
    ranks: list[int]
    evidence: list[Evidence]
    remedies: list[Remedy]
    off_path: float | None = None  # the share of its kernels' time that is off their step's critical path
    supersedes: list[str] = []  # the rules whose findings are symptoms of this one
    trials: list[Trial] = []


class Superseded(Finding):
    by: list[str]


class Suppressed(Finding):
    reason: str


class Failure(_Model):
    """A rule that could not be computed on this input."""

    rule: str
    area: str
    cause: str


class Cleared(_Model):
    rule: str
    area: str
    message: str
    bound: float | None = None  # the largest device's
    applies: bool = True


class Need(_Model):
    rule: str
    area: str
    kind: str  # of evidence
    missing: str
    how: str


class Experiment(_Model):
    """How to test one remedy."""

    rule: str
    remedy: str
    control: str
    candidate: str
    metric: str
    stop: str
    rollback: str
    commands: list[str]


class Choices(_Model):
    """What the settings changed."""

    file: str | None
    ignored: list[str]
    thresholds: dict[str, str]


class Report(_Model):
    schema_version: Literal[1] = Field(default=1, alias="schema")
    inputs: list[Input]
    run: Run
    devices: list[Device]
    hosts: list[Host]
    servers: list[Server]
    runs: list[Start]
    benchmarks: list[Benchmark]
    figures: list[Figure]
    totals: list[Total]
    rewrites: list[Rewrite]
    metrics: dict[str, Metric]
    findings: list[Finding]
    cleared: list[Cleared]
    needs: list[Need]
    superseded: list[Superseded]
    suppressed: list[Suppressed]
    failed: list[Failure]
    top: list[str]  # the rules of the first three findings
    next_experiment: Experiment | None
    settings: Choices
    warnings: list[str]
    headline: Headline | None = None
    costs: CostLedger | None = None
    costs_need: list[Missing] = []
    partial: list[str] = []  # the inputs that were cut short, and judged only in part

    def above(self, limit: float) -> list[Finding]:
        """What `--fail-above` fails on. A symptom counts while one of its causes is reported."""
        reported = {finding.rule for finding in self.findings}
        while more := {each.rule for each in self.superseded if reported.intersection(each.by)} - reported:
            reported |= more
        counted = (*self.findings, *(each for each in self.superseded if each.rule in reported))
        return [finding for finding in counted if (finding.bound or 0) > limit]

    @property
    def is_empty(self) -> bool:
        """Whether the input held no GPU activity, and nothing else that a rule could judge."""
        return not (
            self.devices or self.findings or self.suppressed or any(each.applies for each in self.cleared)
        )


class Answer(_Model):
    """The result of `query`."""

    value: Any
    unit: str | None
    warnings: list[str] = Field(default_factory=list, exclude=True)


class Working(_Model):
    """A value in a rule, and those that it was made from."""

    text: str
    shown: str
    holds: bool | None = None  # for a condition
    parts: list["Working"] = []


class SubjectWorking(_Model):
    subject: str
    fires: bool
    lacking: list[str]
    workings: list[Working]


class Why(_Model):
    """The result of `check --why`."""

    rule: str
    title: str
    place: str
    answer: Literal["finding", "cleared", "needs"]
    message: str
    remarks: list[str]
    subjects: list[SubjectWorking]
