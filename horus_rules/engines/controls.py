"""What an experiment must know of an engine to hold all else equal: its cache, and which flags mean what."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from horus_rules.engines.serving.arguments import width
from horus_rules.engines.serving.vllm import own_replicas

Flags = Mapping[str, str]

# Names, places and timings of one start, and the switches that we add. None is a setting of the user's.
VOLATILE = re.compile(
    r"(?:^|[_.])(?:host|ports?|port_list|addr|address|ip|dir|instance_id|engine_id|random_seed|traced_files"
    r"|compilation_time|ipc_name|buffer_name|cache_path|api_key|enable_metrics|server_dev_mode"
    r"|api_process_rank|numa_bind_nodes|physical_gpu_ids|init_method_override"
    r"|socket_ifname|visible_devices|device_order)$|^profiler_config|torch_profiler|nvtx",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Cache:
    tokens: int  # of one replica, as its blocks hold them
    pins: dict[str, int]  # the flags that give this size again
    block: int = 1  # tokens; a size is a whole number of these
    stated: int | None = None  # the engine's own count of tokens, which is less for a hybrid model
    can_grow: bool = False  # it takes its memory as it needs it, so not all of it can be had at the start

    def resized(self, tokens: int) -> dict[str, int]:
        whole = max(tokens // self.block, 1) * self.block
        return {flag: value * whole // self.tokens for flag, value in self.pins.items()}


@dataclass(frozen=True)
class Controls:
    cache: Callable[[Flags], Cache | None]  # from the effective flags
    pinning: tuple[str, ...]  # each fixes the cache's size by itself
    sizing: re.Pattern[str]  # a change to one of these is a change of the cache's size
    sized: re.Pattern[str]  # the effective flags that follow from that size
    reuse: re.Pattern[str]  # a change to one of these is meant to move the prefix cache's hits
    sampling: re.Pattern[str]  # these change what a request samples by default
    unpinnable: tuple[str, ...]  # the engine refuses these beside a pin
    identity: tuple[str, ...]  # what is served; no other flag changes these
    reset_route: str
    hit_counter: str  # prompt tokens, in `/metrics`


def _vllm_cache(flags: Flags) -> Cache | None:
    # Its blocks are added up over data-parallel engines, and the override is for one of them.
    if not (blocks := _count(flags, "num_gpu_blocks") // (own_replicas(flags) or 1)):
        return None
    block, stated = width(flags, "block_size"), _count(flags, "kv_cache_size_tokens") or None
    can_grow = flags.get("enable_extensible_kv_cache") == "true"
    return Cache(blocks * block, {"num_gpu_blocks_override": blocks}, block, stated, can_grow)


def _sglang_cache(flags: Flags) -> Cache | None:
    tokens = _count(flags, "max_total_num_tokens")
    return Cache(tokens, {"max_total_tokens": tokens}, width(flags, "page_size")) if tokens else None


def _count(flags: Flags, name: str) -> int:
    return int(flags[name]) if flags.get(name, "").isdecimal() else 0


CONTROLS = {
    "vllm": Controls(
        cache=_vllm_cache,
        pinning=("num_gpu_blocks_override", "kv_cache_memory_bytes"),
        sizing=re.compile(
            r"num_gpu_blocks_override|kv_cache_(memory_bytes|dtype.*)|gpu_memory_utilization|block_size"
            r"|mamba_.*cache.*|.*_parallel_size|enable_expert_parallel|quantization|cpu_offload_gb"
        ),
        sized=re.compile(r"num_[gc]pu_blocks.*|kv_cache_(size_tokens|max_concurrency)|.*extensible.*"),
        reuse=re.compile(r".*(prefix|offload|kv_transfer|mamba_cache_mode).*"),
        sampling=re.compile(r"(override_)?generation_config.*|logits_processors"),
        unpinnable=("enable_extensible_kv_cache",),
        identity=("model", "revision", "tokenizer", "dtype"),
        reset_route="/reset_prefix_cache?reset_external=true",
        hit_counter="vllm:prefix_cache_hits_total",
    ),
    "sglang": Controls(
        cache=_sglang_cache,
        pinning=("max_total_tokens",),
        sizing=re.compile(
            r"max_total_tokens|kv_cache_dtype|mem_fraction_static|page_size|.*mamba.*(size|ratio|dtype)"
            r"|swa_full_tokens_ratio|(attn_)?[tpde]p_size|dcp_size|enable_dp_attention|quantization"
            r"|cpu_offload_gb"
        ),
        sized=re.compile(r"max_total(_num)?_tokens|max_req_(input_)?len|cuda_graph_config\.prefill\..*bs"),
        reuse=re.compile(r".*(radix|hicache|hierarchical|schedule_policy).*"),
        sampling=re.compile(r"sampling_defaults|preferred_sampling_params.*"),
        unpinnable=(),
        identity=("model_path", "revision", "tokenizer_path", "dtype"),
        reset_route="/flush_cache",
        hit_counter="sglang:cached_tokens_total",
    ),
}
