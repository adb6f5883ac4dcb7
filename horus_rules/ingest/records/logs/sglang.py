"""The lines of SGLang's log. Fields come and go, so they are found by key."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from horus_rules.ingest.facts import Sample
from horus_rules.ingest.records.figures import ratio, stated
from horus_rules.ingest.records.logs.lines import Line, Source
from horus_rules.ingest.records.logs.start import Start
from horus_rules.ingest.records.settings import describe_sglang, parse_settings, whole_setting
from horus_rules.units import SECOND

_N = r"(-?\d+(?:\.\d+)?)"
_BATCH = re.compile(r"(Decode|Prefill) batch(?: \[\d+\])?[.,] (?=#)")
_RETRACTED = re.compile(
    r"(?:KV cache pool is full|Decode out of memory|Testing retraction).*#retracted_reqs: (\d+)"
    r"(?:, #new_tokens_gained: (\d+))?"
)
_USAGE = re.compile(r"(?:(?:full|swa|gpu|window\w*) )?token usage|mamba usage")
_MAMBA_PARTS = ("conv_state", "ssm_state", "intermediate_ssm_state_cache", "intermediate_conv_window_cache")
_OVERLAPPED = re.compile(rf"Load weight end\..*overlap window {_N} s, startup overlap total {_N} s")
# A draft model, each pool and each kind of graph have a line of their own, and add up.
_AMOUNTS = [
    (re.compile(pattern), name)
    for pattern, name in (
        (rf"Load weight end\..*mem usage={_N} GB", "weights"),
        (rf"Load weight end\..*elapsed={_N} s", "model_load_time"),
        (rf"[\w -]*KV Cache is allocated\..* KV? size: {_N} GB", "kv_cache"),
        (rf"[\w -]*KV Cache is allocated\..* V size: {_N} GB", "kv_cache"),
        (rf"Post-capture KV sizing: (?:draft )?KV cache allocated\..* KV size: {_N} GB", "kv_cache"),
        (rf"\[unified-memory-pool\] KVArena allocated: total_bytes={_N} GB", "kv_cache"),
        *((rf"Mamba Cache is allocated\..* {part} size: {_N} ?GB", "kv_cache") for part in _MAMBA_PARTS),
        (rf"Capture .*(?:graph|extend) end\..*mem usage={_N} GB", "graphs"),
        (rf"Capture .*(?:graph|extend) end\..*elapsed(?:=|: ){_N} s", "graph_capture_time"),
        (rf"max_total_num_tokens=.*available_gpu_mem={_N} GB", "unused"),
    )
]
_LIMITS = {
    "chunked_prefill_size": "chunked_prefill_size",
    "max_prefill_tokens": "max_prefill_tokens",
    "max_running_requests": "max_running_requests",
    "context_len": "context_length",
}
_LATE = re.compile(r"kernel '(.+?)' took .* to compile after serving started")


@dataclass
class _Pending:
    """What a replica has done since its last sample."""

    since: int | None = None
    prompt_tokens: int = 0
    cached_tokens: int = 0
    retractions: int = 0


class SglangStart(Start):
    engine = "sglang"
    signs = re.compile(rf"server_args=(?:ServerArgs\(|\{{)|{_BATCH.pattern}|Load weight (?:begin|end)\. ")

    def __init__(self) -> None:
        super().__init__()
        self._speakers: dict[tuple[int, str], Source] = {}
        self._pending: dict[int, _Pending] = defaultdict(_Pending)
        self._prefills: list[Sample] = []
        self._loading_since: dict[Source, int] = {}
        self._prompt_tokens = self._cached_tokens = self._retractions = self._freed_tokens = 0
        self._drafts = self._gained = 0.0

    def opening(self, line: Line) -> str | None:
        if not line.message.startswith("server_args="):
            return None
        node = re.search(r"\bnode_rank\W+(\d+)", line.message)
        return f"node {node[1] if node else 0}"

    def read_load(self, line: Line) -> bool:
        if not (batch := _BATCH.match(line.message)):
            return False
        if self._speaks(line, batch[1]):
            pairs = (field.partition(": ") for field in line.message[batch.end() :].rstrip(",").split(", "))
            fields = {key: value for key, _, value in pairs}
            with suppress(KeyError, ValueError):  # cut short, or run into another process's line
                (self._decode if batch[1] == "Decode" else self._prefill)(line, fields)
        return True

    def _speaks(self, line: Line, topic: str) -> bool:
        """Every rank of a replica may print the same line. Only the first to do so is heard."""
        return self._speakers.setdefault((line.source.replica, topic), line.source) == line.source

    def _prefill(self, line: Line, fields: dict[str, str]) -> None:
        cached = int(fields["#cached-token"])
        tokens = int(fields["#new-token"]) + cached
        self.tallies.add_prefill(int(fields["#new-seq"]), tokens - cached)
        pending = self._pending[line.source.replica]
        pending.prompt_tokens += tokens
        pending.cached_tokens += cached
        self._prompt_tokens += tokens
        self._cached_tokens += cached
        if not self.facts.samples:
            self._prefills.append(
                Sample(
                    line.time,
                    line.source.replica,
                    running=int(fields.get("#running-req", 0)) + int(fields["#new-seq"]),
                    waiting=int(fields["#queue-req"]),
                    kv_usage=_usage(fields),
                    prompt_rate=_number(fields.get("input throughput (token/s)")),
                    prefix_hit_rate=ratio(cached, tokens),
                )
            )

    def _decode(self, line: Line, fields: dict[str, str]) -> None:
        running, waiting = int(fields["#running-req"]), int(fields["#queue-req"])
        length, graph = _number(fields.get("accept len")), fields.get("cuda graph") or fields.get("cpu graph")
        pending = self._pending[line.source.replica]
        # Times are whole seconds, so prompt tokens are held until the clock has moved.
        seconds = 0 if pending.since is None else ((line.time or 0) - pending.since) / SECOND
        self.facts.samples.append(
            Sample(
                line.time,
                line.source.replica,
                running=running,
                waiting=waiting,
                kv_usage=_usage(fields),
                state_usage=_number(fields.get("mamba usage")),
                prompt_rate=pending.prompt_tokens / seconds if seconds > 0 else None,
                generation_rate=_number(fields.get("gen throughput (token/s)")),
                prefix_hit_rate=ratio(pending.cached_tokens, pending.prompt_tokens) if seconds else None,
                preemptions=pending.retractions or None,
                acceptance_length=length,
                in_graph=graph == "True" if graph else None,
            )
        )
        pending.retractions = 0
        if seconds or pending.since is None:
            self._pending[line.source.replica] = _Pending(line.time)
        if length:  # each line covers as many steps, and a step verifies a draft for each request
            self._drafts += running
            self._gained += running * length

    def read_setup(self, line: Line) -> bool:
        message, facts = line.message, self.facts
        if message.startswith("server_args="):
            facts.effective = facts.effective or parse_settings(message.removeprefix("server_args="))
            return True
        if retracted := _RETRACTED.match(message):
            if self._speaks(line, "retraction"):
                self._pending[line.source.replica].retractions += int(retracted[1])
                self._retractions += int(retracted[1])
                self._freed_tokens += int(retracted[2] or 0)
        elif late := _LATE.search(message):
            self.late_kernels.add(late[1])
        elif not self.outcome.ready:
            self._read_start_up(line)
        return False

    def _read_start_up(self, line: Line) -> None:
        message, source, time = line.message, line.source, line.time or 0
        for pattern, name in _AMOUNTS:
            if found := pattern.match(message):
                self.amounts[name][source] += max(float(found[1]), 0)
        if message.startswith("Load weight begin"):
            self._loading_since[source] = time
        elif found := _OVERLAPPED.match(message):  # graphs were captured in the window, and it cost no more
            self.amounts["model_load_time"][source] += float(found[2]) - float(found[1])
        elif message.startswith("Load weight end") and "elapsed=" not in message:
            self.amounts["model_load_time"][source] += (time - self._loading_since.get(source, time)) / SECOND
        elif message.startswith("max_total_num_tokens="):
            limits = parse_settings(message)
            self.facts.kv_tokens = whole_setting(limits, "max_total_num_tokens")
            self.facts.effective |= {flag: limits[key] for key, flag in _LIMITS.items() if key in limits}

    def conclude(self) -> None:
        facts = self.facts
        describe_sglang(facts)
        # A prefill line is printed as requests arrive, so among decode lines it would overstate the queue.
        facts.samples = facts.samples or self._prefills
        # A retracted request is prefilled again and finds its own tokens, which would count as hits.
        caching = facts.effective.get("disable_radix_cache") != "true" and not self._retractions
        facts.figures += stated(
            preemptions=self._retractions or None,
            retracted_tokens=self._freed_tokens or None,
            cached_tokens=self._cached_tokens if caching and self._prompt_tokens else None,
            prefix_hit_rate=ratio(self._cached_tokens, self._prompt_tokens) if caching else None,
            acceptance_length=ratio(self._gained, self._drafts),
        )


def _number(text: str | None) -> float | None:
    return None if text is None else float(text)


def _usage(fields: dict[str, str]) -> float | None:
    """Of a hybrid model's pools on the GPU, the fullest, which is the one that holds requests back."""
    return max([float(fields[key]) for key in filter(_USAGE.fullmatch, fields)], default=None)
