"""The one vocabulary of figures. A figure that a file does not state is left out, and is never zero."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from horus_rules.ingest.facts import Figure, Unit
from horus_rules.ingest.records.histograms import labelled, mean, percentile
from horus_rules.units import SECOND


@dataclass(frozen=True)
class FigureKind:
    unit: Unit
    definition: str
    label: str = ""  # what its label names, where the figure has several values


_LATENCIES = {
    "ttft": "time to the first token",
    "itl": "time between tokens",
    "queue_time": "wait in the queue",
}
FIGURES = {
    "prompt_tokens": FigureKind("count", "Prompt tokens that the server took in, cached ones included."),
    "generated_tokens": FigureKind("count", "Tokens that the server generated."),
    "finished_requests": FigureKind("count", "Requests that the server finished."),
    "preemptions": FigureKind(
        "count", "Times that a running request lost its KV cache (SGLang: retractions)."
    ),
    "prefix_hit_rate": FigureKind(
        "share", "The share of prompt tokens found in a cache; in older vLLM, the share of lookups."
    ),
    "mean_running": FigureKind("number", "Requests in the batch, averaged over a run with no samples."),
    "mean_waiting": FigureKind("number", "Requests in the queue, averaged over a run with no samples."),
    "mean_kv_usage": FigureKind("share", "KV cache usage, averaged over a run with no samples."),
    "drafts": FigureKind("count", "Speculative drafts verified, one for each request in each step."),
    "drafted_tokens": FigureKind("count", "Tokens that the drafts proposed."),
    "accepted_tokens": FigureKind("count", "Drafted tokens that were accepted, without the bonus token."),
    "acceptance": FigureKind("share", "The share of drafts accepted up to a position.", "position, from 1"),
    "acceptance_length": FigureKind("number", "Tokens gained for each draft, the bonus token included."),
    "model_load_time": FigureKind(
        "ns", "Time to load the weights, a draft model's too, on the slowest rank."
    ),
    "compile_time": FigureKind("ns", "Time in torch.compile at start-up, on the slowest rank."),
    "graph_capture_time": FigureKind("ns", "Time to capture graphs at start-up, on the slowest rank."),
    "late_compilations": FigureKind("count", "Kernels that the engine reported compiling while it served."),
    "late_compile_stalls": FigureKind("count", "SGLang's compilations while it served, on the slowest rank."),
    "late_compile_time": FigureKind("ns", "The time that those took."),
    "gc_pauses": FigureKind(
        "count", "Garbage collections logged while serving, in the process that lost most."
    ),
    "gc_pause_time": FigureKind("ns", "The time that those took."),
    "longest_gc_pause": FigureKind("ns", "The longest of them."),
    "prefill_batches": FigureKind(
        "count", "Logged batches with prompt tokens; vLLM needs iteration details."
    ),
    "prefilled_tokens": FigureKind("count", "The prompt tokens that they computed."),
    "median_prefill_tokens": FigureKind("count", "The median of those in one batch."),
    "largest_prefill_tokens": FigureKind("count", "The most of those in one batch."),
    "median_prefill_requests": FigureKind("count", "The median of the prompts in one batch."),
    "cached_tokens": FigureKind("count", "Prompt tokens that a cache held."),
    "retracted_tokens": FigureKind(
        "count", "Tokens of the requests that SGLang retracted; in a log, those freed."
    ),
    "evicted_tokens": FigureKind("count", "Tokens that SGLang evicted from its prefix cache."),
    **{
        f"{statistic}_{name}": FigureKind("ns", f"The {statistic} {meaning}, by the server's {how}.")
        for name, meaning in _LATENCIES.items()
        for statistic, how in (("mean", "counters"), ("median", "histogram"), ("p99", "histogram"))
    },
    "eager_decode_share": FigureKind("share", "SGLang's decode passes that ran with no graph."),
    "stage_time": FigureKind("ns", "Time in a stage of SGLang's scheduler, added over replicas.", "stage"),
    "expert_balance": FigureKind(
        "share", "The GPUs' mean expert load over the largest: the mean over steps."
    ),
    "dp_imbalance": FigureKind(
        "number", "The most tokens on a data-parallel rank over the ranks' mean: the mean over steps."
    ),
    "dp_sync_wait": FigureKind("ns", "Time that those ranks waited for each other, added over them."),
    "bus_bandwidth": FigureKind(
        "bytes/s", "Out-of-place bus bandwidth in nccl-tests, of all-reduce if it was run.", "message bytes"
    ),
    "peak_bus_bandwidth": FigureKind("bytes/s", "The highest `bus_bandwidth` at any message size."),
    "collective_ranks": FigureKind("count", "Ranks that took part in nccl-tests."),
    "memory_bandwidth": FigureKind(
        "bytes/s", "Bytes that a kernel moved to and from GPU memory, over its duration.", "kernel"
    ),
    "memory_bandwidth_used": FigureKind(
        "share", "A kernel's memory bandwidth as a share of the GPU's peak.", "kernel"
    ),
    "gil_held": FigureKind("share", "The time in which any thread held the GIL, by py-spy.", "process"),
    "gil_wait_bound": FigureKind(
        "share", "The time in which another thread held it: the most that the main thread waited.", "process"
    ),
    "layers": FigureKind("count", "The model's decoder layers."),
    "hidden_size": FigureKind("count", "The width of the model's hidden state."),
    "attention_heads": FigureKind("count", "The model's query heads in each layer."),
    "kv_heads": FigureKind("count", "The model's key and value heads in each layer."),
    "head_size": FigureKind("count", "The width of one attention head."),
    "vocabulary": FigureKind("count", "Tokens in the model's vocabulary."),
    "experts": FigureKind("count", "Routed experts in each mixture-of-experts layer."),
    "experts_per_token": FigureKind("count", "Routed experts that each token goes to."),
}


def stated(label: str = "", /, **values: float | None) -> list[Figure]:
    """The figures that have a value."""
    return [
        Figure(name, round(value) if unit in ("count", "ns") else value, unit, label)
        for name, value in values.items()
        if value is not None and math.isfinite(value) and (unit := FIGURES[name].unit)
    ]


def ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def from_percent(percent: float) -> float:
    """Rounded, so that 99.9% compares equal to 0.999."""
    return round(percent / 100, 10)


def acceptance(drafts: float | None, accepted_at: Sequence[float]) -> list[Figure]:
    return [
        figure
        for position, accepted in enumerate(accepted_at, start=1)
        for figure in stated(str(position), acceptance=ratio(accepted, drafts))
    ]


def from_counters(counts: Mapping[str, float]) -> list[Figure]:
    """The figures that follow from an engine's counters, named as in `series.COUNTERS`."""
    drafts, accepted = counts.get("drafts"), counts.get("accepted_tokens")
    if accepted is not None:
        gained = accepted + (drafts or 0)
    else:  # SGLang counts only drafts. Every token but a request's first comes from one.
        gained = counts.get("generated_tokens", 0) - counts.get("finished_requests", 0)
    positions = sorted((int(name[12:]), n) for name, n in counts.items() if name.startswith("accepted_at_"))
    return [
        *stated(**{name: count for name, count in counts.items() if name in FIGURES}),
        *stated(prefix_hit_rate=hit_rate(counts), acceptance_length=ratio(gained or None, drafts)),
        *acceptance(drafts, [count for _, count in positions]),
        *(figure for name in _LATENCIES for figure in _latencies(counts, name)),
        *_of_sglang(counts),
    ]


def _latencies(counts: Mapping[str, float], name: str) -> list[Figure]:
    times = {
        "mean": mean(counts, name, SECOND),
        "median": percentile(counts, name, 0.5, SECOND),
        "p99": percentile(counts, name, 0.99, SECOND),
    }
    return stated(**{f"{statistic}_{name}": time for statistic, time in times.items()})


def _of_sglang(counts: Mapping[str, float]) -> list[Figure]:
    decodes = {mode: n for mode, n in labelled(counts, "passes").items() if mode.startswith("decode")}
    retracted = counts.get("retracted_input", 0) + counts.get("retracted_output", 0)
    stages = labelled(counts, "stage").items()
    return [
        *stated(
            eager_decode_share=ratio(decodes.get("decode_none", 0), sum(decodes.values())),
            retracted_tokens=retracted or None,
            expert_balance=mean(counts, "balance"),
            dp_imbalance=mean(counts, "imbalance"),
            dp_sync_wait=counts.get("sync_wait_sum", 0) * SECOND or None,
        ),
        *(figure for stage, time in stages for figure in stated(stage, stage_time=time * SECOND or None)),
    ]


def hit_rate(counts: Mapping[str, float]) -> float | None:
    # vLLM looks a waiting request up again at each step, so under load its lookups far exceed its prompts.
    if "cached_tokens" in counts and (counts["cached_tokens"] or counts.get("prefix_queries") != 0):
        return ratio(counts["cached_tokens"], counts.get("prompt_tokens"))
    return ratio(counts.get("prefix_hits"), counts.get("prefix_queries"))
