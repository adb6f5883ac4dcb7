"""What the experiments of one pilot file share: the control, the loads and the gate's material."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from horus_rules.engines.serving import ENGINES, Engine, recognise
from horus_rules.errors import HorusError
from horus_rules.lab import load, quality
from horus_rules.lab.capture.local import RUN_ELSEWHERE, can_run
from horus_rules.lab.statistics import planned_looks
from horus_rules.lab.verify.command import Command
from horus_rules.lab.verify.evidence import manifest_of
from horus_rules.lab.verify.pilot import Pilot
from horus_rules.lab.verify.records import Start
from horus_rules.masking import Masker, without_secrets

_NAME_THE_MODEL = ("model", "model_path", "config")


class Bench:
    def __init__(self, pilot: Pilot, on_nodes: bool = False) -> None:
        """`on_nodes` says that its servers run elsewhere, in the folder and environment that they find."""
        self.pilot, self.on_nodes = pilot, on_nodes
        self.directory = Path() if on_nodes else pilot.file.parent.absolute()
        self.typed = typed = Command.of(pilot.server.command, pilot.server.env)
        if not (engine := ENGINES.get(pilot.server.engine or "") or recognise(typed.words)):
            raise pilot.mistake(
                ("server", "command"), 'it does not say which engine it runs. Add engine = "vllm" or "sglang"'
            )
        self.engine: Engine = engine
        shell = {} if on_nodes else os.environ
        self.visible = pilot.server.gpus or typed.environment(shell).get("CUDA_VISIBLE_DEVICES")
        self.control = typed.unplaced(engine)
        try:
            self.require_runnable(self.control)
        except HorusError as error:
            raise pilot.mistake(("server", "command"), str(error)) from None
        self.hides_secrets = False  # from its servers
        self.plans = self.drawn(0)
        self.material = quality.prepare(self._quality())
        self.capture = manifest_of(pilot.evidence)
        # Pairs beyond the last look could decide nothing.
        self.most_pairs = max(planned_looks(pilot.budget.pairs), default=pilot.budget.pairs)

    def drawn(self, draw: int) -> list[load.Plan]:
        """The levels of load, with the pilot's own prompts or else others."""
        return [load.prepare(replace(level, draw=draw)) for level in self.pilot.workload.levels()]

    def plans_for(self, start: Start) -> list[load.Plan]:
        return self._screening_plans if start.screens else self.plans if start.kind == "timed" else []

    @cached_property
    def _screening_plans(self) -> list[load.Plan]:
        return self.drawn(1)

    @property
    def inherited(self) -> Mapping[str, str]:
        """By a server that is started from this process."""
        return without_secrets(os.environ) if self.hides_secrets else os.environ

    def require_runnable(self, command: Command) -> None:
        program = next(iter(command.words), "")
        if Path(program).name in RUN_ELSEWHERE:
            raise HorusError(
                f"`{program}` runs the server out of our reach. Run horus-rules where the engine is."
            )
        if not self.on_nodes:
            self.require_program(command)
        words = self.engine.arguments(command.words)
        given = command.settings(self.engine).keys()
        if (
            words is not None
            and given.isdisjoint(_NAME_THE_MODEL)
            and (not words or words[0].startswith("-"))
        ):
            raise HorusError("Name the model first, before any flag, so that no change can take it away.")

    def require_program(self, command: Command) -> None:
        """On the machine on which this is called."""
        if not can_run(
            program := next(iter(command.words), ""), self.directory, command.environment(os.environ)
        ):
            raise HorusError(f"`{program}` is not a program that can be run. Check its name, and the PATH.")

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
        return self.control.masker

    @cached_property
    def workload_digest(self) -> str | None:
        if not (path := self.pilot.workload.file):
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
