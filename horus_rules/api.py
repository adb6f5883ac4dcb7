"""The public Python API. The command line is one caller of it.

Heavy modules are imported on use, so that a cached report does not wait for NumPy and DuckDB.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypedDict, Unpack

from horus_rules import cache
from horus_rules.diagnose.answers import Answer, Why
from horus_rules.diagnose.report import Report
from horus_rules.errors import HorusError
from horus_rules.graph.window import Window
from horus_rules.ingest.inputs import Inputs, list_inputs, list_rule_files
from horus_rules.lab.verify import NOTEBOOK_NAME
from horus_rules.packs import find_packs
from horus_rules.progress import Progress, untold
from horus_rules.settings import Settings, read_settings
from horus_rules.text_files import read_typed

if TYPE_CHECKING:
    from horus_rules.diagnose.diff.report import Diff
    from horus_rules.diagnose.loaded import LoadedRun
    from horus_rules.diagnose.pictures import Pictures
    from horus_rules.engines.source import SourceIndex
    from horus_rules.lab.compare.report import Comparison
    from horus_rules.lang.program import Program

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]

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
    progress: Progress | None  # called with a stage, and a share from 0 to 1


def check(*inputs: PathLike, **options: Unpack[Options]) -> Report:
    """Diagnoses one run from its files or folders. Raises `HorusError` for input that cannot be used."""
    job = _Job(inputs, options)
    if not (report := job.saved_report()):
        with job.loaded(_LOADING) as run:
            report = job.fresh_report(run)
    return _with_verdicts(report, inputs, options)


def query(*inputs: PathLike, expression: str, **options: Unpack[Options]) -> Answer:
    """Evaluates one expression of the rule language."""
    with open_run(*inputs, checking=lambda program: program.check_query(expression), **options) as run:
        return run.query(expression).answer()


def why(*inputs: PathLike, rule: str, **options: Unpack[Options]) -> Why:
    """One rule's answer, with each value in it and the conditions that held or failed."""
    with open_run(*inputs, checking=lambda program: program.rule(rule), **options) as run:
        return run.why(rule)


def check_with_pictures(*inputs: PathLike, **options: Unpack[Options]) -> tuple[Report, "Pictures"]:
    """The report, and the data of the HTML report's timeline and roofline."""
    from horus_rules.diagnose.pictures import pictures

    job = _Job(inputs, options)
    report = job.saved_report()
    with job.loaded(_LOADING) as run:
        report, drawn = report or job.fresh_report(run), pictures(run.analysis.graph)
    return _with_verdicts(report, inputs, options), drawn


def diff(a: PathLike, b: PathLike, window: str = "auto", progress: Progress | None = None) -> "Diff":
    """What moved from one run to another, each a file or a folder."""
    from horus_rules.diagnose.diff import diff_paths

    return diff_paths(Path(a), Path(b), Window.parse(window), progress or untold)


def compare(
    control: PathLike,
    candidate: PathLike,
    control_gpus: int | None = None,
    candidate_gpus: int | None = None,
    margin: float = 0.02,
) -> "Comparison":
    """Whether benchmark results show a candidate to be faster. Each side is a file, a folder or a pattern."""
    from horus_rules.lab.compare import compare_results

    return compare_results(os.fspath(control), os.fspath(candidate), (control_gpus, candidate_gpus), margin)


@contextmanager
def open_run(
    *inputs: PathLike, checking: Callable[["Program"], object] | None = None, **options: Unpack[Options]
) -> Iterator["LoadedRun"]:
    """Loads a run once, for many questions. `checking` can refuse before any trace is read."""
    job = _Job(inputs, options)
    if checking:
        checking(job.program())
    with job.loaded() as run:
        yield run


def rule_files(rules: Paths, settings: Settings) -> list[Path]:
    """Those of the packs, and those given."""
    return list_rule_files([*find_packs(settings).values(), *as_paths(rules)])


def nearby_notebook(inputs: Iterable[Path]) -> Path | None:
    """In the working folder, or beside an input."""
    nearby = (folder / NOTEBOOK_NAME for folder in (Path(), *(path.parent for path in inputs)))
    return next(filter(os.path.isfile, nearby), None)


def flag_values(*inputs: PathLike, **options: Unpack[Options]) -> dict[str, tuple[str | None, str | None]]:
    """Each flag's requested and effective value, on the first server that states either."""
    expression = "[f for f in flags if coalesce(f.requested, f.effective) is not None]"
    stated = query(*inputs, expression=expression, **options).value or []
    return {flag["name"]: (flag["requested"], flag["effective"]) for flag in reversed(stated)}


def source_index(*inputs: PathLike, engine_source: PathLike | None = None) -> "SourceIndex":
    """The index of `engine_source`, else the one that a capture among the inputs holds."""
    from horus_rules.engines.source import build_index
    from horus_rules.ingest.survey import stored_index

    if engine_source is not None:
        return build_index(Path(engine_source))
    if inputs and (index := stored_index(list_inputs(map(Path, inputs)))):
        return index
    raise HorusError(
        "No engine source was given. Add --engine-source PATH, or name a capture that holds its index."
    )


class _Job:
    def __init__(self, inputs: Iterable[PathLike], options: Options) -> None:
        for name in options.keys() - Options.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {name!r}")
        given, source, gpu = options.get("settings"), options.get("engine_source"), options.get("gpu")
        self.settings = (
            given if isinstance(given, Settings) else read_settings(Path(given)) if given else Settings()
        )
        self.tell: Progress = options.get("progress") or untold
        self._window = Window.parse(options.get("window", "auto"))
        self._packs = find_packs(self.settings)
        self._rules = list_rule_files([*self._packs.values(), *as_paths(options.get("rules", ()))])
        self._program: Program | None = None
        hardware = [
            *map(self.settings.located, self.settings.hardware),
            *as_paths(options.get("hardware", ())),
        ]
        files = list_inputs(as_paths(inputs))
        self._inputs = Inputs(files, Path(source) if source else None, options.get("run"), hardware, gpu)
        other = as_paths(options.get("baseline", ()))
        self._baseline = Inputs(list_inputs(other), hardware=hardware, gpu=gpu) if other else None

    def saved_report(self) -> Report | None:
        return cache.load(self._report_name, _read_report)

    def fresh_report(self, run: "LoadedRun") -> Report:
        report = run.check(lambda done: self.tell("Running rules", _LOADING + done * (1 - _LOADING)))
        if not report.failed:  # a limit may not be passed next time
            content = cache.sealed(report.model_dump_json().encode())
            cache.store(self._report_name, lambda file: file.write(content))
        return report

    @cached_property
    def _report_name(self) -> str:
        rules = self._rules
        if any(re.search(r"\bimport\b", read_typed(path)) for path in rules):
            rules = [Path(module.scope.source.name) for module in self.program().modules]
        choices = (self._window, self.settings.model_dump(), self.settings.file, self._packs)
        runs = (self._inputs.key, self._baseline and self._baseline.key)
        return cache.key(runs, cache.fingerprint(rules), choices) + ".report"

    def program(self) -> "Program":
        from horus_rules.diagnose.pipeline import load_program

        self._program = self._program or load_program(self._rules, self.settings, self._packs)
        return self._program

    @contextmanager
    def loaded(self, share: float = 1) -> Iterator["LoadedRun"]:
        from horus_rules.diagnose.loaded import LoadedRun
        from horus_rules.diagnose.pipeline import analyse

        def tell(stage: str, done: float) -> None:
            self.tell(stage, done * share)

        if self._rules or self.settings != Settings():
            self.program()  # a mistake in them is reported before any trace is read
        with analyse(self._inputs, self._baseline, self.program, self.settings, self._window, tell) as found:
            yield LoadedRun(found)


def _with_verdicts(report: Report, inputs: Iterable[PathLike], options: Options) -> Report:
    if not (notebook := options.get("notebook")):
        return report
    from horus_rules.lab.verify.standing import with_verdicts

    return with_verdicts(report, Path(notebook), lambda: flag_values(*inputs, **options))


def as_paths(given: Paths) -> list[Path]:
    return [*map(Path, [given] if isinstance(given, str | os.PathLike) else given)]


def _read_report(file: IO[bytes]) -> Report:
    return Report.model_validate_json(cache.unsealed(file.read()))
