"""What each engine's metrics are called, old and new, and what one scrape of them says."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from horus_rules.ingest.facts import Facts, MemoryUse, Owner
from horus_rules.ingest.records.settings import flatten
from horus_rules.units import BYTES

Series = tuple[str, Mapping[str, str], float]  # name, labels, value

HISTOGRAMS = {
    "ttft": ["time_to_first_token_seconds"],
    "itl": ["inter_token_latency_seconds", "time_per_output_token_seconds"],
    "queue_time": ["request_queue_time_seconds", "queue_time_seconds"],
    "balance": ["eplb_balancedness"],
    "imbalance": ["dp_attention_token_imbalance_ratio"],
    "sync_wait": ["dp_attention_sync_wait_seconds"],
}
# Without the engine's prefix or `_total`. Where a server exports two names, the first is taken.
COUNTERS = {
    "prompt_tokens": ["prompt_tokens"],
    "generated_tokens": ["generation_tokens"],
    "finished_requests": ["request_success", "num_requests"],
    "preemptions": ["num_preemptions", "num_retracted_requests"],
    "prefix_hits": ["prefix_cache_hits", "gpu_prefix_cache_hits"],
    "prefix_queries": ["prefix_cache_queries", "gpu_prefix_cache_queries"],
    "cached_tokens": ["cached_tokens", "prompt_tokens_cached"],
    "drafts": ["spec_decode_num_drafts", "spec_verify_calls"],
    "drafted_tokens": ["spec_decode_num_draft_tokens"],
    "accepted_tokens": ["spec_decode_num_accepted_tokens"],
    "accepted_at": ["spec_decode_num_accepted_tokens_per_pos"],
    "stepped": ["realtime_tokens"],  # counted at each step; SGLang's others wait for a request to end
    "retracted_input": ["num_retracted_input_tokens"],
    "retracted_output": ["num_retracted_output_tokens"],
    "evicted_tokens": ["evicted_tokens"],
    "passes": ["cuda_graph_passes"],
    "stage": ["scheduler_stage_seconds"],
    **{
        f"{quantity}_{part}": [f"{name}_{part}" for name in names]
        for quantity, names in HISTOGRAMS.items()
        for part in ("sum", "count", "bucket")
    },
}
GAUGES = {
    "running": ["num_requests_running", "num_running_reqs"],
    "waiting": ["num_requests_waiting", "num_queue_reqs"],
    "kv_usage": ["kv_cache_usage_perc", "gpu_cache_usage_perc", "token_usage"],
    "state_usage": ["mamba_usage"],
    "acceptance_length": ["spec_accept_length"],
}
_MEMORY: dict[str, Owner] = {
    "weight_memory_usage_gb": "weights",
    "kv_cache_memory_usage_gb": "kv_cache",
    "graph_memory_usage_gb": "graphs",
}
_SETUP = ["cache_config_info", "max_total_num_tokens", "page_size", "context_len", *_MEMORY]
_NAMES = "|".join(name for names in (*COUNTERS.values(), *GAUGES.values(), _SETUP) for name in names)
# Collectors that forbid colons write an underscore, and Ray adds a prefix.
METRIC = re.compile(rf"(?:ray_)?(?P<engine>vllm|sglang)[:_](?P<name>{_NAMES})(?:_total)?(?![\w:])")
_EDGE = re.compile(r"\+Inf|\d+(?:\.\d+)?(?:e[-+]?\d+)?")
_RANK_LABELS = {"tp_rank", "pp_rank", "moe_ep_rank"}


@dataclass
class Scrape:
    """Counters and gauges by replica, and in `facts` what holds for the server's whole life."""

    time: int | None = None
    started: float | None = None
    facts: Facts = field(default_factory=Facts)
    counters: dict[int, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    gauges: dict[int, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))


def added(counters: Iterable[Mapping[str, float]]) -> dict[str, float]:
    total: dict[str, float] = defaultdict(float)
    for counts in counters:
        for name, count in counts.items():
            total[name] += count
    return dict(total)


def scrape_of(series: Iterable[Series], time: int | None = None) -> Scrape:
    scrape = Scrape(time)
    # Each rank of a replica may export the same series, and they count once.
    found: dict[str, dict[frozenset[tuple[str, str]], float]] = defaultdict(dict)
    for name, labels, value in series:
        if name == "process_start_time_seconds":
            scrape.started = value
        elif (metric := METRIC.fullmatch(name)) and math.isfinite(value):
            scrape.facts.engine = metric["engine"]
            key = frozenset(item for item in labels.items() if item[0] not in _RANK_LABELS)
            found[metric["name"]][key] = max(value, found[metric["name"]].get(key, value))
    rows = {name: [(dict(key), value) for key, value in values.items()] for name, values in found.items()}

    for quantity, names in (COUNTERS | GAUGES).items():
        for labels, value in next((rows[name] for name in names if name in rows), []):
            if quantity in COUNTERS:
                counts = scrape.counters[_replica(labels)]
                name = _counter_name(quantity, labels)
                counts[name] = counts.get(name, 0) + value
            elif not labels.get("priority"):  # the total has an empty priority
                levels = scrape.gauges[_replica(labels)]
                before = levels.get(quantity, 0)
                levels[quantity] = (
                    before + value if quantity in ("running", "waiting") else max(before, value)
                )
    _describe(scrape, rows)
    return scrape


def _replica(labels: Mapping[str, str]) -> int:
    number = labels.get("engine") or labels.get("dp_rank", "")
    return int(number) if number.isdecimal() else 0


def _counter_name(quantity: str, labels: Mapping[str, str]) -> str:
    if quantity == "accepted_at" and labels.get("position", "").isdecimal():
        return f"accepted_at:{labels['position']}"
    if quantity == "stepped":
        return f"stepped_{labels.get('mode', '').partition('_')[0]}"
    if quantity.endswith("_bucket") and _EDGE.fullmatch(labels.get("le", "")):
        return f"{quantity}:{float(labels['le'])}"
    if label := labels.get({"passes": "mode", "stage": "category"}.get(quantity, "")):
        return f"{quantity}:{label}"
    return quantity


def _describe(scrape: Scrape, rows: Mapping[str, list[tuple[dict[str, str], float]]]) -> None:
    facts = scrape.facts
    every = [labels for values in rows.values() for labels, _ in values]
    models = Counter(labels["model_name"] for labels in every if labels.get("model_name"))
    facts.model = max(models, key=models.__getitem__, default=None)
    roles = {labels["engine_type"] for labels in every if "engine_type" in labels}
    facts.role = "prefill" if roles == {"prefill"} else "decode" if roles == {"decode"} else None

    for labels, _ in rows.get("cache_config_info", [])[:1]:
        facts.effective = flatten({k: v for k, v in labels.items() if k not in ("engine", "model_name")})
        facts.kv_tokens = _vllm_kv_tokens(facts.effective, len(scrape.gauges))
    for _, value in rows.get("max_total_num_tokens", [])[:1]:
        facts.kv_tokens = round(value) or None
    for name, flag in (("page_size", "page_size"), ("context_len", "context_length")):
        if limit := max((value for _, value in rows.get(name, [])), default=0):
            facts.effective[flag] = str(round(limit))
    for name, owner in _MEMORY.items():
        by_replica = added({str(_replica(labels)): value} for labels, value in rows.get(name, []))
        if size := max(by_replica.values(), default=0):
            facts.memory.append(MemoryUse(owner, round(size * BYTES["GiB"])))


def _vllm_kv_tokens(cache: Mapping[str, str], replicas: int) -> int | None:
    tokens, blocks, size = (
        cache.get(key, "") for key in ("kv_cache_size_tokens", "num_gpu_blocks", "block_size")
    )
    if tokens.isdecimal():
        return int(tokens)
    # Blocks are summed over replicas in some releases, and a hybrid model shares them among its layer groups.
    hybrid = (
        cache.get("mamba_page_size_padded", "none") != "none" or cache.get("mamba_block_size", "").isdecimal()
    )
    if blocks.isdecimal() and size.isdecimal() and replicas <= 1 and not hybrid:
        return int(blocks) * int(size)
    return None
