"""The judge and the runner, each in processes of its own.

The judge makes inputs and compares results, and never loads a candidate. The runner holds the kernel.
All that passes between them is one file of bytes, so a runner's word is never taken for a value.
"""

import random
import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from .crew import Crew
from .records import Config, Fault, Machine, Shape, Timing, Unavailable

Layout = dict[str, Any]

_WORKER = Path(__file__).parent / "worker" / "start.py"


class Rig:
    def __init__(
        self,
        templates: Path,
        python: str = sys.executable,
        patience: float = 300,
        seed: int | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """`patience` is the seconds after which a kernel counts as hung. `environment` replaces ours."""
        self.seed = random.SystemRandom().randrange(2**31) if seed is None else seed
        self.random = random.Random(self.seed)
        self._templates, self._python, self._patience = templates, python, patience
        self._environment = environment
        self._folder = tempfile.TemporaryDirectory(prefix="horus-kernels-")
        self._crews: dict[tuple[str, int], Crew] = {}
        self._candidate: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for crew in self._crews.values():
            crew.close()
        self._folder.cleanup()

    def stand_in(self, candidate: Path | None) -> None:
        """From here on, runs this file's `launch` in place of the template's. None goes back."""
        if candidate or self._candidate:
            for (role, _), crew in self._crews.items():
                if role != "judge":
                    crew.close()
        self._candidate = candidate

    @cached_property
    def machine(self) -> Machine:
        return Machine(**self.ask_judge("machine")[0])

    def ask_judge(self, action: str, ranks: int = 1, **arguments: Any) -> list[Any]:
        try:
            return self._crew("judge", ranks).ask(action, **arguments)
        except Fault as fault:
            if fault.reason == "unsupported":
                raise
            raise Unavailable(f"the judge failed: {fault}") from None

    def ask_runner(self, action: str, template: str, shape: Shape, **arguments: Any) -> list[Any]:
        crew = self._crew("compiler", 1) if action == "compile" else self._crew("runner", _ranks(shape))
        candidate = self._candidate and str(self._candidate.absolute())
        return crew.ask(action, template=template, candidate=candidate, shape=shape, **arguments)

    def describe(self, template: str, shape: Shape) -> dict[str, Any]:
        """The `shape` with its defaults, its `cost`, and its `configs`, the default first."""
        described = dict(self.ask_judge("describe", template=template, shape=shape)[0])
        if self._candidate:
            described["configs"] = self.ask_runner("configs", template, described["shape"])[0]
        return described

    def plan(self, template: str, shape: Shape, strided: bool = False) -> Layout:
        """Where each tensor lies, which differs from one plan to the next."""
        arguments = {"template": template, "shape": shape, "strided": strided, "seed": self.new_seed()}
        return dict(self.ask_judge("plan", _ranks(shape), **arguments)[0])

    def new_seed(self) -> int:
        return self.random.randrange(2**31)

    def trial(self, layout: Layout, config: Config | None = None, seed: int | None = None) -> int:
        """Calls the kernel once and judges it. Returns how many Triton kernels it launched."""
        return int(min(self.judged("run", layout, seed, config=config)))

    def judged(self, action: str, layout: Layout, seed: int | None = None, **arguments: Any) -> list[Any]:
        template, shape = layout["template"], layout["shape"]
        self.ask_judge("deal", _ranks(shape), layout=layout, seed=self.new_seed() if seed is None else seed)
        answers = self.ask_runner(action, template, shape, layout=layout, **arguments)
        for verdict in filter(None, self.ask_judge("judge", _ranks(shape))):
            raise Fault(*verdict)
        return answers

    def time(
        self, layout: Layout, config: Config | None, baselines: Sequence[str], pairs: int, judged: bool
    ) -> Timing:
        """Against the first of `baselines` that runs. `judged` puts the timed graph before the judge."""
        arguments = {"layout": layout, "config": config, "baselines": baselines, "pairs": pairs}
        ranks = self.ask_runner("time", layout["template"], layout["shape"], **arguments)
        # A candidate could leave out the work of any one call in the graph.
        calls = range(ranks[0]["calls"]) if self._candidate else [self.new_seed()]
        for which in calls if judged else ():
            try:
                self.judged("replay", layout, which=which)
            except Fault as fault:
                raise Fault("wrong_when_timed", f"in the graph that was timed, {fault}") from None
        # A collective takes as long as its slowest rank.
        kernel, baseline = (
            [max(sample) for sample in zip(*(rank[arm] for rank in ranks), strict=True)]
            for arm in ("kernel", "baseline")
        )
        return Timing(ranks[0]["name"], kernel, baseline)

    def _crew(self, role: str, ranks: int) -> Crew:
        command = [self._python, str(_WORKER), role, str(self._templates), self._folder.name]
        return self._crews.setdefault((role, ranks), Crew(command, ranks, self._patience, self._environment))


def _ranks(shape: Shape) -> int:
    return int(shape.get("ranks", 1))
