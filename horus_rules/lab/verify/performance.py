"""How each arm did: its tokens a GPU at each level of load, and whether it met the latency targets."""

from collections.abc import Callable, Iterator, Sequence
from statistics import geometric_mean, median

from horus_rules.lab.verify.records import ARMS, Design, Level, Limits, Metric, Run, finished
from horus_rules.lab.verify.verdict import ArmFigures, LevelFigures
from horus_rules.units import format_duration, format_number

_NO_WORSE = 0.05  # of a latency that the control misses too
_NO_REUSE = 0.05


def score(run: Run, design: Design, metric: Metric) -> float | None:
    """Its best tokens a GPU inside the targets. Each run picks its own level."""
    rate = rate_of(run.levels[best_level(run.levels, design.targets, design.metric)], metric)
    return rate / run.gpu_count if rate else None


def screen_ratio(design: Design, runs: list[Run]) -> float | None:
    """The candidate over the control, in one unpinned start of each."""
    scores = [score(run, design, design.metric) or score(run, design, "whole-run") for run in _screens(runs)]
    return scores[1] / scores[0] if scores and scores[0] and scores[1] else None


def screen_breaks(design: Design, runs: list[Run]) -> list[str]:
    """The latency targets that the candidate broke there."""
    arms = [arm_figures([run], [], design) for run in _screens(runs)]
    return [*broken_targets(arms[0], arms[1], design.targets)] if arms else []


def _screens(runs: list[Run]) -> list[Run]:
    """The control's and the candidate's, or neither."""
    by_arm = {run.arm: run for run in finished(runs, "sizing") if run.screens}
    both = [by_arm[arm] for arm in ARMS if arm in by_arm]
    return both if len(both) == len(ARMS) and both[0].machine.is_same(both[1].machine) else []


def arm_figures(timed: Sequence[Run], sizing: Sequence[Run], design: Design) -> ArmFigures:
    gpus = timed[0].gpu_count
    levels = [_level(each, gpus, design.targets) for each in zip(*(run.levels for run in timed), strict=True)]
    return ArmFigures(
        gpus=(timed[0].served and timed[0].served.gpus) or 0,
        kv_tokens=sorted({run.kv_tokens for run in timed if run.kv_tokens}),
        unpinned_kv_tokens=sizing[-1].kv_tokens if sizing else None,
        kv_tokens_wanted=max(_cache_wanted(level) for level in timed[0].levels),
        levels=levels,
        best=best_level(levels, design.targets, design.metric),
    )


def broken_targets(control: ArmFigures, candidate: ArmFigures, targets: Limits) -> Iterator[str]:
    """Those that the candidate misses at its best, unless the control misses them by as much."""
    before, after = control.levels[control.best], candidate.levels[candidate.best]
    tail = f"p{targets.percentile:g}"
    if targets.ttft_ns and after.ttft_ns and before.ttft_ns:
        limit = targets.ttft_ns if before.ttft_ns <= targets.ttft_ns else before.ttft_ns * (1 + _NO_WORSE)
        if after.ttft_ns > limit:
            found, wanted = format_duration(after.ttft_ns), format_duration(targets.ttft_ns)
            yield f"its {tail} time to first token is {found}, against a target of {wanted}"
    if targets.user_speed and after.user_speed and before.user_speed:
        is_met = before.user_speed >= targets.user_speed
        if after.user_speed < (targets.user_speed if is_met else before.user_speed * (1 - _NO_WORSE)):
            found, wanted = format_number(after.user_speed), format_number(targets.user_speed)
            yield f"its {tail} speed for a user is {found} tokens/s, against a target of {wanted}"


def best_level(levels: Sequence[Level | LevelFigures], targets: Limits, metric: Metric) -> int:
    inside = [at for at, level in enumerate(levels) if _meets(level.ttft_ns, level.user_speed, targets)]
    return max(inside, key=lambda at: rate_of(levels[at], metric) or 0, default=0)


def rate_of(level: Level | LevelFigures, metric: Metric) -> float | None:
    return level.steady if metric == "steady" else level.whole_run


def headroom(level: Level, targets: Limits) -> float | None:
    """By what factor it is inside its nearest target."""
    factors = [targets.ttft_ns / level.ttft_ns] if targets.ttft_ns and level.ttft_ns else []
    factors += [level.user_speed / targets.user_speed] if targets.user_speed and level.user_speed else []
    return min(factors, default=None)


def _cache_wanted(level: Level) -> int:
    """The requests in flight, or all of them where they arrive freely or come back to their prefixes."""
    is_bounded = level.concurrency and (level.cache_hits or 0) + (level.shared_prefix or 0) < _NO_REUSE
    share = min((level.concurrency or 0) / level.completed, 1) if is_bounded else 1
    return round(share * ((level.input_tokens or 0) + (level.output_tokens or 0)))


def _meets(ttft_ns: int | None, user_speed: float | None, targets: Limits) -> bool:
    is_late = targets.ttft_ns and ttft_ns and ttft_ns > targets.ttft_ns
    return not (is_late or (targets.user_speed and user_speed and user_speed < targets.user_speed))


def _level(repeats: Sequence[Level], gpus: int, targets: Limits) -> LevelFigures:
    def middle(read: Callable[[Level], float | None]) -> float | None:
        known = [value for level in repeats if (value := read(level)) is not None]
        return median(known) if known else None

    def time(read: Callable[[Level], float | None]) -> int | None:
        return None if (value := middle(read)) is None else round(value)

    def rate(metric: Metric) -> float | None:
        known = [value for level in repeats if (value := rate_of(level, metric))]
        return geometric_mean(known) / gpus if len(known) == len(repeats) else None

    ttft_ns, user_speed = time(lambda level: level.ttft_ns), middle(lambda level: level.user_speed)
    return LevelFigures(
        concurrency=repeats[0].concurrency,
        rate=repeats[0].rate,
        whole_run=rate("whole-run"),
        steady=rate("steady"),
        goodput=sum(level.goodput for level in repeats) / len(repeats) / gpus,
        median_ttft_ns=time(lambda level: level.ttft.median if level.ttft else None),
        p99_ttft_ns=time(lambda level: level.ttft.p99 if level.ttft else None),
        median_tpot_ns=time(lambda level: level.tpot.median if level.tpot else None),
        p99_tpot_ns=time(lambda level: level.tpot.p99 if level.tpot else None),
        p99_itl_ns=time(lambda level: level.itl.p99 if level.itl else None),
        ttft_ns=ttft_ns,
        user_speed=user_speed,
        cache_hits=middle(lambda level: level.cache_hits),
        meets_targets=_meets(ttft_ns, user_speed, targets),
    )
