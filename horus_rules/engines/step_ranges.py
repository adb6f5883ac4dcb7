"""The names that each engine gives to the range around a scheduler step."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from horus_rules.graph.vocabulary import Phase


@dataclass(frozen=True)
class Batch:
    """What a range's name says. No phase means that the scheduler found nothing to run."""

    phase: Phase | None
    running: int | None = None
    tokens: int | None = None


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
_VLLM_REQUESTS_ONLY = re.compile(r"execute_new_(\d{1,9})_cached_(\d{1,9})")

# A speculative iteration opens with its drafting, before the range that counts as the step.
DRAFTING = re.compile(r"draft|step\[DRAFT_LOOP .*")


def _parse_sglang(name: str) -> Batch | None:
    match = _SGLANG.match(name)
    if not match or match["stage"] not in _SGLANG_PHASES:
        return None
    running = int(match["running"])
    tokens = int(match["tokens"]) if match["tokens"] else running if match["stage"] == "DECODE" else None
    return Batch(_SGLANG_PHASES[match["stage"]], running, tokens)


def _parse_vllm(name: str) -> Batch | None:
    if match := _VLLM.match(name):
        prompts, prompt_tokens, generating, generated_tokens = map(int, match.groups())
        return Batch(_phase(prompts, generating), prompts + generating, prompt_tokens + generated_tokens)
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
