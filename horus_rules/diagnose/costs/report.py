"""The cost ledger and the headline, as JSON and in Python. See docs/costs.md."""

from typing import Literal

from pydantic import Field

from horus_rules.diagnose.frozen import Frozen

Trust = Literal["high", "medium", "low"]


class Missing(Frozen):
    missing: str
    how: str


class Reading(Frozen):
    """Taken from the input, and never from a model of it."""

    value: float
    source: str
    basis: Literal["measured", "inferred"] = "measured"


class Cache(Frozen):
    tokens: int | None
    precision: str | None
    block_size: int | None
    prefix_caching: bool | None
    prefix_hit_rate: float | None


class Headline(Frozen):
    """Tokens are output tokens."""

    gpus: int | None
    steady_tokens_per_s: Reading | None
    whole_run_tokens_per_s: Reading | None
    steady_tokens_per_gpu_s: float | None
    whole_run_tokens_per_gpu_s: float | None
    user_tokens_per_s: Reading | None
    first_token_ns: Reading | None
    cache: Cache
    missing: list[Missing]


class CostInput(Frozen):
    name: str
    value: int | float | str
    unit: str | None
    source: str
    confidence: Trust


class Ceiling(Frozen):
    key: str  # in the hardware file
    value: float
    unit: str
    efficiency: float | None = None  # None where the value is itself an assumption
    efficiency_key: str | None = None


class Term(Frozen):
    name: str
    amount: float | None = None  # on one GPU
    unit: Literal["bytes", "flops"] | None = None
    floor_ns: int | None = None  # at the published peak
    estimate_ns: int | None = None  # at the assumed share of it
    measured_ns: Reading | None = None
    overlaps: str | None = None  # the term that it runs with, so that the larger counts; else it adds
    ceilings: list[str] = Field(default_factory=list)


class Section(Frozen):
    name: Literal["decode_step", "prefill_step", "user_latency", "start_up"]
    terms: list[Term]
    total: Term | None = None  # None where the terms are not parts of one whole


class Throughput(Frozen):
    """Output tokens a GPU a second. None of these is measured."""

    decode_ceiling: float
    decode_estimate: float
    with_prefill_estimate: float
    most_requests: int  # whose KV cache fits in all the memory that the weights leave


class CostLedger(Frozen):
    server: str | None = None
    hardware: str
    hardware_source: str
    inputs: list[CostInput]
    ceilings: list[Ceiling]
    sections: list[Section]
    throughput: Throughput | None = None
    notes: list[str]

    def term(self, section: str, name: str) -> Term:
        found = next(each for each in self.sections if each.name == section)
        return next(term for term in (*found.terms, found.total) if term and term.name == name)
