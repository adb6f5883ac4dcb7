"""Takes a call of paged FlashAttention, if it is plain attention of one new token a request."""

import math
from typing import Any

import torch

from .table import TYPES, find

# With one token a request and a cache that is not FP8, none of these changes the result.
_IDLE = {"causal", "cu_seqlens_q", "max_seqlen_k", "q_descale", "k_descale", "v_descale"}
_IDLE |= {"fa_version", "ver", "num_splits", "pack_gqa", "scheduler_metadata"}


def attended(names: tuple[str, str, str, str], given: dict[str, Any]) -> Any:
    """None if it is not. `names` are the caller's for the two caches, the pages and the lengths."""
    given = {name: value for name, value in given.items() if name not in _IDLE}
    q, keys, values, pages, lengths = tensors = [given.pop(name, None) for name in ("q", *names)]
    out, scale = given.pop("out", None), given.pop("softmax_scale", None)
    if given.pop("max_seqlen_q", None) != 1 or not all(map(torch.is_tensor, tensors)):
        return None
    if not all(map(_is_off, given.values())) or (q.dim(), keys.dim(), len(q)) != (3, 4, len(lengths)):
        return None
    (requests, heads, size), (_, page, kv_heads, _) = q.shape, keys.shape
    if any((each.dtype, each.shape[1:]) != (q.dtype, (page, kv_heads, size)) for each in (keys, values)):
        return None
    if not math.isclose(scale or size**-0.5, size**-0.5, rel_tol=1e-6):
        return None

    # A graph is replayed at any length, so the shape has the longest that the pages allow.
    fields = {"heads": heads, "kv_heads": kv_heads, "head_size": size, "context": pages.shape[1] * page}
    launch = find(q.device, requests=requests, page=page, dtype=TYPES.get(q.dtype), **fields)
    out = q.new_empty(q.shape) if out is None else out
    if not launch or (out.shape, out.dtype) != (q.shape, q.dtype):
        return None
    launch(q=q, k_cache=keys, v_cache=values, pages=pages[:requests], lengths=lengths, out=out)
    return out


def _is_off(option: Any) -> bool:
    """Such as a window, a cap on the logits, sinks, a mask, or a request for the log sums."""
    return not torch.is_tensor(option) and option in (None, 0, (-1, -1), [-1, -1])
