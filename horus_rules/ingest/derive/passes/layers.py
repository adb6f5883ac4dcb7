"""Gives kernels their stage, layer and role. Steps that are spelt alike are parsed once."""

from functools import cache

import numpy as np

from horus_rules.engines.step_ranges import DRAFTING
from horus_rules.graph.intervals import Coverage
from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Array, Table, follow, groups, missing, runs
from horus_rules.graph.vocabulary import FAMILIES, OPS, SpanKind, Stage, ops
from horus_rules.ingest.derive.passes.sizes import steps_with
from horus_rules.ingest.derive.passes.spelling import parse_step
from horus_rules.ingest.derive.passes.traits import KernelNames

_NO_LETTER = 0
_FAMILY_LETTERS = {
    "gemm": "G",
    "moe": "M",
    "attention": "A",
    "linear_attention": "L",
    "norm": "N",
    "activation": "a",
    "sampling": "S",
}
_OP_LETTERS = {
    "N": ("all_reduce", "reduce_scatter", "native_norm"),
    chr(_NO_LETTER): ("split_k_reduce", "lora", "attention_helper"),
}


def fold_steps(graph: Graph, names: KernelNames) -> None:
    kernels, steps = graph["kernels"], graph["steps"]
    kernels.stage, kernels.role = missing(len(kernels), np.int8), missing(len(kernels), np.int8)
    kernels.layer = missing(len(kernels), np.int16)
    steps.layers, steps.draft_passes = missing(len(steps)), missing(len(steps))
    order = np.argsort(kernels.step, kind="stable")[np.count_nonzero(kernels.step == MISSING) :]
    if not len(order):
        return

    step, letters = kernels.step[order], _letters(names)[names.of_kernel][order]
    letters[(letters == _NO_LETTER) & np.append(True, step[1:] != step[:-1])] = ord("^")
    lettered = letters != _NO_LETTER
    ids, step, letters = order[lettered], step[lettered], letters[lettered]
    _mark_other_streams(letters, kernels.stream[ids])
    drafting = _in_draft_range(graph)
    latent = steps_with(graph, names.has("attention", "latent")[names.of_kernel])

    parse, parses = cache(parse_step), []
    text, marks = letters.tobytes().decode(), drafting[ids].tobytes()
    for number, rows in runs(step):
        parses.append(parse(text[rows], marks[rows], bool(latent[number])))
        steps.layers[number], steps.draft_passes[number] = parses[-1].layers, parses[-1].draft_passes

    # A kernel with no letter goes with the last one that has.
    spans = np.diff(np.flatnonzero(lettered), append=len(order))
    kernels.stage[order] = np.repeat(np.concatenate([each.stage for each in parses]), spans)
    kernels.layer[order] = np.repeat(np.concatenate([each.layer for each in parses]), spans)
    kernels.role[ids] = np.concatenate([each.role for each in parses])
    kernels.stage[kernels.in_sampler & (kernels.stage == Stage.TARGET)] = Stage.SAMPLER
    kernels.stage[drafting & (kernels.step != MISSING)] = Stage.DRAFT
    kernels.layer[kernels.stage == Stage.SAMPLER] = MISSING
    reduces = np.flatnonzero(kernels.op == OPS.index("split_k_reduce"))
    kernels.role[reduces] = follow(kernels.role, kernels.previous[reduces])


def _letters(names: KernelNames) -> Array:
    by_family = np.array([ord(_FAMILY_LETTERS.get(family, chr(_NO_LETTER))) for family in FAMILIES], np.uint8)
    letters: Array = by_family[names.family]
    for letter, its_ops in _OP_LETTERS.items():
        letters[np.isin(names.op, ops(*its_ops))] = ord(letter)
    return letters


def _mark_other_streams(letters: Array, stream: Array) -> None:
    """Turns G into H where it is not on the stream of the last attention kernel."""
    cores = np.flatnonzero(letters == ord("A"))
    if len(cores) and (stream != stream[0]).any():
        main = np.repeat(stream[cores], np.diff(cores, append=len(letters)))
        after = letters[cores[0] :]
        after[(after == ord("G")) & (stream[cores[0] :] != main)] = ord("H")


def _in_draft_range(graph: Graph) -> Array:
    """Which kernels were launched inside a range that an engine puts around its drafter."""
    kernels, calls, spans = graph["kernels"], graph["calls"], graph["spans"]
    ranges: Table = spans.only("name", "host", "start", "end")[spans.kind == SpanKind.RANGE]
    names = [name for name in np.unique(ranges.name).tolist() if DRAFTING.fullmatch(graph.text(name) or "")]
    ranges = ranges[np.isin(ranges.name, names)]
    inside = np.zeros(len(calls), bool)
    for host, rows in groups(ranges.host):
        own = np.flatnonzero(calls.host == host)
        drafts = Coverage.of(ranges.start[rows], ranges.end[rows])
        inside[own] = drafts.within(calls.start[own], calls.start[own] + 1) > 0
    return follow(inside, kernels.launch, False)
