"""One command's experiments: the locks, the clearing up after a kill, progress, and cancelling."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from horus_rules.diagnose.answers import Answer
from horus_rules.errors import HorusError
from horus_rules.lab.capture.signals import holding_signals
from horus_rules.lab.verify import gpus
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.cost import Costs
from horus_rules.lab.verify.experiment import Experiment
from horus_rules.lab.verify.judge import judge
from horus_rules.lab.verify.notebook import Entry, Notebook, State
from horus_rules.lab.verify.records import Run, Start
from horus_rules.lab.verify.runner import Lab, Runner
from horus_rules.lab.verify.schedule import most_starts
from horus_rules.lab.verify.workspace import Live, Workspace
from horus_rules.masking import Masker
from horus_rules.units import counted

_TICK_S = 0.5
_CANCELLED = 0  # among the signals


@dataclass(frozen=True)
class Listener:
    """`on_live` is called from another thread."""

    on_live: Callable[[Live], None] = lambda live: None
    on_run: Callable[[Entry, Run], None] = lambda entry, run: None
    on_note: Callable[[str], None] = lambda text: None


class Interrupted(KeyboardInterrupt):
    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.signal_number = signal_number


@contextmanager
def occupying(notebook: Notebook, bench: Bench, masker: Masker, listener: Listener) -> Iterator[None]:
    """Clears up after a killed run, and locks the GPUs. The caller holds the workspace."""
    if ended := Workspace(notebook.path).clear_up(notebook, masker):
        listener.on_note(f"Ended {counted(ended, 'process', 'processes')} that a killed run had left.")
    with gpus.reserved(bench.gpus):
        yield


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
    """The experiments are of one pilot file, and share its budget. The caller is `occupying` its GPUs."""

    def __init__(
        self,
        notebook: Notebook,
        experiments: Sequence[Experiment],
        query: Callable[[Path, str], Answer],
        listener: Listener,
    ) -> None:
        self._notebook, self._experiments = notebook, experiments
        self._query, self._listener = query, listener
        self._bench, self._workspace = experiments[0].bench, Workspace(notebook.path)
        self._numbers: list[int] = []
        self._doing: tuple[Run, str, float] | None = None
        self._outlook: tuple[int, int, float | None] = (0, 0, None)  # starts made and to come, and seconds

    def run(self, state: State | None = "started", again: bool = False) -> list[Entry]:
        with holding_signals() as signals:
            self._numbers = [enter(self._notebook, each, state, again) for each in self._experiments]
            for experiment, number in zip(self._experiments, self._numbers, strict=True):
                self._run_one(experiment, number, signals)
        return [self._notebook.entry(number) for number in self._numbers]

    def _run_one(self, experiment: Experiment, number: int, signals: list[int]) -> None:
        def on_run(run: Run) -> None:
            self._look_ahead()
            self._listener.on_run(self._notebook.entry(number), run)

        def tell(run: Run, stage: str, done: float) -> None:
            self._doing = run, stage, done

        if self._notebook.state(number) == "cancelled":
            return
        self._look_ahead()
        try:
            with self._watching(experiment, number, signals):
                limit = Runner(
                    Lab(self._notebook, signals, self._costs, self._query, tell, on_run), experiment, number
                ).run()
        except HorusError as error:
            with suppress(HorusError):  # it may be the notebook that failed
                self._notebook.update(number, stopped=str(error))
            raise
        if received := [each for each in signals if each != _CANCELLED]:
            raise Interrupted(received[0])
        if not signals:
            stopped = limit and f"The budget is spent: {limit}. Raise it, and run this again to go on."
            self._notebook.update(number, state="finished", stopped=stopped)
        signals.clear()

    def _costs(self) -> Costs:
        runs = [run for number in self._numbers for run in self._notebook.runs(number)]
        return Costs(runs, self._bench.capture, len(self._bench.plans))

    def _look_ahead(self) -> None:
        ahead: list[Start] = []
        for experiment, number in zip(self._experiments, self._numbers, strict=True):
            runs, verdict = self._notebook.runs(number), self._notebook.entry(number).verdict
            ahead += most_starts(experiment.design, runs, verdict, self._bench.most_pairs)
        costs = self._costs()
        ahead = costs.affordable(self._bench.pilot.budget, ahead)
        made = sum(run.status == "done" for run in costs.runs)
        self._outlook = made, len(ahead), costs.seconds(ahead, self._experiments[0].design.side_by_side)

    @contextmanager
    def _watching(self, experiment: Experiment, number: int, signals: list[int]) -> Iterator[None]:
        def watch() -> None:
            while not over.wait(_TICK_S):
                if live := self._live(experiment, number):
                    self._workspace.publish(live)
                    self._listener.on_live(live)
                with suppress(HorusError):
                    if not signals and self._notebook.state(number) == "cancelled":
                        signals.append(_CANCELLED)

        over, self._doing = threading.Event(), None
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()

    def _live(self, experiment: Experiment, number: int) -> Live | None:
        if not self._doing:
            return None
        (run, stage, done), (made, ahead, seconds) = self._doing, self._outlook
        # A run that takes longer than the others did must not eat into the time of those after it.
        spent = min(time.time() - run.started, seconds / max(ahead, 1)) if seconds else 0
        return Live(
            experiment=number,
            name=experiment.design.name,
            run=run.number,
            waiting=self._numbers[self._numbers.index(number) + 1 :],
            stage=f"{run.title}: {stage}",
            stage_done=done,
            runs_made=made,
            runs_left=ahead,
            seconds_left=seconds and seconds - spent,
        )
