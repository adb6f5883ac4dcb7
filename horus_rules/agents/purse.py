"""The budget of a whole campaign."""

from dataclasses import dataclass

from horus_rules.agents.campaign import Campaign
from horus_rules.lab.verify.cost import HOUR_S, gpu_hours_spent, starts_made
from horus_rules.lab.verify.notebook import Notebook
from horus_rules.lab.verify.pilot import Budget
from horus_rules.lab.verify.records import Run, finished
from horus_rules.units import counted

_TINY = 1e-9  # since a budget of none means no limit


@dataclass(frozen=True)
class Purse:
    """What is spent so far. A start to come is taken to cost the mean of the timed ones."""

    budget: Budget
    starts: int
    gpu_hours: float
    a_start: float  # GPU-hours

    @classmethod
    def of(cls, campaign: Campaign, notebook: Notebook, budget: Budget) -> "Purse":
        runs = [run for number in campaign.experiments for run in notebook.runs(number)]
        captures = [each.gpu_seconds for each in campaign.rounds if each.gpu_seconds]
        starts, serving = starts_made(runs) + len(captures), gpu_hours_spent(runs) + sum(captures) / HOUR_S
        tuning = sum(attempt.gpu_seconds for attempt in campaign.attempts) / HOUR_S
        timed = finished(runs, "timed")  # a start that failed at once says little of those to come
        a_start = gpu_hours_spent(timed) / len(timed) if timed else serving / max(starts, 1)
        running = sum(run.status == "running" for run in runs)
        return cls(budget, starts, serving + tuning + running * a_start, a_start)

    def refusal(self, starts: int) -> str | None:
        """Why so many more cannot be afforded."""
        budget, more = self.budget, f"Going on takes {counted(starts, 'start')} or more"
        if budget.runs and self.starts + starts > budget.runs:
            return f"The budget is spent: {self.starts} of {budget.runs} starts (budget.runs). {more}."
        if budget.gpu_hours and self.gpu_hours + starts * self.a_start > budget.gpu_hours:
            spent = f"{self.gpu_hours:.2g} of {budget.gpu_hours:g} GPU-hours (budget.gpu-hours)"
            return f"The budget is spent: {spent}. {more}."
        return None

    def share_for(self, own: list[Run], reserved: int) -> Budget:
        """For an experiment that has made these runs, less some starts that are kept for later."""
        left: dict[str, float] = {}
        if runs := self.budget.runs:
            left["runs"] = max(runs - self.starts - reserved + starts_made(own), _TINY)
        if hours := self.budget.gpu_hours:
            left["gpu_hours"] = max(
                hours - self.gpu_hours - reserved * self.a_start + gpu_hours_spent(own), _TINY
            )
        return self.budget.model_copy(update=left)
