"""Pairs the timed runs, and voids a pair whose runs differ where they should not."""

from collections.abc import Iterator
from dataclasses import dataclass

from horus_rules.engines.controls import CONTROLS
from horus_rules.lab.verify.flags import Flags, differences, settings_of, stated, usual
from horus_rules.lab.verify.records import ARMS, Design, Level, Run, finished
from horus_rules.units import format_share

HITS_APART = 0.05
_FREE_LENGTHS_APART = 0.1  # where replies end by themselves


@dataclass(frozen=True)
class Pair:
    number: int
    control: Run
    candidate: Run
    void: str | None


def pairs_of(design: Design, runs: list[Run]) -> list[Pair]:
    """Those that have both their runs."""
    timed = {(run.pair, run.arm): run for run in finished(runs, "timed")}
    flags = {run.number: settings_of(run, design, runs) for run in timed.values()}
    norms = {arm: usual([flags[run.number] for run in timed.values() if run.arm == arm]) for arm in ARMS}
    pairs: list[Pair] = []
    for number in sorted({pair for pair, _ in timed if pair is not None}):
        control, candidate = (timed.get((number, arm)) for arm in ARMS)
        if control and candidate:
            reasons = [
                *(
                    why
                    for run in (control, candidate)
                    for why in _by_itself(run, flags[run.number], norms[run.arm])
                ),
                *_between(design, control, candidate),
                *_from_the_first(control, pairs),
            ]
            pairs.append(Pair(number, control, candidate, reasons[0] if reasons else None))
    return pairs


def _by_itself(run: Run, flags: Flags, norm: Flags) -> Iterator[str]:
    for name, (expected, found) in differences(norm, flags).items():
        yield (
            f"`{name}` was {found or 'unset'} in this start of the {run.arm}, and {expected or 'unset'} in "
            "its others (if that is harmless, list it in server.ignore-flags)"
        )
    if run.served and run.pins and run.served.cache.pins != run.pins:
        yield f"the {run.arm}'s KV cache had {run.kv_tokens:,} tokens, which is not the size it was pinned to"
    if not all(level.was_reset for level in run.levels):
        yield f"the {run.arm}'s prefix cache could not be reset"
    if not all(level.whole_run for level in run.levels):
        yield f"the {run.arm} did not count its tokens"


def _between(design: Design, control: Run, candidate: Run) -> Iterator[str]:
    assert control.served and candidate.served
    a, b = control.served.cache.tokens, candidate.served.cache.tokens
    # Blocks of different sizes round differently.
    if not design.own_cache and abs(a - b) >= max(control.served.cache.block, candidate.served.cache.block):
        yield f"the KV caches differ: {a:,} tokens for the control and {b:,} for the candidate"
    if not control.machine.is_same(candidate.machine):
        yield "its runs were on different machines"
    if design.is_same_program:
        if control.served.version != candidate.served.version:
            yield f"the engine's version went from {control.served.version} to {candidate.served.version}"
        # One of these may follow from another, as the tokenizer does from the model.
        identity, moved = CONTROLS[design.engine].identity, differences(stated(control), stated(candidate))
        for name in (
            moved.keys() & identity if design.changes.keys().isdisjoint((*identity, "quantization")) else ()
        ):
            yield f"`{name}` went from {moved[name][0]} to {moved[name][1]}, which the change did not ask for"
    for first, second in zip(control.levels, candidate.levels, strict=True):
        yield from _unequal_work(design, first, second)


def _unequal_work(design: Design, control: Level, candidate: Level) -> Iterator[str]:
    if control.failed != candidate.failed:
        yield f"{control.failed} of the control's requests failed, and {candidate.failed} of the candidate's"
    counts = {
        "prompt": (control.input_tokens or 0, candidate.input_tokens or 0),
        "output": (control.output_tokens or 0, candidate.output_tokens or 0),
    }
    for kind, (a, b) in counts.items():
        if abs(a - b) > (0 if control.is_fixed else _FREE_LENGTHS_APART * a):
            hint = "" if control.is_fixed else " (workload.fixed-output would hold them equal)"
            yield f"the work differs: {a:,} {kind} tokens for the control and {b:,} for the candidate{hint}"
    if design.metric == "steady" and not (control.steady and candidate.steady):
        yield "the load was too short to have a steady stretch (give it more requests)"
    yield from _warm_cache(design, control, candidate)


def _warm_cache(design: Design, control: Level, candidate: Level) -> Iterator[str]:
    if None in (hits := (control.cache_hits, candidate.cache_hits)) or control.shared_prefix is None:
        return
    # Batching moves the hits too, but only a cache that was not empty gives more than the prompts share.
    low, high = sorted(each or 0 for each in hits)
    is_meant = any(CONTROLS[design.engine].reuse.fullmatch(name) for name in design.changes)
    if high > max(low, control.shared_prefix) + HITS_APART and not is_meant:
        a, b, shared = (format_share(share or 0) for share in (*hits, control.shared_prefix))
        yield (
            f"the prefix cache served {a} for the control and {b} for the candidate, "
            f"of prompts that share {shared}"
        )


def _from_the_first(control: Run, earlier: list[Pair]) -> Iterator[str]:
    """An experiment may be resumed long after, and must still be about one thing."""
    if first := next((pair.control for pair in earlier if not pair.void), None):
        assert first.served and control.served
        if first.served.version != control.served.version or not first.machine.is_like(control.machine):
            yield "the engine's version, the GPUs or the CPU are not those of the earlier pairs"
