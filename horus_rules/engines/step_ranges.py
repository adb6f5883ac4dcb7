"""The names that each engine gives to the range around a scheduler step."""

import re
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

from horus_rules.graph.vocabulary import Phase


class Sums(NamedTuple):
    """Sums over requests of their query and KV lengths, as a detailed range gives them."""

    sq: int = 0
    sk: int = 0
    sqsq: int = 0
    sqsk: int = 0

    @property
    def causal_pairs(self) -> int:
        """A query does not see the keys of the queries after it."""
        return max(self.sqsk - (self.sqsq - self.sq) // 2, 0)


@dataclass(frozen=True)
class Batch:
    """What a range's name says. No phase means that the scheduler found nothing to run."""

    phase: Phase | None
    running: int | None = None
    tokens: int | None = None
    prefill_tokens: int | None = None
    kv_tokens: int | None = None
    prefill_kv_tokens: int | None = None
    attention_pairs: int | None = None
    prefill_pairs: int | None = None

    def with_sums(self, prompts: Sums, generating: Sums) -> "Batch":
        return replace(
            self,
            tokens=prompts.sq + generating.sq,
            prefill_tokens=prompts.sq,
            kv_tokens=prompts.sk + generating.sk,
            prefill_kv_tokens=prompts.sk,
            attention_pairs=prompts.causal_pairs + generating.causal_pairs,
            prefill_pairs=prompts.causal_pairs,
        )


BATCH_COLUMNS = tuple(field.name for field in fields(Batch))


@dataclass(frozen=True)
class Dialect:
    engine: str | None
    prefix: str
    parse: Callable[[str], Batch | None]


_SGLANG = re.compile(r"step\[(?P<stage>[A-Z_0-9]+) bs=(?P<running>\d{1,9})(?: toks=(?P<tokens>\d{1,9}))?")
_SGLANG_PHASES = {
    "EXTEND": Phase.PREFILL,
    "DLLM_EXTEND": Phase.PREFILL,
    "SPLIT_PREFILL": Phase.PREFILL,
    "DECODE": Phase.DECODE,
    "VERIFY": Phase.DECODE,
    "TARGET_VERIFY": Phase.DECODE,
    "MIXED": Phase.MIXED,
    "IDLE": Phase.IDLE,
}
_VLLM = re.compile(
    r"execute_(?:\d+_)?context_(\d{1,9})\((?:sq)?(\d{1,9})[^)]*\)_generation_(\d{1,9})\((?:sq)?(\d{1,9})[^)]*\)"
)
_VLLM_SUMS = re.compile(r"\(sq(\d{1,9})sk(\d{1,12})sqsq(\d{1,15})sqsk(\d{1,15})\)")
_SGLANG_SUM = re.compile(r" ([cg]_s[qks]+)=(\d{1,15})\b")
_VLLM_REQUESTS_ONLY = re.compile(r"execute_new_(\d{1,9})_cached_(\d{1,9})")

# A speculative iteration drafts before the range that counts as the step, or after it, or both.
DRAFTING_BEFORE = re.compile(r"draft|step\[DRAFT_LOOP .*")
DRAFTING_AFTER = re.compile(r"draft_extend|step\[DRAFT_EXTEND.*|gpu_model_runner: draft")
DRAFTING = re.compile(rf"{DRAFTING_BEFORE.pattern}|{DRAFTING_AFTER.pattern}|step\[DRAFT .*")


def _parse_sglang(name: str) -> Batch | None:
    match = _SGLANG.match(name)
    if not match or match["stage"] not in _SGLANG_PHASES:
        return None
    running = int(match["running"])
    tokens = int(match["tokens"]) if match["tokens"] else running if match["stage"] == "DECODE" else None
    phase = _SGLANG_PHASES[match["stage"]]
    batch = Batch(phase, running, tokens, {Phase.PREFILL: tokens, Phase.DECODE: 0}.get(phase))
    if sums := dict(_SGLANG_SUM.findall(name)):
        return batch.with_sums(*(Sums(*(int(sums.get(f"{c}_{s}", 0)) for s in Sums._fields)) for c in "cg"))
    return batch


def _parse_vllm(name: str) -> Batch | None:
    if match := _VLLM.match(name):
        prompts, prompt_tokens, generating, generated_tokens = map(int, match.groups())
        tokens = prompt_tokens + generated_tokens
        batch = Batch(_phase(prompts, generating), prompts + generating, tokens, prompt_tokens)
        sums = [Sums(*map(int, found)) for found in _VLLM_SUMS.findall(name)]
        return batch.with_sums(*sums) if len(sums) == 2 else batch
    if match := _VLLM_REQUESTS_ONLY.match(name):
        new, cached = map(int, match.groups())
        return Batch(_phase(new, cached), new + cached)
    return None


def _phase(prompts: int, generating: int) -> Phase | None:
    if prompts:
        return Phase.MIXED if generating else Phase.PREFILL
    return Phase.DECODE if generating else None


# SGLang comes first: builds patched for AMD's tools wrap its range in one spelled as vLLM's.
ENGINE_DIALECTS = (Dialect("sglang", "step[", _parse_sglang), Dialect("vllm", "execute_", _parse_vllm))
PYTORCH_DIALECT = Dialect(None, "ProfilerStep#", lambda _: Batch(Phase.OTHER))
