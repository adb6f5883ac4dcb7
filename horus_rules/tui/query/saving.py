"""Writes a query to a new rule file."""

from pathlib import Path

from horus_rules import api
from horus_rules.authoring.from_query import rule_from_query
from horus_rules.authoring.new import write_rule
from horus_rules.errors import HorusError, InputError
from horus_rules.lang.modules import SUFFIX
from horus_rules.lang.program import Program, compile_program
from horus_rules.lang.source import Source


def suggested_file(options: api.Options) -> str:
    folder = next((path for path in api.as_paths(options.get("rules", ())) if path.is_dir()), Path())
    return str(folder / f"my_rule{SUFFIX}")


def file_named(line: str) -> Path:
    typed = line.strip()
    try:
        return Path(typed if typed.endswith(SUFFIX) else typed + SUFFIX).expanduser()
    except RuntimeError:
        raise HorusError(f"There is no home folder for `{typed}`. Write the path out.") from None


def save_rule(path: Path, query: str, program: Program) -> None:
    text = rule_from_query(path.stem, query, program)
    if problems := compile_program([Source(str(path), text)]).problems:
        raise HorusError(f"This query cannot stand as a rule by itself: {problems[0].message}")
    try:
        write_rule(path.stem, text, path)
    except InputError as error:
        raise InputError(error.path, error.cause, "Choose another name or folder.") from None
