"""Searches each shape's configurations within a budget, and confirms the best on new samples."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import quantiles

from .records import Config, Fault, Peaks, Shape, Timing
from .rig import Layout, Rig

SCREENING_PAIRS, CONFIRMING_PAIRS = 5, 30
MARGIN = 1.02  # by which a kernel must win three pairs in four


@dataclass
class Trial:
    config: Config
    kernel_ns: float | None = None
    reason: str | None = None  # why it is skipped
    detail: str | None = None


@dataclass(frozen=True)
class Result:
    config: Config
    baseline: str
    kernel_ns: float
    baseline_ns: float
    speed_up: float
    roofline_share: float | None
    offered: bool


@dataclass
class Entry:
    shape: Shape
    share: float | None = None  # of the traced window
    trials: list[Trial] = field(default_factory=list)
    untried: int | None = None
    result: Result | None = None


@dataclass
class Search:
    rig: Rig
    template: str
    baselines: Sequence[str]
    peaks: Peaks | None = None
    noted: Callable[[Entry], None] = lambda entry: None  # after each change to an entry
    clock: Callable[[], float] = time.monotonic

    def run(self, entries: Sequence[Entry], budget: float) -> None:
        """Shares the seconds by weight. The lightest shape goes first, and passes on what it leaves."""
        lightest = min((entry.share for entry in entries if entry.share), default=1)
        queue = sorted(((entry.share or lightest, entry) for entry in entries), key=lambda each: each[0])
        end = self.clock() + budget
        for position, (weight, entry) in enumerate(queue):
            part = weight / sum(weight for weight, _ in queue[position:])
            now = self.clock()
            self._tune(entry, now + (end - now) * part)

    def _tune(self, entry: Entry, deadline: float) -> None:
        described = self.rig.describe(self.template, entry.shape)
        least_ns = self.peaks.least_ns(described["cost"]) if self.peaks else None
        layout = self.rig.plan(self.template, entry.shape)
        tried = [trial.config for trial in entry.trials]
        waiting = [config for config in described["configs"] if config not in tried]
        # However small the budget, a shape's first configuration is tried.
        while waiting and (self.clock() < deadline or not entry.trials):
            best = _best(entry)
            near = best.config if best else described["configs"][0]
            trial = Trial(
                min(waiting, key=lambda config: sum(config[key] != near.get(key) for key in config))
            )
            if timing := self._timed(trial, layout, least_ns, confirming=False):
                trial.kernel_ns = timing.kernel_ns
            waiting.remove(trial.config)
            entry.trials.append(trial)
            entry.untried = len(waiting)
            self.noted(entry)

        # The best of many is flattered by its luck, so only a second measurement is reported.
        while (best := _best(entry)) and not (entry.result and entry.result.config == best.config):
            timing = self._timed(best, layout, least_ns, confirming=True)
            entry.result = _result(best.config, timing, least_ns) if timing else None
            self.noted(entry)

    def _timed(self, trial: Trial, layout: Layout, least_ns: float | None, confirming: bool) -> Timing | None:
        try:
            if confirming:
                self.rig.trial(layout, trial.config)
            pairs = CONFIRMING_PAIRS if confirming else SCREENING_PAIRS
            timing = self.rig.time(layout, trial.config, self.baselines, pairs, judged=confirming)
            timing.roofline_share(least_ns)
        except Fault as fault:
            if fault.reason == "no_baseline":
                raise
            trial.reason, trial.detail = fault.reason, fault.detail
            return None
        return timing


def _best(entry: Entry) -> Trial | None:
    sound = (trial for trial in entry.trials if not trial.reason)
    return min(sound, key=lambda trial: trial.kernel_ns or 0, default=None)


def _result(config: Config, timing: Timing, least_ns: float | None) -> Result:
    ratios = [
        theirs / ours for ours, theirs in zip(timing.kernel_samples, timing.baseline_samples, strict=True)
    ]
    offered = min(quantiles(ratios)[0], timing.speed_up) >= MARGIN
    times = timing.kernel_ns, timing.baseline_ns, timing.speed_up
    return Result(config, timing.baseline, *times, timing.roofline_share(least_ns), offered)
