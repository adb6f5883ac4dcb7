"""Takes over decode steps in SGLang's FlashAttention back end."""

from typing import Any

import torch

from ..attending import attended
from ..table import passed_on

_BACKEND = "sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend"


def attach() -> None:
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    HookRegistry.register(f"{_BACKEND}.flash_attn_with_kvcache", _attend, HookType.AROUND)


def _attend(theirs: Any, backend: Any, *args: Any, **kwargs: Any) -> Any:
    if not torch.compiler.is_compiling():
        out = None if args else attended(("k_cache", "v_cache", "page_table", "cache_seqlens"), kwargs)
        if out is not None:
            return out
        passed_on()
    return theirs(backend, *args, **kwargs)
