"""Completes the steps' sizes: rows from launch grids, and KV lengths from the recorder."""

import numpy as np

from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Array, Table, follow, reduce_by
from horus_rules.graph.vocabulary import FAMILIES, SERVING_PHASES, Role, Stage
from horus_rules.ingest.derive.passes.traits import KernelNames

_OPENS_MLP = (Role.GATE_UP, Role.GATE, Role.ROUTER, Role.SHARED_GATE_UP)


def size_steps(graph: Graph, names: KernelNames) -> None:
    _count_rows(graph["kernels"], graph["steps"], names)
    if (graph["steps"].batch != MISSING).any():
        _add_recorded_lengths(graph)


def _count_rows(kernels: Table, steps: Table, names: KernelNames) -> None:
    """Only the norm before the MLP counts, since others may run once for each head."""
    first_layer = np.flatnonzero((kernels.layer == 0) & (kernels.stage == Stage.TARGET))
    layer = kernels.only("step", "family", "role", "grid_x")[first_layer]
    rows = np.where(names.has("grid", "rows")[names.of_kernel[first_layer]], layer.grid_x, MISSING)
    position = np.arange(len(layer))

    def last(holds: Array) -> Array:
        return reduce_by(np.maximum, layer.step[holds], position[holds], len(steps), MISSING)

    def between(first: Array, stop: Array) -> Array:
        within: Array = (first[layer.step] != MISSING) & (first[layer.step] < position)
        return within & (position < stop[layer.step])

    before_mlp = between(last(layer.role == Role.OUTPUT), last(np.isin(layer.role, _OPENS_MLP)))
    normed = follow(rows, last(before_mlp & (layer.family == FAMILIES.index("norm"))))
    # Where that norm is fused into an all-reduce, a dense MLP's activation tells.
    in_mlp = between(last(layer.role == Role.GATE_UP), last(layer.role == Role.DOWN))
    activated = follow(rows, last(in_mlp & (layer.family == FAMILIES.index("activation"))))
    normed = np.where(normed == MISSING, activated, normed)
    written = follow(rows, last(layer.family == FAMILIES.index("kv_write")))
    # Fewer blocks than tokens means that a block takes several rows. The cache's writer may skip padding.
    steps.padded_tokens = np.where(normed >= np.maximum(steps.tokens, written), normed, MISSING)
    counted = np.where(written != MISSING, written, steps.padded_tokens)
    steps.tokens_inferred = (steps.tokens == MISSING) & (counted >= np.maximum(steps.running, 1))
    steps.tokens_inferred &= np.isin(steps.phase, SERVING_PHASES)
    steps.tokens = np.where(steps.tokens_inferred, counted, steps.tokens)


def _add_recorded_lengths(graph: Graph) -> None:
    """A request's KV length is what the prefix cache held, and all that was scheduled for it since."""
    steps, batches, requests = graph["steps"], graph["batches"], graph["requests"]
    turns = graph["turns"].only("request", "batch", "tokens")
    turns = turns.sorted_by(turns.request, turns.batch)
    opening = np.searchsorted(turns.request, turns.request)

    def so_far(values: Array) -> Array:
        total = np.cumsum(values)
        own: Array = total - (total - values)[opening]
        return own

    cached, prompt = requests.cached_tokens[turns.request], requests.prompt_tokens[turns.request]
    length = cached + so_far(turns.tokens)
    pairs = turns.tokens * length - turns.tokens * (turns.tokens - 1) // 2
    in_prompt = length - turns.tokens < prompt
    # A preemption or a rejected draft takes tokens back, and the recording does not say how many of whose.
    unsure = (requests.preemptions[turns.request] > 0) | (so_far(batches.drafted[turns.batch] > 0) > 0)
    unsure |= (cached == MISSING) | (prompt == MISSING)

    def by_step(values: Array) -> Array:
        return follow(reduce_by(np.add, turns.batch, values, len(batches)), steps.batch)

    known = (by_step(unsure) == 0) & (steps.kv_tokens == MISSING)
    sums = {
        "kv_tokens": length,
        "attention_pairs": pairs,
        "prefill_kv_tokens": length * in_prompt,
        "prefill_pairs": pairs * in_prompt,
    }
    for column, values in sums.items():
        steps.columns[column] = np.where(known, by_step(values), steps.columns[column])
    recorded = follow(batches.prefill_tokens, steps.batch)
    steps.prefill_tokens = np.where(recorded != MISSING, recorded, steps.prefill_tokens)
