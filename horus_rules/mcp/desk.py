"""What the tools work with: the server's options, and the runs that are loaded."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from horus_rules import api, cache
from horus_rules.ingest.inputs import Inputs, list_inputs
from horus_rules.lab.verify import PILOT_NAME
from horus_rules.mcp.arguments import path_of, rule_path
from horus_rules.progress import Progress
from horus_rules.settings import Settings

if TYPE_CHECKING:
    from horus_rules.diagnose.loaded import LoadedRun
    from horus_rules.lang.program import Program
    from horus_rules.mcp.permit import Permit

_RUNS_KEPT = 2  # one before a change, and one after


class Shelf:
    """A run is off it while in use, so a call that was cancelled and still works shares it with no other."""

    def __init__(self) -> None:
        self._runs: dict[str, tuple[LoadedRun, ExitStack]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def borrowed(self, key: str, inputs: Sequence[Path], options: api.Options) -> Iterator["LoadedRun"]:
        with self._lock:
            kept = self._runs.pop(key, None)
        if not kept:
            stack = ExitStack()
            kept = stack.enter_context(api.open_run(*inputs, **options)), stack
        try:
            yield kept[0]
        finally:
            with self._lock:
                dropped = [self._runs.pop(key)] if key in self._runs else []  # another call loaded it too
                self._runs[key] = kept
                dropped += [self._runs.pop(oldest) for oldest in [*self._runs][:-_RUNS_KEPT]]
            for _, stack in dropped:
                stack.close()


@dataclass(frozen=True)
class Desk:
    settings: Settings = field(default_factory=Settings)
    rules: tuple[Path, ...] = ()
    engine_source: Path | None = None
    permit: "Permit | None" = None  # to start experiments
    shelf: Shelf = field(default_factory=Shelf)
    progress: Progress | None = None  # of one call; raises once that is cancelled

    @property
    def pilot(self) -> Path:
        """The one that is meant where a call names none."""
        return self.permit.pilot if self.permit else Path(PILOT_NAME)

    def rule_paths(self, given: Sequence[str]) -> list[Path]:
        return [*self.rules, *map(rule_path, given)]

    def program(self, rules: Sequence[str] = ()) -> "Program":
        from horus_rules.diagnose.pipeline import load_program

        return load_program(api.rule_files(self.rule_paths(rules), self.settings), self.settings)

    def source(self, given: str | None) -> Path | None:
        return self.engine_source if given is None else path_of(given)

    def options(
        self,
        window: str,
        rules: Sequence[str],
        baseline: Sequence[str],
        gpu: str | None,
        engine_source: str | None,
        run: int | None,
    ) -> api.Options:
        return api.Options(
            window=window,
            rules=self.rule_paths(rules),
            baseline=[*map(path_of, baseline)],
            settings=self.settings,
            engine_source=self.source(engine_source),
            run=run,
            gpu=gpu,
        )

    def loaded(
        self, inputs: Sequence[Path], options: api.Options, program: "Program"
    ) -> AbstractContextManager["LoadedRun"]:
        """From the shelf, unless a file or a rule has changed since."""
        source, baseline = options.get("engine_source"), options.get("baseline")
        hardware = self.settings.hardware_files
        files = Inputs(list_inputs(inputs), Path(source) if source else None, hardware=hardware)
        other = Inputs(list_inputs(baseline)).key if isinstance(baseline, list) and baseline else None
        key = cache.key(files.key, other, options, [module.scope.source for module in program.modules])
        return self.shelf.borrowed(key, inputs, options | {"progress": self.progress})
