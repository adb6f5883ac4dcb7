"""The parts of the report that say what was read and measured, which no rule changes."""

from typing import Literal

from horus_rules.diagnose.frozen import Frozen


class Input(Frozen):
    path: str
    kind: str


class Run(Frozen):
    engine: Literal["vllm", "sglang"] | None
    version: str | None
    model: str | None
    kv_tokens: int | None
    gpus: int | None
    synthetic: bool


class Start(Frozen):
    """One of several server starts in a log."""

    number: int
    judged: bool
    engine: str | None
    version: str | None
    model: str | None
    kv_tokens: int | None
    samples: int


class Server(Frozen):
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


class Benchmark(Frozen):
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


class Figure(Frozen):
    server: str
    name: str
    label: str | None
    value: int | float
    unit: str


class Total(Frozen):
    kind: str
    name: str
    count: int
    time_ns: int
    share: float


class Rewrite(Frozen):
    """A line of the engine that changed a flag, by the message that it logged."""

    flag: str
    file: str
    line: int
    guard: str | None
    log: str | None


class TraceTotals(Frozen):
    kernel_count: int
    kernel_time_ns: int
    busy_ns: int
    window_ns: int

    @property
    def busy_share(self) -> float:
        return self.busy_ns / max(self.window_ns, 1)


class Focus(Frozen):
    start_ns: int
    window_ns: int
    busy_ns: int
    reason: str

    @property
    def busy_share(self) -> float:
        return self.busy_ns / max(self.window_ns, 1)


class StepCounts(Frozen):
    prefill: int
    decode: int
    mixed: int


class KernelTotal(Frozen):
    name: str
    family: str
    count: int
    time_ns: int


class Collectives(Frozen):
    """Over the whole file."""

    count: int
    time_ns: int
    transfer_ns: int | None  # None unless most were found on another rank too


class Device(Frozen):
    rank: int
    name: str | None
    trace: TraceTotals
    focus: Focus
    ledger_ns: dict[str, int]
    steps: StepCounts
    top_kernels: list[KernelTotal]
    collectives: Collectives


class Host(Frozen):
    """A process with steps and no GPU activity."""

    pid: int | None
    name: str | None
    start_ns: int
    window_ns: int
    steps: StepCounts
