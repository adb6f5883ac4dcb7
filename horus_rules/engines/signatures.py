"""Tells which engine a trace came from."""

import re
from collections.abc import Sequence

from horus_rules.engines.step_ranges import ENGINE_DIALECTS

# Strongest first. SGLang ships kernels in vLLM's namespace and may import its Python, but not the reverse.
_SIGNATURES = (
    ("sglang", re.compile(r"^sglang::|sglang/srt/|sglang\.launch_server|(^|/)sglang serve")),
    ("vllm", re.compile(r"^VLLM::|vllm/(v1|engine|worker)/|vllm\.entrypoints|(^|/)vllm (serve|bench)")),
    ("sglang", re.compile(r"\bsglang::|\bsgl_\w+::")),
    ("vllm", re.compile(r"\bvllm::")),
)


def identify_engine(texts: Sequence[str]) -> str | None:
    """From the names of ranges, processes, Python frames and kernels, and the command line."""
    for dialect in ENGINE_DIALECTS:
        if any(text.startswith(dialect.prefix) and dialect.parse(text) for text in texts):
            return dialect.engine
    telling = [text for text in texts if "sgl" in text or "vllm" in text or "VLLM" in text]
    return next((engine for engine, mark in _SIGNATURES if any(map(mark.search, telling))), None)
