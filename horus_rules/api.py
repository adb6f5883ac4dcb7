"""The public Python API. The command line is one caller of it."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO

from horus_rules import cache
from horus_rules.diagnose.report import Answer, Report
from horus_rules.errors import InputError
from horus_rules.graph.window import Window
from horus_rules.ingest.inputs import InputFile, list_inputs

PathLike = str | os.PathLike[str]
Progress = Callable[[str, float], None]

_LOADING = 0.85  # of the progress; the rest is the rules


def check(
    *inputs: PathLike,
    window: str = "auto",
    rules: PathLike | Iterable[PathLike] = (),
    progress: Progress | None = None,
) -> Report:
    """Diagnoses the traces of one run.

    `inputs` are files or folders. `window` is `auto`, `all` or `START:END`. `rules` are `.horus` files or
    folders of them, run beside the built-in rules. `progress` is called with a stage and a share from 0 to 1.
    Raises `HorusError` for input that cannot be used.
    """
    tell = progress or _ignore
    chosen, rule_files, files = Window.parse(window), _rule_files(rules), list_inputs(map(Path, inputs))
    graph_key = _key(files)
    name = cache.key(graph_key, chosen, cache.fingerprint(rule_files)) + ".report"
    if report := cache.load(name, _read_report):
        return report

    # Imported late, so that a cached report does not wait for NumPy and DuckDB.
    from horus_rules.diagnose.check import diagnose
    from horus_rules.diagnose.pipeline import analyse, load_program

    program = load_program(rule_files)
    with analyse(
        files, graph_key, program, chosen, lambda stage, done: tell(stage, done * _LOADING)
    ) as analysis:
        fresh = diagnose(analysis, lambda done: tell("Running rules", _LOADING + done * (1 - _LOADING)))
    cache.store(name, lambda file: file.write(cache.sealed(fresh.model_dump_json().encode())))
    return fresh


def query(
    *inputs: PathLike,
    expression: str,
    window: str = "auto",
    rules: PathLike | Iterable[PathLike] = (),
    progress: Progress | None = None,
) -> Answer:
    """Evaluates one expression of the rule language. Arguments are as for `check`; `rules` add metrics."""
    from horus_rules.diagnose.pipeline import analyse, load_program
    from horus_rules.diagnose.query import answer_query

    chosen, program = Window.parse(window), load_program(_rule_files(rules))
    value, files = program.check_query(expression), list_inputs(map(Path, inputs))
    with analyse(files, _key(files), program, chosen, progress or _ignore) as analysis:
        return answer_query(value, analysis)


def _key(files: list[InputFile]) -> str:
    return cache.key(cache.fingerprint(file.path for file in files), [file.folder for file in files])


def _read_report(file: IO[bytes]) -> Report:
    return Report.model_validate_json(cache.unsealed(file.read()))


def _rule_files(rules: PathLike | Iterable[PathLike]) -> list[Path]:
    files: dict[Path, Path] = {}
    for path in map(Path, [rules] if isinstance(rules, str | os.PathLike) else rules):
        if not os.path.exists(path):  # noqa: PTH110 (`Path.exists` raises for a name that is too long)
            raise InputError(path, "no such rule file or folder", "Check the path to the rules.")
        visible = (file for file in sorted(path.rglob("*.horus")) if not file.name.startswith("."))
        found = [file for file in visible if file.is_file()] if path.is_dir() else [path]
        if not found:
            raise InputError(
                path, "the folder holds no .horus file", "Name a rule file, or a folder of them."
            )
        files |= {file.resolve(): file for file in found}
    return list(files.values())


def _ignore(stage: str, done: float) -> None:
    pass
