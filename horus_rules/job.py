"""What the API's functions share: their options, and one run's way from its files to its report.

Heavy modules are imported on use, so that a cached report does not wait for NumPy and DuckDB.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, TypeVar

from pydantic import BaseModel

from horus_rules import cache
from horus_rules.diagnose.report import Report
from horus_rules.graph.window import Window
from horus_rules.ingest.inputs import InputFile, Inputs, list_inputs, list_rule_files
from horus_rules.packs import find_packs
from horus_rules.progress import Progress, untold
from horus_rules.settings import Settings, read_settings
from horus_rules.text_files import read_typed

if TYPE_CHECKING:
    from horus_rules.cluster import Cluster
    from horus_rules.diagnose.loaded import LoadedRun
    from horus_rules.lang.program import Program

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]
Model = TypeVar("Model", bound=BaseModel)

_LOADING = 0.85  # of the progress; the rest is the rules


class Options(TypedDict, total=False):
    window: str  # `auto`, `all` or `START:END`
    rules: Paths  # `.horus` files or folders of them, run beside the built-in rules
    baseline: Paths  # the files of a second run, for `baseline(...)` in rules
    settings: PathLike | Settings | None  # none are looked for
    engine_source: PathLike | None  # the engine's package, wheel or checkout
    run: int | None  # which of a log's server starts, from 1
    gpu: str | None  # the kind of GPU, where the inputs do not say
    hardware: Paths  # files that describe more GPUs
    notebook: PathLike | None  # whose experiments turn a DRAFT into VERDICT or REFUTED; none is looked for
    ray: str | None  # the address of a Ray cluster, on whose nodes the inputs and the baseline lie
    progress: Progress | None  # called with a stage, and a share from 0 to 1


class Setup:
    """How runs are to be judged, whichever they are."""

    def __init__(self, options: Options) -> None:
        for name in options.keys() - Options.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {name!r}")
        given = options.get("settings")
        self.settings = (
            given if isinstance(given, Settings) else read_settings(Path(given)) if given else Settings()
        )
        self.window = Window.parse(options.get("window", "auto"))
        self.packs = find_packs(self.settings)
        self.rules = list_rule_files([*self.packs.values(), *as_paths(options.get("rules", ()))])
        self.hardware = self.settings.hardware_files
        self.hardware += as_paths(options.get("hardware", ()))
        self.engine_source = Path(source) if (source := options.get("engine_source")) else None
        self.notebook = Path(notebook) if (notebook := options.get("notebook")) else None
        self.run, self.gpu = options.get("run"), options.get("gpu")
        self.baseline: Inputs | None = None
        self._program: Program | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_program": None}

    @property
    def can_travel(self) -> bool:
        """Whether it names no file, so that it means the same on another machine."""
        return not (self.rules or self.hardware or self.engine_source or self.notebook or self.baseline)

    def program(self) -> "Program":
        from horus_rules.diagnose.pipeline import load_program

        self._program = self._program or load_program(self.rules, self.settings, self.packs)
        return self._program


class Job(ExitStack):
    """One run. It is loaded only if something is asked that the cache does not hold."""

    def __init__(
        self,
        setup: Setup,
        files: Sequence[InputFile],
        tell: Progress = untold,
        lost_nodes: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.setup, self._tell = setup, tell
        self._inputs = Inputs(files, setup.engine_source, setup.run, setup.hardware, setup.gpu, lost_nodes)
        self._run: LoadedRun | None = None

    def run(self, share: float = _LOADING) -> "LoadedRun":
        from horus_rules.diagnose.loaded import LoadedRun
        from horus_rules.diagnose.pipeline import analyse

        def tell(stage: str, done: float) -> None:
            self._tell(stage, done * share)

        if not self._run:
            setup = self.setup
            if setup.rules or setup.settings != Settings():
                setup.program()  # a mistake in them is reported before any trace is read
            analysing = analyse(
                self._inputs, setup.baseline, setup.program, setup.settings, setup.window, tell
            )
            self._run = LoadedRun(self.enter_context(analysing))
        return self._run

    def report(self) -> Report:
        if not (report := self.saved("report", Report)):
            report = self.run().check(
                lambda done: self._tell("Running rules", _LOADING + done * (1 - _LOADING))
            )
            if not report.failed:  # a limit may not be passed next time
                self.save("report", report)
        return self._with_verdicts(report, self.setup.notebook) if self.setup.notebook else report

    def flag_values(self) -> dict[str, tuple[str | None, str | None]]:
        """Each flag's requested and effective value, on the first server that states either."""
        expression = "[f for f in flags if coalesce(f.requested, f.effective) is not None]"
        stated = self.run().query(expression).answer().value or []
        return {flag["name"]: (flag["requested"], flag["effective"]) for flag in reversed(stated)}

    def saved(self, suffix: str, kind: type[Model]) -> Model | None:
        return cache.load(
            f"{self._key}.{suffix}", lambda file: kind.model_validate_json(cache.unsealed(file.read()))
        )

    def save(self, suffix: str, result: BaseModel) -> None:
        content = cache.sealed(result.model_dump_json().encode())
        cache.store(f"{self._key}.{suffix}", lambda file: file.write(content))

    @cached_property
    def _key(self) -> str:
        setup, rules = self.setup, self.setup.rules
        if any(re.search(r"\bimport\b", read_typed(path)) for path in rules):
            rules = [Path(module.scope.source.name) for module in setup.program().modules]
        choices = (setup.window, setup.settings.model_dump(), setup.settings.file, setup.packs)
        runs = (self._inputs.key, setup.baseline and setup.baseline.key)
        return cache.key(runs, cache.fingerprint(rules), choices)

    def _with_verdicts(self, report: Report, notebook: Path) -> Report:
        from horus_rules.ingest.in_place import read_one
        from horus_rules.lab.verify.standing import read_flags, with_verdicts

        files = {file.path: file for file in self._inputs.files}
        return with_verdicts(
            report, notebook, self.flag_values, lambda path: read_one(files[path], read_flags)
        )


@contextmanager
def setting_up(options: Options) -> Iterator[tuple[Setup, "Cluster | None"]]:
    with ExitStack() as stack:
        setup, cluster = Setup(options), None
        if (address := options.get("ray")) is not None:
            from horus_rules.cluster import connect

            cluster = stack.enter_context(connect(address))
        if other := as_paths(options.get("baseline", ())):
            files, lost_nodes = _locate(other, cluster)
            setup.baseline = Inputs(files, hardware=setup.hardware, gpu=setup.gpu, lost_nodes=lost_nodes)
        yield setup, cluster


@contextmanager
def open_job(inputs: Iterable[PathLike], options: Options) -> Iterator[Job]:
    with setting_up(options) as (setup, cluster):
        files, lost_nodes = _locate(as_paths(inputs), cluster)
        with Job(setup, files, options.get("progress") or untold, lost_nodes) as job:
            yield job


def as_paths(given: Paths) -> list[Path]:
    return [*map(Path, [given] if isinstance(given, str | os.PathLike) else given)]


def _locate(paths: list[Path], cluster: "Cluster | None") -> tuple[list[InputFile], list[str]]:
    """The files, and the nodes that may have left with more."""
    if not cluster:
        return list_inputs(paths), []
    from horus_rules.ingest.cluster_inputs import files_of, find, lost_with

    found = find(cluster, paths)
    return files_of(cluster, found), lost_with(cluster, found)
