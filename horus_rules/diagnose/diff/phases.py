"""What moved in a step of each phase, by ledger bucket, kernel and rank."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from horus_rules.diagnose.diff.noise import FEWEST, Mean, margin, move
from horus_rules.diagnose.diff.report import KernelMove, Move, PhaseDiff
from horus_rules.diagnose.diff.steps import BUCKETS, Sample, matching_weights, stated_sizes
from horus_rules.diagnose.steps import steps_in
from horus_rules.graph.model import Graph
from horus_rules.graph.table import Array
from horus_rules.graph.vocabulary import Phase
from horus_rules.units import counted

Sizes = Literal["matched", "different", "unknown"]

_LEAST = 0.002  # of a step: a part that changes by less is of no account
_MOSTLY = 0.02  # of a step: more than this in opaque replays hides kernels that matter
_REPLAY = BUCKETS.index("replay")
_WORK = np.array([not bucket.startswith("idle.") for bucket in BUCKETS])
_COMPUTE = _WORK & ~np.isin(BUCKETS, ("comm", "copy"))


def compare_phases(a: Graph, b: Graph, warnings: list[str]) -> list[PhaseDiff]:
    on_gpu = [bool(len(graph["devices"])) for graph in (a, b)]
    if on_gpu[0] != on_gpu[1]:
        warnings.append(f"Only {'A' if on_gpu[0] else 'B'} has GPU activity, so no steps are compared.")
        return []
    phases = []
    for phase in Phase:
        of_a, of_b = steps_in(a, phase), steps_in(b, phase)
        if len(of_a) and len(of_b):
            phases.append(_phase(phase, a, of_a, b, of_b))
        elif len(of_a) or len(of_b):
            name, side = phase.name.lower(), "A" if len(of_a) else "B"
            warnings.append(f"Only {side} has {name} steps wholly in its window, so they are not compared.")
    if phases or not all(on_gpu):
        return phases
    note = "The runs share no phase of steps. These are totals, which compare only if both did the same work."
    return [_compare("window", Sample.of_window(a), Sample.of_window(b), "unknown", [note])]


def overall(phases: list[PhaseDiff]) -> Move | None:
    """None if any phase's steps are known to be unlike."""
    if not phases or any(each.sizes == "different" or not each.b_steps for each in phases):
        return None
    a, b = (sum(each.b_steps * getattr(each.time, side) for each in phases) for side in "ab")
    # What could not be tested may all be chance.
    chance = sum(p.b_steps * (abs(p.time.change) if p.time.noise is None else p.time.noise) for p in phases)
    return move("steps", "ns", a, b, None if all(p.time.noise is None for p in phases) else chance)


def _phase(phase: Phase, a: Graph, of_a: Array, b: Graph, of_b: Array) -> PhaseDiff:
    steps = a["steps"][of_a], b["steps"][of_b]
    weights, notes = (np.ones(len(of_a)), np.ones(len(of_b))), []
    sizes: Sizes = "unknown"
    if not (stated := stated_sizes(*steps)):
        notes.append("The steps' sizes are not known in both runs, so they may be unlike.")
    elif matched := matching_weights(*steps):
        sizes, weights = "matched", matched
        if not all(np.allclose(each, 1) for each in matched):
            notes.append(
                "The runs differ in their mix of step sizes. Only sizes that both ran are compared, in equal "
                f"shares: {matched[0].mean():.0%} of each run's steps."
            )
    else:
        sizes = "different"
        typical = (
            " and ".join(f"{np.median(each.columns[name]):,.0f} {name}" for name in stated) for each in steps
        )
        notes.append("UNLIKE STEPS: typically {} in A, against {} in B.".format(*typical))
    if "tokens" in stated and any(each.tokens_inferred.any() for each in steps):
        notes.append("Sizes are inferred from launch grids, which may include padding.")
    if cold := [side for side, each in zip("AB", steps, strict=True) if not each.warm.any()]:
        notes.append(f"Only a first, cold step of this phase was traced in {' and '.join(cold)}.")
    samples = Sample.of_steps(a, of_a, weights[0]), Sample.of_steps(b, of_b, weights[1])
    if min(sample.steps for sample in samples) < FEWEST:
        notes.append(
            f"With fewer than {counted(FEWEST, 'step')} in a run, a change cannot be told from noise."
        )
    return _compare(phase.name.lower(), *samples, sizes, notes)


def _compare(phase: str, a: Sample, b: Sample, sizes: Sizes, notes: list[str]) -> PhaseDiff:
    buckets: list[Move] = []
    kernels: list[KernelMove] = []
    ranks: list[Move] = []
    if a.on_gpu:
        ledgers = a.ledger(), b.ledger()
        (time,) = _moves(["step"], a, b, ledgers[0].sum(1, keepdims=True), ledgers[1].sum(1, keepdims=True))
        least = _LEAST * max(time.a, time.b)
        (replay,) = _moves(["replay"], a, b, ledgers[0][:, [_REPLAY]], ledgers[1][:, [_REPLAY]])
        opaque = [replay.a > _MOSTLY * time.a, replay.b > _MOSTLY * time.b]
        if opaque[0] == opaque[1]:
            buckets = [_presence(each, least) for each in _moves(list(BUCKETS), a, b, *ledgers, least)]
            kernels = list(_kernels(a, b, least))
            notes += ["Kernels inside opaque graph replays are not compared."] * opaque[0]
        else:
            names = ["gpu_work", *np.array(BUCKETS)[~_WORK].tolist()]
            merged = (np.column_stack([each[:, _WORK].sum(1), each[:, ~_WORK]]) for each in ledgers)
            buckets = [
                _presence(each, least) for each in _moves(names, a, b, next(merged), next(merged), least)
            ]
            notes.append(
                f"{'A' if opaque[0] else 'B'} runs graph replays with no kernel records, so GPU work is one "
                "bucket and kernels are not compared. Capture with --cuda-graph-trace=node to see inside."
            )
        ranks = list(_ranks(a, b, ledgers, least))
    else:
        of_a, of_b = (each.graph["steps"].duration[:, None] for each in (a, b))
        (time,) = _moves(["step"], a, b, of_a, of_b)
    return PhaseDiff(
        phase=phase,
        a_steps=a.steps,
        b_steps=b.steps,
        sizes=sizes,
        time=time,
        buckets=sorted((each for each in buckets if each.a or each.b), key=lambda each: -abs(each.change)),
        kernels=sorted(kernels, key=lambda each: (-abs(each.change), each.name)),
        ranks=ranks,
        notes=notes,
    )


def _moves(names: list[str], a: Sample, b: Sample, of_a: Array, of_b: Array, least: float = 0) -> list[Move]:
    return [_move(*each, least) for each in zip(names, a.means(of_a), b.means(of_b), strict=True)]


def _move(name: str, a: Mean, b: Mean, least: float) -> Move:
    return move(name, "ns", a.value, b.value, margin(a, b), least)


def _presence(change: Move, least: float) -> Move:
    """Rare, long events, such as collections, scatter too much for a test of means."""
    if change.noise is None or (change.a and change.b) or abs(change.change) <= least:
        return change
    return change.model_copy(update={"outcome": "vanished" if change.a else "appeared"})


def _kernels(a: Sample, b: Sample, least: float) -> Iterator[KernelMove]:
    in_a, in_b = a.kernels(), b.kernels()
    absent_a, absent_b = ((Mean(0, 0, sample.steps), 0.0) for sample in (a, b))
    for name in in_a.keys() | in_b.keys():
        (time_a, runs_a), (time_b, runs_b) = in_a.get(name, absent_a), in_b.get(name, absent_b)
        fields = _move(name, time_a, time_b, least).model_dump()
        if not (runs_a and runs_b):
            fields["outcome"] = "vanished" if runs_a else "appeared"
        yield KernelMove(**fields, a_count=runs_a, b_count=runs_b)


def _ranks(a: Sample, b: Sample, ledgers: tuple[Array, Array], least: float) -> Iterator[Move]:
    """Ranks wait for each other in collectives, so only their own work tells which of them changed."""
    of_a, of_b = (
        {
            int(sample.graph["devices"].rank[device]): sample.means(compute, device)[0]
            for compute in [ledger[:, _COMPUTE].sum(1, keepdims=True)]
            for device in np.unique(sample.device[sample.weight > 0]).tolist()
        }
        for sample, ledger in zip((a, b), ledgers, strict=True)
    )
    if len(of_a) > 1 and of_a.keys() == of_b.keys():
        yield from (_move(f"rank {rank}", of_a[rank], of_b[rank], least) for rank in sorted(of_a))
