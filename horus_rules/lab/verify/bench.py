"""What the experiments of one pilot file share: the control, the loads, the gate's material and the GPUs."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from horus_rules.engines.serving import ENGINES, Engine, recognise
from horus_rules.engines.serving.arguments import without
from horus_rules.errors import HorusError
from horus_rules.lab import load, quality
from horus_rules.lab.capture.local import RUN_ELSEWHERE, can_run
from horus_rules.lab.statistics import planned_looks
from horus_rules.lab.verify.command import PER_START, Command
from horus_rules.lab.verify.evidence import manifest_of
from horus_rules.lab.verify.gpus import Gpu, gpus_named
from horus_rules.lab.verify.pilot import Pilot
from horus_rules.masking import Masker, secrets_in

_NAME_THE_MODEL = ("model", "model_path", "config")


class Bench:
    def __init__(self, pilot: Pilot) -> None:
        self.pilot, self.directory = pilot, pilot.file.parent.absolute()
        typed = Command.of(pilot.server.command, pilot.server.env)
        if not (engine := ENGINES.get(pilot.server.engine or "") or recognise(typed.words)):
            raise pilot.mistake(
                ("server", "command"), 'it does not say which engine it runs. Add engine = "vllm" or "sglang"'
            )
        self.engine: Engine = engine
        self.visible = pilot.server.gpus or typed.environment(os.environ).get("CUDA_VISIBLE_DEVICES")
        try:
            self.control = self.runnable(typed)
        except HorusError as error:
            raise pilot.mistake(("server", "command"), str(error)) from None
        self.inherited: Mapping[str, str] = os.environ  # by its servers
        self.plans = self.drawn(0)
        self.material = quality.prepare(self._quality())
        self.capture = manifest_of(pilot.evidence)
        # Pairs beyond the last look could decide nothing.
        self.most_pairs = max(planned_looks(pilot.budget.pairs), default=pilot.budget.pairs)

    def drawn(self, draw: int) -> list[load.Plan]:
        """The levels of load, with the pilot's own prompts or else others."""
        return [load.prepare(replace(level, draw=draw)) for level in self.pilot.workload.levels()]

    @cached_property
    def screening_plans(self) -> list[load.Plan]:
        return self.drawn(1)

    def runnable(self, command: Command) -> Command:
        program = next(iter(command.words), "")
        if Path(program).name in RUN_ELSEWHERE:
            raise HorusError(
                f"`{program}` runs the server out of our reach. Run horus-rules where the engine is."
            )
        if not can_run(program, self.directory, command.environment(os.environ)):
            raise HorusError(f"`{program}` is not a program that can be run. Check its name, and the PATH.")
        words = self.engine.arguments(command.words)
        given = command.settings(self.engine).keys()
        if (
            words is not None
            and given.isdisjoint(_NAME_THE_MODEL)
            and (not words or words[0].startswith("-"))
        ):
            raise HorusError("Name the model first, before any flag, so that no change can take it away.")
        env = {name: value for name, value in command.env.items() if name not in PER_START}
        return Command(words=tuple(without(command.words, PER_START, self.engine.aliases)), env=env)

    def _quality(self) -> quality.Quality:
        """By default the gate asks as much at once as the load does, or it would miss large batches."""
        chosen = self.pilot.quality
        busiest = max(chosen.concurrency, *(plan.concurrency or 0 for plan in self.plans))
        return (
            chosen
            if "concurrency" in chosen.model_fields_set
            else chosen.model_copy(update={"concurrency": busiest})
        )

    @property
    def masker(self) -> Masker:
        return Masker(secrets_in(self.control.words, self.control.environment(os.environ)))

    @cached_property
    def gpus(self) -> list[Gpu]:
        second = self.pilot.server.second_gpus
        return [*dict.fromkeys([*gpus_named(self.visible), *(gpus_named(second) if second else ())])]

    @cached_property
    def workload_digest(self) -> str | None:
        if not (path := self.pilot.workload.file):
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
