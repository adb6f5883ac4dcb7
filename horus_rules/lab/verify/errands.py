"""What is done where the servers run. Nothing here touches the notebook, which may be on another machine."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from horus_rules.errors import HorusError
from horus_rules.lab.capture.run import CaptureInterrupted, capture_in
from horus_rules.lab.capture.signals import until_a_signal
from horus_rules.lab.load import Plan
from horus_rules.lab.quality import Probe
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.command import Command
from horus_rules.lab.verify.experiment import Experiment
from horus_rules.lab.verify.gpus import Gpu, occupants
from horus_rules.lab.verify.records import Run
from horus_rules.lab.verify.scratch import scratch_name
from horus_rules.lab.verify.site import Ground
from horus_rules.lab.verify.trial import Trial, profiling

_GPU_PATIENCE_S = 30  # for the driver to forget the server before


def await_free_gpus(gpus: Sequence[Gpu], patiently: bool, ground: Ground) -> None:
    deadline = time.monotonic() + _GPU_PATIENCE_S * patiently
    while not ground.signals and (others := occupants(gpus)):
        if time.monotonic() >= deadline:
            raise HorusError(
                f"A GPU is in use, by {others[0]}. Wait for it, name other GPUs in server.gpus, or set "
                "server.shared-gpus = true to measure beside it."
            )
        time.sleep(1)


@dataclass(frozen=True)
class Measurement:
    """Servers side by side start together, which is the slow part, and are measured in turn."""

    experiment: Experiment
    number: int  # the experiment's
    runs: Sequence[Run]
    plans: Sequence[Plan]
    probes: Sequence[Probe]  # that the quality gate has so far

    def __call__(self, ground: Ground) -> None:
        with ExitStack() as stack:
            waiting = [self._trial(run, stack, ground) for run in self.runs]
            try:
                asyncio.run(until_a_signal(self._use(waiting, ground), ground.signals))
            finally:
                for trial in waiting:
                    self._hand_in(trial, ground)

    def _trial(self, run: Run, stack: ExitStack, ground: Ground) -> Trial:
        name = scratch_name(self.number, run.number)
        folder, family = ground.scratch.open(name)
        stack.callback(ground.scratch.remove, name)
        stack.callback(family.end, ground.is_hurried)
        return Trial(self.experiment, run, folder, family, lambda *stage: ground.tell(run.number, *stage))

    async def _use(self, waiting: list[Trial], ground: Ground) -> None:
        trials, probes = [*waiting], [*self.probes]
        await asyncio.gather(*(trial.start() for trial in trials))
        for trial in trials:
            if any(each.run.status == "failed" for each in trials):
                return
            await trial.measure(self.plans, probes)
            probes += filter(None, [trial.run.probe])
            waiting.remove(trial)
            self._hand_in(trial, ground)
            trial.family.end(ground.is_hurried)

    def _hand_in(self, trial: Trial, ground: Ground) -> None:
        """Before its server is stopped, which takes time and logs what reads like a crash."""
        log = ground.scratch.log(scratch_name(self.number, trial.run.number), self.experiment.masker)
        ground.keep(trial.run, trial.files | {"server.log": log.encode()})


@dataclass(frozen=True)
class Captured:
    log: str
    failure: str | None


@dataclass(frozen=True)
class Profiling:
    """After a signal it returns, and its capture is not whole."""

    bench: Bench
    command: Command
    output: Path
    experiment: int = 0  # this and the next are 0 for a capture of its own, which also indexes the source
    run: int = 0

    def __call__(self, ground: Ground) -> Captured:
        def tell(stage: str, done: float) -> None:
            ground.tell(self.run, stage.lower(), done)

        name, failure = scratch_name(self.experiment, self.run), None
        options = profiling(self.bench, self.command, self.output, source_index=not self.experiment)
        folder, family = ground.scratch.open(name)
        try:
            try:
                capture_in(folder, family, options, tell, ground.signals, self.bench.plans[-1])
            except CaptureInterrupted:
                pass
            except HorusError as error:
                failure = str(error)
            return Captured(ground.scratch.log(name, self.command.masker), failure)
        finally:
            ground.scratch.remove(name)
