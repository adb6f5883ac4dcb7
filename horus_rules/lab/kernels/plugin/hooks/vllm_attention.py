"""Takes over decode steps in vLLM's FlashAttention back end, which is captured but never compiled."""

from importlib import import_module
from typing import Any

from ..attending import attended
from ..table import passed_on


def attach() -> None:
    backend = vars(import_module("vllm.v1.attention.backends.flash_attn"))
    theirs = backend["flash_attn_varlen_func"]

    def attend(*args: Any, **kwargs: Any) -> Any:
        out = None if args else attended(("k", "v", "block_table", "seqused_k"), kwargs)
        if out is not None:
            return out
        passed_on()
        return theirs(*args, **kwargs)

    backend["flash_attn_varlen_func"] = attend
