"""Gives attention kernels their arithmetic and memory traffic, where a step's KV lengths are known."""

import numpy as np

from horus_rules.graph.architecture import BYTES_PER_VALUE
from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Array, follow
from horus_rules.graph.vocabulary import Phase, Role, Stage, ops
from horus_rules.ingest.derive.passes.served import Served
from horus_rules.ingest.derive.passes.sizes import Size, Sizes, cases, steps_with
from horus_rules.ingest.derive.passes.traits import KernelNames

_PREFILL, _DECODE, _HELPER = ops("prefill_attention", "decode_attention", "attention_helper")
_WHOLE, _PROMPTS, _DECODES = range(3)


def size_attention(
    graph: Graph, names: KernelNames, served: list[Served], model_of: Array, sizes: Sizes
) -> None:
    """A layer's work goes to its one attention kernel, or to one for prompts and one for decodes."""
    kernels, steps = graph["kernels"], graph["steps"]
    sized = (steps.kv_tokens != MISSING) & (model_of != MISSING)
    if not sized.any():
        return
    ids = names.kernels(names.in_family("attention") & (names.op != _HELPER))
    ids = ids[follow(sized, kernels.step[ids], False) & (kernels.stage[ids] == Stage.TARGET)]
    step, op = kernels.step[ids], kernels.op[ids]
    layer = cases([step, kernels.layer[ids]])[1]
    every, prefills, decodes = (np.bincount(layer, w)[layer] for w in (None, op == _PREFILL, op == _DECODE))
    # Of a mixed step's two kernels, it is enough that one says what it is for.
    apart = (every == 2) & (np.maximum(prefills, decodes) == 1) & (steps.phase[step] == Phase.MIXED)
    for_prompts = np.where(prefills == 1, op == _PREFILL, op != _DECODE)
    part = np.where(apart, np.where(for_prompts, _PROMPTS, _DECODES), _WHOLE)
    ids, step, part = (column[apart | (every == 1)] for column in (ids, step, part))

    whole = np.array([steps.tokens, steps.kv_tokens, steps.attention_pairs]).T
    prompts = np.array([steps.prefill_tokens, steps.prefill_kv_tokens, steps.prefill_pairs]).T
    parts = {_WHOLE: whole, _PROMPTS: prompts, _DECODES: whole - prompts}
    target = kernels.stage == Stage.TARGET
    absorbs, expands = (steps_with(graph, target & (kernels.role == r)) for r in (Role.K_ABSORB, Role.KV_UP))

    def size_of(at: int) -> Size | None:
        own = step[at]
        work = parts[part[at]][own].tolist()
        return _size(served[model_of[own]], *work, absorbs=absorbs[own], expands=expands[own])

    sizes.add(ids, [step, part], size_of)


def _size(
    served: Served, tokens: int, kv_tokens: int, pairs: int, *, absorbs: bool, expands: bool
) -> Size | None:
    """Latent attention either works on the latents, or expands them into keys and values first."""
    model, ranks = served.model, served.layout.attention_tp
    # Sums do not tell how much of each request a window holds.
    if model.sliding_layers or bool(model.kv_lora_rank) != (absorbs != expands):
        return None
    heads, widths = model.attention_heads // ranks, model.head_size + model.value_head_size
    plain, stored = BYTES_PER_VALUE[model.precision], BYTES_PER_VALUE[model.kv_precision]
    if absorbs:
        latent = model.kv_lora_rank + model.rope_head_size
        widths, cached = latent + model.kv_lora_rank, latent * stored
    else:
        cached = heads * widths * plain if expands else model.rank_kv_heads(ranks) * widths * stored
    moved = kv_tokens * cached + tokens * heads * widths * plain
    return Size(flops=2 * pairs * heads * widths, bytes=round(moved), precision=model.precision)
