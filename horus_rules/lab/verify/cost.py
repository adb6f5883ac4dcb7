"""What an experiment has cost, and an estimate of what it still may."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

from horus_rules.ingest.records.capture_files import Manifest, Period
from horus_rules.lab.verify.pilot import Budget
from horus_rules.lab.verify.records import Run, Start, finished
from horus_rules.units import SECOND, counted

HOUR_S = 3600


@dataclass(frozen=True)
class Costs:
    """From the runs so far or, until there are any, from the capture that the pilot file was made from."""

    runs: list[Run]
    capture: Manifest | None
    levels: int

    def seconds(self, starts: Sequence[Start], side_by_side: bool = False) -> float | None:
        """On the clock. The runs of a pair that start side by side end together."""
        each = [self._seconds(start) for start in starts]
        if None in each:
            return None
        shares = [0.5 if side_by_side and start.kind in ("sizing", "timed") else 1 for start in starts]
        return sum((seconds or 0) * share for seconds, share in zip(each, shares, strict=True))

    def gpu_hours(self, starts: Sequence[Start]) -> float | None:
        seconds, counts = self.seconds(starts), [run.gpu_count for run in finished(self.runs) if run.served]
        gpus = max(counts, default=(self.capture and self.capture.gpus) or 1)
        return None if seconds is None else seconds * gpus / HOUR_S

    def affordable(self, budget: Budget, starts: list[Start]) -> list[Start]:
        """The first of these, as far as the budget goes."""
        return starts[
            : bisect(range(len(starts)), False, key=lambda at: bool(self.overrun(budget, starts[: at + 1])))
        ]

    def overrun(self, budget: Budget, starts: Sequence[Start]) -> str | None:
        """Why these cannot be afforded."""
        made = starts_made(self.runs)
        if budget.runs and made + len(starts) > budget.runs:
            return f"budget.runs allows {counted(budget.runs, 'run')}, and {made} have been made"
        spent, running = gpu_hours_spent(self.runs), [run for run in self.runs if run.status == "running"]
        if budget.gpu_hours and spent + (self.gpu_hours([*running, *starts]) or 0) > budget.gpu_hours:
            return f"budget.gpu-hours allows {budget.gpu_hours:g}, and {spent:.2g} are spent"
        return None

    def _seconds(self, start: Start) -> float | None:
        for alike in (
            finished(self.runs, start.kind, start.arm),
            finished(self.runs, start.kind),
            finished(self.runs, "timed"),
        ):
            if alike:
                return mean(run.seconds for run in alike)
        capture = self.capture or Manifest()
        sized = [run.seconds for run in finished(self.runs, "sizing")]
        starting = mean(sized) if sized else _length(capture.starting)
        if start.kind == "sizing" or starting is None:
            return starting
        load = _length(capture.measured)
        return None if load is None else starting + 1.5 * load * self.levels  # with its warm-up


def starts_made(runs: Sequence[Run]) -> int:
    """A run that was interrupted counts for its time alone."""
    return sum(run.status != "interrupted" and not run.borrowed_from for run in runs)


def gpu_hours_spent(runs: Sequence[Run]) -> float:
    return sum(run.seconds * run.gpu_count for run in runs if not run.borrowed_from) / HOUR_S


def _length(period: Period | None) -> float | None:
    return (period.end - period.start) / SECOND if period else None
