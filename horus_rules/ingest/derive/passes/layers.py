"""Gives kernels their stage, layer and role. Steps that are spelt alike are parsed once."""

from functools import cache

import numpy as np

from horus_rules.engines.step_ranges import DRAFTING
from horus_rules.graph.intervals import Coverage
from horus_rules.graph.model import Graph
from horus_rules.graph.table import MISSING, Array, Table, count_by, follow, groups, missing, runs
from horus_rules.graph.vocabulary import FAMILIES, OPS, Role, SpanKind, Stage, families, ops
from horus_rules.ingest.derive.passes.sizes import steps_with
from horus_rules.ingest.derive.passes.spelling import parse_step
from horus_rules.ingest.derive.passes.traits import KernelNames

_IN_MLP = (Role.GATE_UP, Role.GATE, Role.UP, Role.DOWN)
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
    kernels, steps, replays = graph["kernels"], graph["steps"], graph["replays"]
    kernels.stage, kernels.role = missing(len(kernels), np.int8), missing(len(kernels), np.int8)
    kernels.layer = missing(len(kernels), np.int16)
    steps.layers, steps.draft_passes = missing(len(steps)), missing(len(steps))
    drafting = _in_draft_range(graph)
    # What shows of a step with opaque replays is not its model, and a backward pass fits no form.
    unreadable = steps_with(graph, kernels.op == OPS.index("attention_backward"))
    unreadable |= count_by(replays.step[replays.opaque], len(steps)) > 0
    readable = np.flatnonzero(~follow(unreadable, kernels.step, True))
    if len(readable):
        _fold(graph, names, readable[np.argsort(kernels.step[readable], kind="stable")], drafting)

    kernels.stage[kernels.in_sampler & (kernels.stage == Stage.TARGET)] = Stage.SAMPLER
    kernels.stage[drafting & (kernels.step != MISSING)] = Stage.DRAFT
    kernels.layer[kernels.stage == Stage.SAMPLER] = MISSING
    # Where tokens are routed and no kernel is known as the experts', theirs would pass for an MLP's.
    routes, has_experts = (
        steps_with(graph, kernels.family == code) for code in families("moe_routing", "moe")
    )
    if (unsure := routes & ~has_experts).any():
        kernels.role[follow(unsure, kernels.step, False) & np.isin(kernels.role, _IN_MLP)] = MISSING
    reduces = np.flatnonzero(kernels.op == OPS.index("split_k_reduce"))
    kernels.role[reduces] = follow(kernels.role, kernels.previous[reduces])


def _fold(graph: Graph, names: KernelNames, order: Array, drafting: Array) -> None:
    """`order` has the kernels' ids by step, then by start."""
    kernels, steps = graph["kernels"], graph["steps"]
    step, letters = kernels.step[order], _letters(names).take(names.of_kernel).take(order)
    letters[(letters == _NO_LETTER) & np.append(True, step[1:] != step[:-1])] = ord("^")
    lettered = np.flatnonzero(letters != _NO_LETTER)
    ids, step, letters = order[lettered], step[lettered], letters[lettered]
    _mark_other_streams(letters, kernels.stream[ids])
    latent = steps_with(graph, names.has("attention", "latent").take(names.of_kernel))

    parse, parses = cache(parse_step), []
    text, marks = letters.tobytes().decode(), drafting[ids].tobytes()
    for number, rows in runs(step):
        parses.append(parse(text[rows], marks[rows], bool(latent[number])))
        steps.layers[number], steps.draft_passes[number] = parses[-1].layers, parses[-1].draft_passes

    # A kernel with no letter goes with the last one that has.
    spans = np.diff(lettered, append=len(order))
    kernels.stage[order] = np.repeat(np.concatenate([each.stage for each in parses]), spans)
    kernels.layer[order] = np.repeat(np.concatenate([each.layer for each in parses]), spans)
    kernels.role[ids] = np.concatenate([each.role for each in parses])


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
    if not len(ranges):
        return np.zeros(len(kernels), bool)
    inside = np.zeros(len(calls), bool)
    for host, rows in groups(ranges.host):
        own = np.flatnonzero(calls.host == host)
        drafts = Coverage.of(ranges.start[rows], ranges.end[rows])
        inside[own] = drafts.within(calls.start[own], calls.start[own] + 1) > 0
    return follow(inside, kernels.launch, False)
