"""The public Python API. The command line is one caller of it.

Heavy modules are imported on use, so that a cached report does not wait for NumPy and DuckDB.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from horus_rules.diagnose.answers import Answer, Why
from horus_rules.diagnose.report import Report
from horus_rules.errors import HorusError
from horus_rules.graph.window import Window
from horus_rules.ingest.inputs import list_inputs, list_rule_files
from horus_rules.job import Options as Options
from horus_rules.job import PathLike as PathLike
from horus_rules.job import Paths, open_job
from horus_rules.job import as_paths as as_paths
from horus_rules.lab.verify import NOTEBOOK_NAME
from horus_rules.packs import find_packs
from horus_rules.progress import Progress, untold
from horus_rules.settings import Settings

if TYPE_CHECKING:
    from horus_rules.diagnose.diff.report import Diff
    from horus_rules.diagnose.loaded import LoadedRun
    from horus_rules.diagnose.pictures import Pictures
    from horus_rules.engines.source import SourceIndex
    from horus_rules.lab.compare.report import Comparison
    from horus_rules.lang.program import Program


def check(*inputs: PathLike, **options: Unpack[Options]) -> Report:
    """Diagnoses one run from its files or folders. Raises `HorusError` for input that cannot be used."""
    with open_job(inputs, options) as job:
        return job.report()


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

    with open_job(inputs, options) as job:
        return job.report(), pictures(job.run().analysis.graph)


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
    with open_job(inputs, options) as job:
        if checking:
            checking(job.setup.program())
        yield job.run(share=1)


def rule_files(rules: Paths, settings: Settings) -> list[Path]:
    """Those of the packs, and those given."""
    return list_rule_files([*find_packs(settings).values(), *as_paths(rules)])


def nearby_notebook(inputs: Iterable[Path]) -> Path | None:
    """In the working folder, or beside an input."""
    nearby = (folder / NOTEBOOK_NAME for folder in (Path(), *(path.parent for path in inputs)))
    return next(filter(os.path.isfile, nearby), None)


def flag_values(*inputs: PathLike, **options: Unpack[Options]) -> dict[str, tuple[str | None, str | None]]:
    """Each flag's requested and effective value, on the first server that states either."""
    with open_job(inputs, options) as job:
        return job.flag_values()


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
