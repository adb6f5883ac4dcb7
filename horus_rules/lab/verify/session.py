"""One command's experiments: their entries in the notebook, their shared budget, progress and cancelling."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from horus_rules.diagnose.answers import Answer
from horus_rules.errors import HorusError
from horus_rules.lab.capture.signals import holding_signals
from horus_rules.lab.verify.cost import Costs
from horus_rules.lab.verify.crew import Crew, Post
from horus_rules.lab.verify.experiment import Experiment
from horus_rules.lab.verify.judge import judge
from horus_rules.lab.verify.notebook import Entry, Notebook, State
from horus_rules.lab.verify.pilot import Budget
from horus_rules.lab.verify.progress import Outlook, Progress
from horus_rules.lab.verify.records import Run, Start, last_node
from horus_rules.lab.verify.runner import Lab, Runner
from horus_rules.lab.verify.schedule import most_starts
from horus_rules.lab.verify.site import CANCELLED, Interrupted
from horus_rules.lab.verify.workspace import Live

_TICK_S = 0.5


@dataclass(frozen=True)
class Listener:
    """Each may be called from another thread."""

    on_live: Callable[[Live], None] = lambda live: None
    on_run: Callable[[Entry, Run], None] = lambda entry, run: None
    on_note: Callable[[str], None] = lambda text: None


def enter(notebook: Notebook, experiment: Experiment, state: State | None, again: bool = False) -> int:
    """Its number in the notebook: that of the same experiment, if it is there, unless `again`.

    With no `state`, it keeps the one that it has.
    """
    earlier = None if again else notebook.latest(experiment.key)
    runs = notebook.runs(earlier.id) if earlier else []
    if earlier and earlier.design.log != experiment.design.log:
        runs = [_read_again(notebook, earlier.id, run, experiment.design.log) for run in runs]
    fields = {
        "pilot": str(experiment.bench.pilot.file.absolute()),
        "request": experiment.request_as_stored(),
        "design": experiment.design,
        "verdict": judge(experiment.design, runs, experiment.bench.material),
        "stopped": None,
    } | ({"state": state, "queued": time.time() if state == "queued" else None} if state else {})
    if not earlier:
        return notebook.add(key=experiment.key, **fields)
    notebook.update(earlier.id, **fields)
    return earlier.id


def _read_again(notebook: Notebook, number: int, run: Run, pattern: str | None) -> Run:
    run = run.with_log(notebook.files(number, run.number).get("server.log", b"").decode(), pattern)
    notebook.save(number, run)
    return run


class Session:
    """The experiments, by their numbers, are of one pilot file. They share its budget, or else `budget()`."""

    def __init__(
        self,
        notebook: Notebook,
        experiments: dict[int, Experiment],
        query: Callable[[Path, str], Answer],
        listener: Listener,
        budget: Callable[[], Budget] | None = None,
    ) -> None:
        self._notebook, self._experiments = notebook, experiments
        self._query, self._listener = query, listener
        self._first = next(iter(experiments.values()))
        self._bench = self._first.bench
        self._budget = budget or (lambda: self._bench.pilot.budget)
        self._progress = Progress()

    def run(self, crew: Crew) -> list[Entry]:
        """One that was begun on a node goes first, so that no other takes that node."""
        waiting = self._progress.waiting
        waiting += sorted(self._experiments, key=lambda number: not last_node(self._notebook.runs(number)))
        while waiting or crew.at_work:
            if waiting and crew.has_room and (not crew.at_work or self._affords_beside(waiting[0])):
                crew.begin(partial(self.run_one, waiting.pop(0)))
            else:
                crew.wait(or_until=partial(self._has_learnt_since, self._progress.outlook))
        return [*map(self._notebook.entry, self._experiments)]

    def run_one(self, number: int, post: Post) -> None:
        def on_run(run: Run) -> None:
            self._progress.outlook = self._outlook()
            self._listener.on_run(self._notebook.entry(number), run)

        if self._notebook.state(number) == "cancelled":
            return
        self._progress.outlook = self._outlook()
        post.take_up(number, last_node(self._notebook.runs(number)))
        lab = Lab(
            self._notebook, post, self._overrun, self._query, partial(self._progress.tell, number), on_run
        )
        try:
            with holding_signals(post.signals), self._watching(number, post), suppress(Interrupted):
                limit = Runner(lab, self._experiments[number], number).run()
        except HorusError as error:
            with suppress(HorusError):  # it may be the notebook that failed
                self._notebook.update(number, stopped=str(error))
            raise
        if received := [each for each in post.signals if each != CANCELLED]:
            raise Interrupted(received[0])
        if not post.signals:
            stopped = limit and f"The budget is spent: {limit}. Raise it, and run this again to go on."
            self._notebook.update(number, state="finished", stopped=stopped)
        post.signals.clear()

    def _has_learnt_since(self, earlier: Outlook) -> bool:
        return self._progress.outlook != earlier

    def _costs(self) -> Costs:
        runs = [run for number in self._experiments for run in self._notebook.runs(number)]
        return Costs(runs, self._bench.capture, len(self._bench.plans))

    def _overrun(self, starts: Sequence[Start]) -> str | None:
        budget = self._budget()
        return self._costs().overrun(budget, starts) if budget.has_limit else None

    def _affords_beside(self, number: int) -> bool:
        """Whether it can take nothing that those before it may need, which could leave all undecided."""
        begun = [each for each in self._experiments if each not in self._progress.waiting]
        unfinished = [each for each in begun if self._notebook.state(each) == "started"]
        starts = self._starts_to_come([*unfinished, number])
        is_unknown = self._budget().gpu_hours and self._costs().gpu_hours(starts) is None
        return not (is_unknown or self._overrun(starts))

    def _starts_to_come(self, numbers: Sequence[int]) -> list[Start]:
        starts: list[Start] = []
        for number in numbers:
            runs, verdict = self._notebook.runs(number), self._notebook.entry(number).verdict
            starts += most_starts(self._experiments[number].design, runs, verdict, self._bench.most_pairs)
        return starts

    def _outlook(self) -> Outlook:
        costs = self._costs()
        ahead = costs.affordable(self._budget(), self._starts_to_come([*self._experiments]))
        made = sum(run.status == "done" for run in costs.runs)
        return Outlook(made, len(ahead), costs.seconds(ahead, self._first.design.side_by_side))

    @contextmanager
    def _watching(self, number: int, post: Post) -> Iterator[None]:
        def watch() -> None:
            while not over.wait(_TICK_S):
                if live := self._progress.live(number, self._experiments[number].design.name):
                    self._listener.on_live(workspace.publish(live))
                with suppress(HorusError):
                    if not post.signals and self._notebook.state(number) == "cancelled":
                        post.signals.append(CANCELLED)

        over, workspace = threading.Event(), post.crew.workspace
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()
            workspace.withdraw(number)
