"""The public Python API. The command line is one caller of it.

Heavy modules are imported on use, so that a cached report does not wait for NumPy and DuckDB.
"""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, TYPE_CHECKING

from horus_rules import cache
from horus_rules.diagnose.report import Answer, Report
from horus_rules.errors import HorusError
from horus_rules.graph.window import Window
from horus_rules.ingest.inputs import Inputs, list_inputs, list_rule_files

if TYPE_CHECKING:
    from horus_rules.engines.source import SourceIndex

PathLike = str | os.PathLike[str]
Progress = Callable[[str, float], None]

_LOADING = 0.85  # of the progress; the rest is the rules


def check(
    *inputs: PathLike,
    window: str = "auto",
    rules: PathLike | Iterable[PathLike] = (),
    engine_source: PathLike | None = None,
    run: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """Diagnoses one run from its traces, logs, metrics and results.

    `inputs` are files or folders. `window` is `auto`, `all` or `START:END`. `rules` are `.horus` files or
    folders of them, run beside the built-in rules. `engine_source` is the engine's package, wheel or
    checkout. `run` chooses among a log's server starts, from 1. `progress` is called with a stage and a
    share from 0 to 1. Raises `HorusError` for input that cannot be used.
    """
    tell = progress or _ignore
    chosen, rule_files, given = Window.parse(window), _rule_files(rules), _inputs(inputs, engine_source, run)
    name = cache.key(given.key, chosen, cache.fingerprint(rule_files)) + ".report"
    if report := cache.load(name, _read_report):
        return report

    from horus_rules.diagnose.check import diagnose
    from horus_rules.diagnose.pipeline import analyse, load_program

    program = load_program(rule_files)
    with analyse(given, program, chosen, lambda stage, done: tell(stage, done * _LOADING)) as analysis:
        fresh = diagnose(analysis, lambda done: tell("Running rules", _LOADING + done * (1 - _LOADING)))
    cache.store(name, lambda file: file.write(cache.sealed(fresh.model_dump_json().encode())))
    return fresh


def query(
    *inputs: PathLike,
    expression: str,
    window: str = "auto",
    rules: PathLike | Iterable[PathLike] = (),
    engine_source: PathLike | None = None,
    run: int | None = None,
    progress: Progress | None = None,
) -> Answer:
    """Evaluates one expression of the rule language. Arguments are as for `check`; `rules` add metrics."""
    from horus_rules.diagnose.pipeline import analyse, load_program
    from horus_rules.diagnose.query import answer_query

    chosen, program = Window.parse(window), load_program(_rule_files(rules))
    value = program.check_query(expression)
    with analyse(_inputs(inputs, engine_source, run), program, chosen, progress or _ignore) as analysis:
        return answer_query(value, analysis)


def flag_values(*inputs: PathLike) -> dict[str, tuple[str | None, str | None]]:
    """Each flag's requested and effective value, on the first server that states either."""
    stated = query(*inputs, expression="[f for f in flags if coalesce(f.requested, f.effective) is not None]")
    return {flag["name"]: (flag["requested"], flag["effective"]) for flag in reversed(stated.value)}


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


def _inputs(paths: Iterable[PathLike], engine_source: PathLike | None, run: int | None) -> Inputs:
    return Inputs(list_inputs(map(Path, paths)), None if engine_source is None else Path(engine_source), run)


def _rule_files(rules: PathLike | Iterable[PathLike]) -> list[Path]:
    return list_rule_files(map(Path, [rules] if isinstance(rules, str | os.PathLike) else rules))


def _read_report(file: IO[bytes]) -> Report:
    return Report.model_validate_json(cache.unsealed(file.read()))


def _ignore(stage: str, done: float) -> None:
    pass
