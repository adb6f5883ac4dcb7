"""What a sceptic should know beside a verdict."""

import re
from collections.abc import Iterator

from horus_rules.lab.verify.records import Design, Run
from horus_rules.lab.verify.validity import HITS_APART, Pair
from horus_rules.lab.verify.verdict import ArmFigures, Verdict
from horus_rules.units import format_share

_SHRUNK = 0.97
_LONG_APART_S = 3600


def cautions(verdict: Verdict, design: Design, valid: list[Pair], runs: list[Run]) -> Iterator[str]:
    if not valid:
        return
    yield from _of_the_claim(verdict, design, runs)
    yield from _of_the_caches(verdict.arms["control"], verdict.arms["candidate"])
    for name, arm in verdict.arms.items():
        if not arm.levels[arm.best].meets_targets and (name == "control" or verdict.result != "rejected"):
            yield f"The {name} misses a latency target{' at every level of load' * (len(arm.levels) > 1)}."
    if len({arm.best for arm in verdict.arms.values()}) > 1:
        yield "The arms are best at different levels of load, so the ratio is only as fine as the sweep."
    other = verdict.whole_run if design.metric == "steady" else verdict.steady
    if verdict.outcome == "better" and other and other.ratio <= 1:
        yield "The steady and the whole-run figure disagree, so the gain may be in the ramp and the drain."
    for pair in valid:
        earlier, later = sorted((pair.control, pair.candidate), key=lambda run: run.started)
        if later.started - (earlier.ended or 0) > _LONG_APART_S:
            yield f"The runs of pair {pair.number + 1} were hours apart, so it does not cancel drift."
    yield from _of_the_loads([run for pair in valid for run in (pair.control, pair.candidate)])


def _of_the_claim(verdict: Verdict, design: Design, runs: list[Run]) -> Iterator[str]:
    if verdict.outcome == "better" and not (verdict.effect and verdict.effect.shown):
        yield "The server does not show that the change took effect. Name a line of its log that would."
    if verdict.above_bound and verdict.ceiling and verdict.interval:
        is_beyond_doubt = verdict.interval[0] > verdict.ceiling
        cause = (
            "Part of it has another cause, or the bound is wrong" if is_beyond_doubt else "That may be noise"
        )
        yield f"The gain is above the finding's bound of x{verdict.ceiling:.2f}. {cause}."
    for run in runs:
        if run.kind == "profiled" and run.failure:
            yield f"The profiled run of the {run.arm} failed: {run.failure.splitlines()[0]}"
    if verdict.result == "kept" and (mechanism := verdict.mechanism) and mechanism.moved is False:
        yield f"`{mechanism.metric}` did not move as the finding says, so the gain has another cause."


def _of_the_caches(control: ArmFigures, candidate: ArmFigures) -> Iterator[str]:
    for name, arm in (("control", control), ("candidate", candidate)):
        if max(arm.kv_tokens) < _SHRUNK * (arm.unpinned_kv_tokens or 0):
            yield (
                f"Left to itself the {name} has a KV cache of {arm.unpinned_kv_tokens:,} tokens, and it ran "
                f"with {max(arm.kv_tokens):,}. The load can fill about {arm.kv_tokens_wanted:,}."
            )
    a, b = (arm.levels[arm.best].cache_hits for arm in (control, candidate))
    if a is None or b is None:
        yield "The servers did not count their prefix cache's hits, so those were not compared."
    elif abs(a - b) > HITS_APART:
        yield (
            f"The prefix cache served {format_share(a)} of the control's prompt tokens, and "
            f"{format_share(b)} of the candidate's."
        )


def _of_the_loads(runs: list[Run]) -> Iterator[str]:
    """Each kind once, though its figures differ from run to run."""
    alike: dict[str, dict[int, str]] = {}
    for run in runs:
        for warning in (warning for level in run.levels for warning in level.warnings):
            alike.setdefault(re.sub(r"[\d.,]+", "", warning.partition(":")[0]), {}).setdefault(
                run.number, warning
            )
    for found in alike.values():
        yield f"In {len(found)} of {len(runs)} runs: {next(iter(found.values()))}"
