"""How far one command's experiments have come."""

import time
from dataclasses import dataclass, field

from horus_rules.lab.verify.records import Run
from horus_rules.lab.verify.workspace import Live


@dataclass(frozen=True)
class Outlook:
    runs_made: int = 0
    runs_left: int = 0  # at most, as is the next
    seconds_left: float | None = None


@dataclass
class Progress:
    outlook: Outlook = field(default_factory=Outlook)
    waiting: list[int] = field(default_factory=list)  # the experiments that have not begun
    _doing: dict[int, tuple[Run, str, float]] = field(default_factory=dict)

    def tell(self, experiment: int, run: Run, stage: str, done: float) -> None:
        self._doing[experiment] = run, stage, done

    def live(self, experiment: int, name: str) -> Live | None:
        """None until its first run begins."""
        if experiment not in self._doing:
            return None
        (run, stage, done), outlook = self._doing[experiment], self.outlook
        seconds = outlook.seconds_left
        # A run that takes longer than the others did must not eat into the time of those after it.
        spent = min(time.time() - run.started, seconds / max(outlook.runs_left, 1)) if seconds else 0
        return Live(
            experiment=experiment,
            name=name,
            run=run.number,
            waiting=[*self.waiting],
            stage=f"{run.title_and_node}: {stage}",
            stage_done=done,
            runs_made=outlook.runs_made,
            runs_left=outlook.runs_left,
            seconds_left=seconds and seconds - spent,
        )
