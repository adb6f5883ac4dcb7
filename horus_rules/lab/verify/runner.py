"""Works through one experiment: start what the schedule asks for, save each run, judge, and go on."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from horus_rules.diagnose.answers import Answer
from horus_rules.errors import HorusError
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.crew import Post
from horus_rules.lab.verify.errands import Measurement, Profiling, await_free_gpus
from horus_rules.lab.verify.experiment import Experiment
from horus_rules.lab.verify.judge import judge, probes_of
from horus_rules.lab.verify.notebook import Notebook
from horus_rules.lab.verify.records import Run, Start, Watched, finished
from horus_rules.lab.verify.schedule import next_starts, proving_starts, usable_on
from horus_rules.lab.verify.scratch import scratch_name
from horus_rules.lab.verify.site import Files, Ground, Site
from horus_rules.lab.verify.trial import command_for


@dataclass(frozen=True)
class Lab:
    """What a runner is given to work with."""

    notebook: Notebook
    post: Post  # it stops as soon as that has a signal
    overrun: Callable[[Sequence[Start]], str | None]  # why these cannot be afforded
    query: Callable[[Path, str], Answer]  # a metric of a capture
    tell: Callable[[Run, str, float], None]  # a run's stage, and the share of that which is done
    on_run: Callable[[Run], None]  # once it has ended and been judged


def require_free_gpus(bench: Bench, site: Site, ground: Ground, patiently: bool) -> None:
    if site.hardware.gpus and not bench.pilot.server.shared_gpus:
        site.run(partial(await_free_gpus, site.hardware.gpus, patiently), ground)


class Runner:
    def __init__(self, lab: Lab, experiment: Experiment, number: int) -> None:
        self._lab, self._experiment, self._number = lab, experiment, number
        self._bench, self._signals = experiment.bench, lab.post.signals
        self._runs = lab.notebook.runs(number)
        self._verdict = judge(experiment.design, self._runs, self._bench.material)
        self._ground = replace(lab.post.ground, tell=self._tell, keep=self._end)
        self._limit: str | None = None

    def run(self) -> str | None:
        """Returns what limit stopped it short of a result, if one did."""
        while self._verdict.awaits:
            if not self._lab.post.persist(self._step):
                break
        return self._limit

    def _step(self, site: Site) -> bool:
        """Whether it could take one."""
        design, bench = self._experiment.design, self._bench
        runs = usable_on(site.hardware.machine, self._runs)
        if not (starts := next_starts(design, runs, self._verdict, bench.material, bench.most_pairs)):
            self._limit = f"budget.pairs allows {bench.pilot.budget.pairs}"
            return False
        at_once = starts if design.side_by_side else starts[:1]
        starts = proving_starts(site.hardware.machine, runs, at_once) or starts
        if not (self._signals or self._lab.overrun(starts)):
            require_free_gpus(bench, site, self._ground, patiently=bool(self._runs) or self._number > 1)
        # Asked again, since others may have spent it while we waited.
        self._limit = self._lab.overrun(starts)
        if self._signals or self._limit:
            return False
        if starts[0].kind == "profiled":
            self._profile(site, starts[0])
        else:
            self._measure(site, starts if design.side_by_side else starts[:1])
        return True

    def _measure(self, site: Site, starts: Sequence[Start]) -> None:
        with self._begun(site, starts) as runs:
            commands = {arm: site.carried(command) for arm, command in self._experiment.commands.items()}
            experiment, plans = replace(self._experiment, commands=commands), self._bench.plans_for(starts[0])
            probes = probes_of(self._runs, self._bench.material)
            site.run(Measurement(experiment, self._number, runs, plans, probes), self._ground)
        for run in runs:
            self._give_up_if_not_the_candidate(self._runs[run.number - 1])

    def _profile(self, site: Site, start: Start) -> None:
        notebook = self._lab.notebook.path
        with self._begun(site, [start]) as (run,):
            name = Path(f"{notebook.stem}-captures", f"{self._number}-{run.number}-{run.arm}")
            command = site.carried(self._experiment.commands[start.arm])
            with site.filling(notebook.parent / name) as there:
                made = site.run(
                    Profiling(self._bench, command, there, self._number, run.number), self._ground
                )
            if made.failure:
                run = run.model_copy(update={"status": "failed", "failure": site.as_here(made.failure)})
            elif not self._signals:
                run = self._watched(run, name)
            self._end(run, {"server.log": site.as_here(made.log).encode()})

    def _watched(self, run: Run, capture: Path) -> Run:
        claim = self._experiment.design.claim
        assert claim and claim.watch
        try:
            answer = self._lab.query(self._lab.notebook.path.parent / capture, claim.watch.metric)
        except HorusError as error:
            return run.model_copy(update={"status": "failed", "failure": str(error)})
        watched = Watched(value=answer.value, unit=answer.unit, capture=str(capture))
        return run.model_copy(update={"status": "done", "watched": watched})

    @contextmanager
    def _begun(self, site: Site, starts: Sequence[Start]) -> Iterator[list[Run]]:
        """One that has not ended when this is left was interrupted."""
        runs = [self._begin(site, start) for start in starts]
        try:
            yield runs
        finally:
            for run in runs:
                name = scratch_name(self._number, run.number)
                if self._runs[run.number - 1].status == "running":
                    log = self._ground.scratch.log(name, self._experiment.masker)
                    self._end(run, {"server.log": log.encode()})
                self._ground.scratch.remove(name)

    def _begin(self, site: Site, start: Start) -> Run:
        command = command_for(self._bench, self._experiment.commands[start.arm], start)
        run = Run(
            **dict(start),
            number=len(self._runs) + 1,
            started=time.time(),
            machine=site.hardware.slots[start.slot],
            command=command.masked(self._experiment.masker),
        )
        self._lab.notebook.save(self._number, run)
        self._runs.append(run)
        self._lab.tell(run, "starting", 0)
        return run

    def _tell(self, run: int, stage: str, done: float) -> None:
        self._lab.tell(self._runs[run - 1], stage, done)

    def _end(self, run: Run, files: Files) -> None:
        # What signals us may well have signalled the server, and a full disk is not the server's fault.
        is_excused = run.failure and (self._signals or "No space left on device" in run.failure)
        status = "interrupted" if run.status == "running" or is_excused else run.status
        run = run.model_copy(update={"status": status, "ended": time.time()})
        run = run.with_log(files["server.log"].decode(), self._experiment.design.log)
        self._lab.notebook.save(self._number, run, files)
        self._runs[run.number - 1] = run
        self._verdict = judge(self._experiment.design, self._runs, self._bench.material)
        self._lab.notebook.update(self._number, verdict=self._verdict)
        self._lab.on_run(run)

    def _give_up_if_not_the_candidate(self, run: Run) -> None:
        """A control that has served before gets a second try."""
        if not run.failure or self._signals or (run.arm == "candidate" and run.status == "failed"):
            return
        controls = [each for each in self._runs if each.arm == "control" and each.status != "interrupted"]
        if run.status != "failed" or not finished(controls[-2:-1]):
            where = f" on {run.machine.node}" * bool(run.machine.node)
            raise HorusError(
                f"The {run.arm} could not be run{where}. {run.failure}\nMend that, and run this again."
            )
