"""The one vocabulary of figures: the named numbers that logs, metrics and results state."""

from dataclasses import dataclass
from typing import Literal

Unit = Literal["count", "number", "share", "ns", "bytes", "1/s", "bytes/s", "W", "Hz"]


@dataclass(frozen=True)
class FigureKind:
    unit: Unit
    definition: str
    label: str = ""  # what its label names, where the figure has several values


LATENCIES = {
    "ttft": "time to the first token",
    "itl": "time between tokens",
    "queue_time": "wait in the queue",
}
AT_START_UP = ("model_load_time", "compile_time", "graph_capture_time")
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
        for name, meaning in LATENCIES.items()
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
