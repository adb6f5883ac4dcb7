"""Takes over SGLang's rotary embedding where a model hands it the KV cache to write as well."""

from typing import Any

import torch

from ..table import TYPES, find, passed_on


def attach() -> None:
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    target = "sglang.kernels.ops.attention.rope.apply_rope_with_cos_sin_cache_inplace"
    HookRegistry.register(target, _either, HookType.AROUND)


def _either(theirs: Any, *args: Any, **kwargs: Any) -> Any:
    if not torch.compiler.is_compiling():
        if _rotated(*args, **kwargs):
            return None
        passed_on()
    return theirs(*args, **kwargs)


def _rotated(
    q: Any,
    k: Any,
    cos_sin_cache: Any,
    positions: Any,
    *,
    is_neox: bool,
    fused_args: Any = None,
    **others: Any,
) -> bool:
    (rows, heads, size), store = q.shape, fused_args
    if store is None or any(others.values()) or cos_sin_cache.shape[-1] != size:
        return False
    given = k, store.value, store.k_buffer, store.v_buffer
    if any((each.dtype, each.shape[1:].numel()) != (q.dtype, k.shape[1] * size) for each in given):
        return False
    fields = {"rows": rows, "heads": heads, "kv_heads": k.shape[1], "head_size": size, "page": 1}
    if not (launch := find(q.device, dtype=TYPES.get(q.dtype), interleaved=not is_neox, **fields)):
        return False
    k_cache, v_cache = (each.view(-1, 1, *k.shape[1:]) for each in (store.k_buffer, store.v_buffer))
    launch(
        q=q,
        k=k,
        v=store.value.view_as(k),
        k_cache=k_cache,
        v_cache=v_cache,
        positions=positions,
        slots=store.cache_loc,
        cos_sin=cos_sin_cache,
    )
    return True
