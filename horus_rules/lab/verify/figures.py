"""From one load's raw timings to the figures that an experiment compares."""

from collections.abc import Sequence

import numpy as np

from horus_rules.ingest.records.client import Latency, Timing
from horus_rules.lab.load import LoadResult
from horus_rules.lab.verify.records import Level, Limits
from horus_rules.units import SECOND

_LEAST_STEADY = 0.25  # of the run; a shorter stretch is more ramp than plateau


def level_of(load: LoadResult, targets: Limits, hit_tokens: float | None, was_reset: bool) -> Level:
    run, summary = load.run, load.summary()
    done = [timing for timing in load.timings if timing.error is None]
    window = steady_window(load)
    # The first wave of a closed loop arrives all at once, as no later request does.
    settled = [t for t in done if t.sent >= window[0]] if window and run.concurrency else done
    ttfts, tpots = [t.ttft_from_due for t in settled], [tpot for t in settled if (tpot := t.tpot)]
    is_one_turn = not any(timing.turn for timing in load.timings)
    return Level(
        concurrency=run.concurrency,
        rate=run.rate,
        duration_ns=summary.duration,
        completed=summary.completed,
        failed=summary.failed,
        input_tokens=summary.input_tokens,
        output_tokens=summary.output_tokens,
        is_fixed=is_one_turn and all(timing.fixed_tokens for timing in load.timings),
        whole_run=summary.output_rate,
        steady=_tokens_in(window, done) / (window[1] - window[0]) * SECOND if window else None,
        goodput=sum(_is_good(timing, targets) for timing in done) / max(summary.duration, 1) * SECOND,
        ttft=Latency.of(ttfts),
        tpot=Latency.of(tpots),
        itl=Latency.of([gap for timing in settled for gap in timing.gaps[1:]]),
        ttft_ns=round(float(np.percentile(ttfts, targets.percentile))) if ttfts else None,
        user_speed=SECOND / float(np.percentile(tpots, targets.percentile)) if tpots else None,
        cache_hits=hit_tokens / summary.input_tokens
        if hit_tokens is not None and summary.input_tokens
        else None,
        shared_prefix=load.shared_prefix_share if is_one_turn else None,
        was_reset=was_reset,
        warnings=summary.warnings,
    )


def steady_window(load: LoadResult) -> tuple[int, int] | None:
    """From the end of the first reply, when the ramp is over, to the last arrival, when the drain begins."""
    done = [timing for timing in load.timings if timing.error is None and timing.output_tokens is not None]
    if not done:
        return None
    start = min(timing.end for timing in done)
    end = max(timing.sent for timing in load.timings if timing.turn == 0)
    is_long_enough = end - start >= _LEAST_STEADY * (load.run.end - load.run.start) and end > start
    return (start, end) if is_long_enough and any(timing.sent >= start for timing in done) else None


def _tokens_in(window: tuple[int, int], done: Sequence[Timing]) -> float:
    """A chunk may hold several tokens, so a reply's are spread evenly over its chunks."""
    total = 0.0
    for timing in done:
        times = timing.sent + np.cumsum(timing.gaps)
        total += (timing.output_tokens or 0) * float(np.mean((times > window[0]) & (times <= window[1])))
    return total


def _is_good(timing: Timing, targets: Limits) -> bool:
    in_time = targets.ttft_ns is None or timing.ttft_from_due <= targets.ttft_ns
    return in_time and (targets.user_speed is None or (timing.tpot or 0) * targets.user_speed <= SECOND)
