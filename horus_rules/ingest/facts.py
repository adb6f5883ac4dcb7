"""What a file that is no trace says about a server. Times are nanoseconds, and shares run from 0 to 1."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from horus_rules.graph.architecture import Architecture
from horus_rules.graph.figures import Unit

Owner = Literal["weights", "kv_cache", "graphs", "activations", "other_processes", "unused", "unattributed"]


@dataclass(frozen=True)
class Sample:
    """The scheduler's load at one moment. Rates and counts cover the time since the sample before."""

    time: int | None  # since the epoch; a log has no year or zone, so only its differences hold
    replica: int = 0  # the engine or data-parallel rank, where a file has several
    running: int | None = None
    waiting: int | None = None
    kv_usage: float | None = None
    prompt_rate: float | None = None  # tokens a second
    generation_rate: float | None = None
    prefix_hit_rate: float | None = None
    preemptions: int | None = None
    acceptance_length: float | None = None  # tokens a speculative step, the bonus token included
    in_graph: bool | None = None
    state_usage: float | None = None


@dataclass(frozen=True)
class GpuSample:
    time: int | None
    gpu: int
    utilisation: float | None = None
    memory_used: int | None = None
    memory_total: int | None = None
    bandwidth_used: float | None = None  # the share of time in which memory was read or written
    sm_clock_mhz: int | None = None
    max_sm_clock_mhz: int | None = None
    power_watts: float | None = None
    throttled_by: str | None = None  # the reasons, joined by commas; empty when there is none


@dataclass(frozen=True)
class Figure:
    """One named number. The same name means the same thing in whichever file it was found."""

    name: str
    value: float
    unit: Unit
    label: str = ""  # which one, where a name has several: a draft position, a message size, a kernel


@dataclass(frozen=True)
class MemoryUse:
    owner: Owner
    bytes: int  # on one GPU
    rank: int | None = None  # None where it holds for each


@dataclass(frozen=True)
class Link:
    gpu: int
    peer: int
    kind: str  # as `nvidia-smi topo -m` writes it: NV18, PIX, PXB, PHB, NODE, SYS


@dataclass(frozen=True)
class Benchmark:
    """One run of a load generator, by `vllm bench serve`'s definitions."""

    tool: str
    duration: int | None = None
    completed: int | None = None
    failed: int | None = None
    concurrency: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    output_rate: float | None = None  # tokens a second
    median_ttft: int | None = None
    p99_ttft: int | None = None
    median_tpot: int | None = None
    p99_tpot: int | None = None
    median_itl: int | None = None
    p99_itl: int | None = None
    shared_prefix_share: float | None = None
    # What was asked for, by which `compare` pairs runs.
    prompts: int | None = None  # None where the run was ended by time
    request_rate: float | None = None  # None where it was unlimited
    burstiness: float | None = None  # None for Poisson arrivals
    dataset: str | None = None
    model: str | None = None  # as the client named it
    date: str | None = None  # as the tool wrote it
    is_warm_up: bool = False


@dataclass(frozen=True)
class Total:
    """One row of a profiler's summary."""

    kind: Literal["kernel", "call"]
    name: str
    count: int
    time: int


@dataclass
class Facts:
    """Of one start of one server, where the file tells starts apart."""

    engine: str | None = None
    version: str | None = None
    model: str | None = None
    model_class: str | None = None  # such as `LlamaForCausalLM`
    architecture: Architecture | None = None
    gpu_name: str | None = None
    kv_tokens: int | None = None
    gpus: int | None = None
    role: Literal["prefill", "decode"] | None = None  # in a deployment that separates them
    # By field name (`max_num_seqs`, `compilation_config.cudagraph_mode`) or environment variable. Values are
    # text: `true`, `false`, `none`, a number as written, or the word itself with no quotes.
    requested: dict[str, str] = field(default_factory=dict)
    effective: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)  # a log's distinct warnings and start-up messages
    samples: list[Sample] = field(default_factory=list)
    gpu_samples: list[GpuSample] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    memory: list[MemoryUse] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    benchmarks: list[Benchmark] = field(default_factory=list)
    totals: list[Total] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    cut: str | None = None  # if the file stops too soon, the warning that says so


@dataclass(frozen=True)
class Format:
    kind: str  # as the report's `inputs` names it
    recognises: Callable[[str], bool]  # given the file's first 256 KiB, decompressed and decoded
    read: Callable[[Path], list[Facts]]  # raises `InputError`
