"""Reasons why a difference in tokens a second, or the lack of one, does not settle the matter."""

from collections.abc import Callable, Iterator

from horus_rules.engines.controls import CONTROLS
from horus_rules.lab.statistics import Arm, estimate
from horus_rules.lab.verify.performance import best_level, headroom, rate_of
from horus_rules.lab.verify.records import Design, Run
from horus_rules.lab.verify.validity import Pair
from horus_rules.lab.verify.verdict import Verdict
from horus_rules.units import format_share

_OWN_CACHE = "and this load can fill the cache. Test it with `--cache own`."
_ECHO = 0.05  # under open arrivals, throughputs this near are both the rate of arrival
_CLEAR_LEAD, _SURE = 1.05, 0.99


def against_a_gain(verdict: Verdict, design: Design) -> Iterator[str]:
    assert verdict.interval
    if verdict.interval[0] < (lost := _cache_forgone(verdict, design, "control")):
        yield f"It is faster at equal caches, but leaves {format_share(1 - 1 / lost)} less, {_OWN_CACHE}"
    if changed := [*filter(CONTROLS[design.engine].sampling.fullmatch, design.changes)]:
        yield f"It is faster, but `{changed[0]}` changes how tokens are sampled, which the gate cannot judge."


def against_a_refutation(verdict: Verdict, design: Design) -> Iterator[str]:
    assert verdict.interval and verdict.ratio
    control, candidate = verdict.arms["control"], verdict.arms["candidate"]
    margin, levels = format_share(design.margin), list(zip(control.levels, candidate.levels, strict=True))
    is_rate = control.levels[control.best].concurrency is None and control.best == candidate.best
    if is_rate and abs(verdict.ratio * (candidate.gpus or 1) / (control.gpus or 1) - 1) < _ECHO:
        yield (
            "Both arms served what arrived at their best rate, which does not measure their capacity. "
            "Add rates just above it, or use a concurrency."
        )
    if any(after.meets_targets and not before.meets_targets for before, after in levels):
        yield "It serves no more tokens, but it meets a latency target that the control misses."
    if len(levels) > 1 and not any(level.meets_targets for pair in levels for level in pair):
        yield "No level of load is inside the targets, so only the lightest was compared. Add lighter ones."
    if (
        verdict.interval[1] * (won := _cache_forgone(verdict, design, "candidate")) > 1 + design.margin
        and won > 1
    ):
        yield f"No faster at equal caches, but it has room for {format_share(won - 1)} more, {_OWN_CACHE}"
    if verdict.outcome != "worse" and not (verdict.effect and verdict.effect.shown):
        yield (
            f"It gains less than {margin}, but nothing shows that the change took effect. "
            "Name a line of the candidate's log that would show it, with --log."
        )
    if verdict.outcome == "undecided":
        yield f"Dropped as hopeless: it gains less than {margin}, and may be a loss."


def rests_on_an_edge(design: Design, valid: list[Pair], winner: Arm) -> bool:
    """Whether an arm leads only because a level fell just inside a target, and the other's just outside."""
    runs = [(p.control, p.candidate) if winner == "candidate" else (p.candidate, p.control) for p in valid]
    picks = [[best_level(run.levels, design.targets, design.metric) for run in pair] for pair in runs]
    if not (higher := [won for lost, won in picks if won > lost]):
        return False

    def leads(read: Callable[[Run], float | None], by: float) -> bool:
        figures = [(a, b) for lost, won in runs if (a := read(lost)) and (b := read(won))]
        interval = estimate(figures, _SURE).interval if figures else None
        return bool(interval and interval[0] > by)

    at = max(higher)
    is_faster = leads(lambda run: (rate_of(run.levels[at], design.metric) or 0) / run.gpu_count, 1)
    return not (is_faster or leads(lambda run: headroom(run.levels[at], design.targets), _CLEAR_LEAD))


def _cache_forgone(verdict: Verdict, design: Design, arm: Arm) -> float:
    """How many times the other's cache this arm could have had, if the load could use that. Else 1."""
    figures, sizes = verdict.arms[arm], [each.unpinned_kv_tokens or 0 for each in verdict.arms.values()]
    if design.own_cache or not all(sizes) or figures.kv_tokens_wanted < 0.9 * min(figures.kv_tokens):
        return 1
    return (figures.unpinned_kv_tokens or 0) / min(sizes)
