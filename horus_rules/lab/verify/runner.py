"""Works through experiments: start what the schedule asks for, save each run, judge, and go on."""

import asyncio
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from horus_rules.diagnose.answers import Answer
from horus_rules.errors import HorusError
from horus_rules.lab.capture.processes import Family
from horus_rules.lab.capture.run import CaptureInterrupted, capture_in
from horus_rules.lab.capture.signals import until_a_signal
from horus_rules.lab.verify import gpus
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.cost import Costs
from horus_rules.lab.verify.experiment import Experiment
from horus_rules.lab.verify.judge import judge, probes_of
from horus_rules.lab.verify.notebook import Notebook
from horus_rules.lab.verify.records import Run, Start, Watched, finished
from horus_rules.lab.verify.schedule import next_starts
from horus_rules.lab.verify.trial import Trial, command_for, profiling
from horus_rules.lab.verify.workspace import Workspace

_GPU_PATIENCE_S = 30  # for the driver to forget the server before


@dataclass(frozen=True)
class Lab:
    """What a runner is given to work with."""

    notebook: Notebook
    signals: list[int]  # it stops as soon as there is one
    costs: Callable[[], Costs]  # of all the experiments that share the budget
    query: Callable[[Path, str], Answer]  # a metric of a capture
    tell: Callable[[Run, str, float], None]  # a run's stage, and the share of that which is done
    on_run: Callable[[Run], None]  # once it has ended and been judged


def await_free_gpus(bench: Bench, signals: list[int], patiently: bool) -> None:
    deadline = time.monotonic() + _GPU_PATIENCE_S * patiently
    while not bench.pilot.server.shared_gpus and (others := gpus.occupants(bench.gpus)):
        if time.monotonic() >= deadline or signals:
            raise HorusError(
                f"A GPU is in use, by {others[0]}. Wait for it, name other GPUs in server.gpus, or set "
                "server.shared-gpus = true to measure beside it."
            )
        time.sleep(1)


class Runner:
    def __init__(self, lab: Lab, experiment: Experiment, number: int) -> None:
        self._lab, self._experiment, self._number = lab, experiment, number
        self._bench, self._workspace = experiment.bench, Workspace(lab.notebook.path)
        self._runs = lab.notebook.runs(number)
        self._verdict = judge(experiment.design, self._runs, self._bench.material)

    def run(self) -> str | None:
        """Returns what limit stopped it short of a result, if one did."""
        design, bench, budget = self._experiment.design, self._bench, self._bench.pilot.budget
        while starts := next_starts(design, self._runs, self._verdict, bench.material, bench.most_pairs):
            if self._lab.signals:
                return None
            if overrun := self._lab.costs().overrun(budget, starts):
                return overrun
            await_free_gpus(bench, self._lab.signals, patiently=bool(self._runs))
            if starts[0].kind == "profiled":
                self._profile(starts[0])
            else:
                self._measure(starts if design.side_by_side else starts[:1])
        return f"budget.pairs allows {budget.pairs}" if self._verdict.awaits else None

    def _measure(self, starts: Sequence[Start]) -> None:
        """Servers side by side start together, which is the slow part, and are measured in turn."""
        with ExitStack() as stack:
            trials = [self._trial(stack, start) for start in starts]
            try:
                asyncio.run(until_a_signal(self._use(trials), self._lab.signals))
            finally:
                for trial, _ in trials:
                    if self._runs[trial.run.number - 1].status == "running":
                        self._end(trial.run, trial.files)
        for trial, _ in trials:
            self._give_up_if_not_the_candidate(self._runs[trial.run.number - 1])

    def _trial(self, stack: ExitStack, start: Start) -> tuple[Trial, Family]:
        run, scratch, family = stack.enter_context(self._begun(start))
        return Trial(self._experiment, run, scratch, family, self._telling(run)), family

    async def _use(self, trials: list[tuple[Trial, Family]]) -> None:
        await asyncio.gather(*(trial.start() for trial, _ in trials))
        for trial, family in trials:
            if any(each.run.status == "failed" for each, _ in trials):
                return
            await trial.measure(probes_of(self._runs, self._bench.material))
            self._end(trial.run, trial.files)
            family.end(hurried=self._is_hurried)

    def _profile(self, start: Start) -> None:
        claim, notebook = self._experiment.design.claim, self._lab.notebook.path
        assert claim and claim.watch
        with self._begun(start) as (run, scratch, family):
            name = Path(f"{notebook.stem}-captures", f"{self._number}-{run.number}-{run.arm}")
            command = self._experiment.commands[start.arm]
            options = profiling(self._bench, command, notebook.parent / name, source_index=False)
            tell = self._telling(run)
            try:
                capture_in(
                    scratch, family, options, lambda stage, done: tell(stage.lower(), done), self._lab.signals
                )
                answer = self._lab.query(notebook.parent / name, claim.watch.metric)
                watched = Watched(value=answer.value, unit=answer.unit, capture=str(name))
                run = run.model_copy(update={"status": "done", "watched": watched})
            except CaptureInterrupted:
                pass
            except HorusError as error:
                run = run.model_copy(update={"status": "failed", "failure": str(error)})
            self._end(run, {})

    @contextmanager
    def _begun(self, start: Start) -> Iterator[tuple[Run, Path, Family]]:
        command = command_for(self._bench, self._experiment.commands[start.arm], start)
        run = Run(
            **dict(start),
            number=len(self._runs) + 1,
            started=time.time(),
            machine=gpus.machine_with(gpus.gpus_named(command.env.get("CUDA_VISIBLE_DEVICES"))),
            command=command.masked(self._experiment.masker),
        )
        self._lab.notebook.save(self._number, run)
        self._runs.append(run)
        self._lab.tell(run, "starting", 0)
        scratch, family = self._workspace.open_scratch(self._number, run.number)
        try:
            yield run, scratch, family
        finally:
            family.end(hurried=self._is_hurried)
            shutil.rmtree(scratch, ignore_errors=True)

    def _end(self, run: Run, files: dict[str, bytes]) -> None:
        """Saves it before its server is stopped, which takes time and logs what reads like a crash."""
        # What signals us may well have signalled the server, and a full disk is not the server's fault.
        is_excused = run.failure and (self._lab.signals or "No space left on device" in run.failure)
        status = "interrupted" if run.status == "running" or is_excused else run.status
        log = self._workspace.log(self._number, run.number, self._experiment.masker)
        run = run.model_copy(update={"status": status, "ended": time.time()}).with_log(
            log, self._experiment.design.log
        )
        self._lab.notebook.save(self._number, run, files | {"server.log": log.encode()})
        self._runs[run.number - 1] = run
        self._verdict = judge(self._experiment.design, self._runs, self._bench.material)
        self._lab.notebook.update(self._number, verdict=self._verdict)
        self._lab.on_run(run)

    def _give_up_if_not_the_candidate(self, run: Run) -> None:
        """A control that has served before gets a second try."""
        if not run.failure or self._lab.signals or (run.arm == "candidate" and run.status == "failed"):
            return
        controls = [each for each in self._runs if each.arm == "control" and each.status != "interrupted"]
        if run.status != "failed" or not finished(controls[-2:-1]):
            raise HorusError(f"The {run.arm} could not be run. {run.failure}\nMend that, and run this again.")

    def _telling(self, run: Run) -> Callable[[str, float], None]:
        return lambda stage, done: self._lab.tell(run, stage, done)

    def _is_hurried(self) -> bool:
        return len(self._lab.signals) > 1
