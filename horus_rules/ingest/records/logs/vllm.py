"""The lines of vLLM's log, from the V0 engine on. Fields come and go, so they are found by key."""

import math
import re
from collections import defaultdict
from dataclasses import replace

from horus_rules.engines.serving.vllm import SPLITS_OF_A_REPLICA, role_of
from horus_rules.ingest.facts import Sample
from horus_rules.ingest.records.figures import from_counters, from_percent, stated
from horus_rules.ingest.records.logs.lines import Line
from horus_rules.ingest.records.logs.start import Start
from horus_rules.ingest.records.settings import parse_settings, whole_setting

_N = r"(-?\d+(?:\.\d+)?)"
_OPENING = re.compile(
    r"(?:(?P<banner>[ ▄█▀]+|vLLM (?:API )?server )version (?P<version>\d\S*)"
    r"|(?:non-default args: |args: (?=Namespace))(?P<arguments>.*)"
    r"|Initializing an? (?:V\d )?LLM engine \(v(?P<release>[^)]+)\) with config: (?P<config>.*))"
)
_LOAD = re.compile(r"(?:Engine (\d+): |\d+ Engines Aggregated: )?Avg prompt throughput: ")
_FIELD = re.compile(r"(?:^|[,:] )([A-Z][A-Za-z -]+): (\d+(?:\.\d+)?)(?=[ %,]|$)")
_PREFILL = re.compile(r"(?:Engine \d+: )?Iteration\(\d+\): ([1-9]\d*) context requests, (\d+) context tokens")
_RATES = re.compile(r"Per-position acceptance rate: ((?:\d\.\d+(?:, )?)+)")
_AMOUNTS = [
    (re.compile(pattern), name)
    for pattern, name in (
        (rf"^(?:Model loading|Loading model weights) took {_N} ?Gi?B", "weights"),
        (rf"^Model loading took .* and {_N} seconds", "model_load_time"),
        (rf"(?:Available KV cache memory: |kv_cache_size=|reserved for KV Cache is ){_N} ?GiB", "kv_cache"),
        (rf"reserved {_N} ?GiB memory for KV Cache", "kv_cache"),
        # An extensible cache is sized again after the warm-up, and the lines before that are estimates.
        (rf"^Extended KV cache to \d+ blocks \({_N} GiB\)", "kv_cache"),
        (rf"^Graph capturing finished in {_N} secs", "graph_capture_time"),
        (rf"^Graph capturing finished in .* took {_N} GiB", "graphs"),
        (rf"activation peak memory takes {_N} ?GiB", "activations"),
        (rf" {_N} GiB for peak activation", "activations"),
        (rf" {_N} GiB kept for transient activations", "activations"),
        (rf"^CUDA graph pool memory: .* {_N} GiB \(estimated\)", "estimated_graphs"),
    )
]
_COMPILED = re.compile(rf"(?:\[\w+\] )?torch\.compile (?:and .* together )?(?:takes|took) {_N} s in total")
_KV_TOKENS = re.compile(r"(?:\w+ )?KV cache size: (\d[\d,]*) tokens|# (?:GPU|cuda|rocm) blocks: (\d+)")
_LATE = re.compile(r"JIT compilation during inference: (\S+?)\.?(?: |$)")
# Lines that give a flag's final value, or that value where the line has none.
_SETTLED = [
    (re.compile(pattern), flag, value)
    for pattern, flag, value in (
        (r"^Chunked prefill is enabled with max_num_batched_tokens=(\d+)", "max_num_batched_tokens", ""),
        (r"^Auto-fit max_model_len: reduced from \d+ to (\d+)", "max_model_len", ""),
        (r"^Asynchronous scheduling is enabled", "async_scheduling", "true"),
        (r"^Async(?:hronous)? scheduling (?:is|will be) disabled", "async_scheduling", "false"),
        (r"^Custom allreduce is disabled", "disable_custom_all_reduce", "true"),
        (
            r"(?:setting cudagraph_mode=|Overriding cudagraph_mode (?:from )?(?:\S+ )?to )"
            r"(?:CUDAGraphMode\.)?([A-Z_]+)\b",
            "compilation_config.cudagraph_mode",
            "",
        ),
    )
]
_FLAG_NAMES = {
    "max_seq_len": "max_model_len",
    "chunked_prefill_enabled": "enable_chunked_prefill",
    "device_config": "device",
    "speculative_config.num_spec_tokens": "speculative_config.num_speculative_tokens",
}


class VllmStart(Start):
    engine = "vllm"
    signs = re.compile(rf"{_OPENING.pattern}|{_LOAD.pattern}|Model loading took|\w+ KV cache size: ")

    def __init__(self) -> None:
        super().__init__()
        self._counts: dict[str, float] = defaultdict(float)
        self._blocks = self._preempted_at_least = 0
        self._sets_graphs_aside = False

    def opening(self, line: Line) -> str | None:
        # Each of several front ends repeats these lines.
        if not (found := _OPENING.match(line.message)) or "ApiServer_" in line.source.process:
            return None
        if found["config"]:
            return f"engine {line.source.process if self._size('data') > 1 else ''}"
        return found["banner"] or "arguments"

    def read_load(self, line: Line) -> bool:
        message = line.message
        if found := _LOAD.match(message):
            fields = {key: float(value) for key, value in _FIELD.findall(message)}
            usage = next((value for key, value in fields.items() if key.endswith("KV cache usage")), None)
            if usage is not None:  # or else the line was cut
                self._add_sample(line, int(found[1] or 0), fields, usage)
        elif message.startswith("SpecDecoding metrics: "):
            self._add_drafts(message)
        elif found := _PREFILL.match(message):
            self.tallies.add_prefill(int(found[1]), int(found[2]))
        else:
            return message.startswith(("Iteration(", "Prefix cache hit rate: "))
        return True

    def _add_sample(self, line: Line, replica: int, fields: dict[str, float], usage: float) -> None:
        waiting = fields.get("Waiting", fields.get("Pending"))
        hits = fields.get("Prefix cache hit rate")
        caching = self.facts.effective.get("enable_prefix_caching") != "false"
        self.facts.samples.append(
            Sample(
                line.time,
                replica,
                running=int(fields["Running"]) if "Running" in fields else None,
                waiting=None if waiting is None else int(waiting + fields.get("Swapped", 0)),
                kv_usage=from_percent(usage),
                prompt_rate=fields.get("Avg prompt throughput"),
                generation_rate=fields.get("Avg generation throughput"),
                prefix_hit_rate=from_percent(hits) if hits is not None and caching else None,
                preemptions=int(fields.get("Preemptions", 0)) or None,
            )
        )

    def _add_drafts(self, message: str) -> None:
        fields, listed = dict(_FIELD.findall(message)), _RATES.search(message)
        if not (listed and float(fields.get("Drafted", 0)) and "Accepted" in fields):
            return
        accepted, drafted = float(fields["Accepted"]), float(fields["Drafted"])
        rates = [float(rate) for rate in listed[1].rstrip(", ").split(", ")]
        # The line has no count of drafts. It is exact if all were full, and else follows from the rates.
        drafts = drafted / len(rates)
        if sum(rates) and abs(accepted / drafts - sum(rates)) > 0.00051 * len(rates):
            drafts = max(round(accepted / sum(rates)), 1)
        counts = {f"accepted_at:{position}": round(rate * drafts) for position, rate in enumerate(rates)}
        for name, count in {
            "drafts": drafts,
            "drafted_tokens": drafted,
            "accepted_tokens": accepted,
            **counts,
        }.items():
            self._counts[name] += count
        if (samples := self.facts.samples) and samples[-1].acceptance_length is None:
            samples[-1] = replace(samples[-1], acceptance_length=1 + accepted / drafts)

    def read_setup(self, line: Line) -> bool:
        message, facts = line.message, self.facts
        if found := _OPENING.match(message):
            facts.version = found["version"] or found["release"] or facts.version
            if found["arguments"]:
                settings = parse_settings(found["arguments"]).items()
                # Config groups, and old releases, print None for each flag that was not given.
                facts.requested = {name: value for name, value in settings if value != "none"}
            elif found["config"] and "model" not in facts.effective:
                facts.effective |= {
                    _FLAG_NAMES.get(k, k): v for k, v in parse_settings(found["config"]).items()
                }
                if facts.effective.get("data_parallel_size") == "1":  # so says each replica of a dense model
                    facts.effective["data_parallel_size"] = str(
                        self._own_replicas() or self._requested("size")
                    )
            return True
        if late := _LATE.search(message):
            self.late_kernels.add(late[1])
        elif preempted := re.search(r"total_num_cumulative_preemption=(\d+)", message):
            self._preempted_at_least = int(preempted[1])
        elif not facts.samples:
            self._read_start_up(line)
        return False

    def _read_start_up(self, line: Line) -> None:
        message = line.message
        for pattern, name in _AMOUNTS:
            if found := pattern.search(message):
                self.amounts[name][line.source] = float(found[1])
        for pattern, flag, value in _SETTLED:
            if found := pattern.search(message):
                self.facts.effective[flag] = value or found[1]
        if message.startswith("CUDA graph memory profiling is enabled"):
            self._sets_graphs_aside = True
        elif self._sets_graphs_aside and "GiB for consumed memory" in message:
            # This line's peak activation includes what was set aside for graphs.
            self.amounts["activations"][line.source] -= self.amounts["estimated_graphs"][line.source]
        elif found := _COMPILED.match(message):
            self.amounts["compile_time"][line.source] += float(found[1])
        elif (found := _KV_TOKENS.match(message)) and found[1]:
            tokens = int(found[1].replace(",", ""))
            self.facts.kv_tokens = min(tokens, self.facts.kv_tokens or tokens)
        elif found:
            self._blocks = int(found[2])

    def _own_replicas(self) -> int | None:
        """Behind the user's own balancer, a server holds only its share of them. Otherwise None."""
        given = {
            name.removeprefix("data_parallel_")
            for name, value in self.facts.requested.items()
            if name.startswith("data_parallel_") and value != "false"
        }
        if given & {"external_lb", "rank"}:
            return 1
        return self._requested("size_local") if given & {"hybrid_lb", "start_rank"} else None

    def _requested(self, field: str) -> int:
        return whole_setting(self.facts.requested, f"data_parallel_{field}") or 1

    def _size(self, split: str) -> int:
        return whole_setting(self.facts.requested | self.facts.effective, f"{split}_parallel_size") or 1

    def conclude(self) -> None:
        facts = self.facts
        settings = facts.requested | facts.effective
        facts.model = facts.effective.get("model") or settings.get("model_tag") or settings.get("model")
        if facts.requested or "model" in settings:
            replicas = self._own_replicas() or self._size("data")
            facts.gpus = replicas * math.prod(map(self._size, SPLITS_OF_A_REPLICA))
        facts.role = role_of(settings)
        if facts.kv_tokens is None and (block_size := whole_setting(settings, "block_size")):
            facts.kv_tokens = self._blocks * block_size or None
        preemptions = sum(sample.preemptions or 0 for sample in facts.samples) or self._preempted_at_least
        facts.figures += from_counters(self._counts) + stated(preemptions=preemptions or None)
        if self._preempted_at_least:
            facts.warnings.append("This release logs one preemption in 50, so there may have been 49 more.")
