"""Checks one open file, among the files that it would run with."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from horus_rules.authoring.cursor import Cursor, in_file
from horus_rules.authoring.lint import warnings_in
from horus_rules.authoring.testing import check_test
from horus_rules.errors import HorusError
from horus_rules.lang.modules import SUFFIX
from horus_rules.lang.program import Program, compile_program
from horus_rules.lang.source import Errors, Place, Problem, RuleError, Source
from horus_rules.packs import find_packs
from horus_rules.resources import RULES
from horus_rules.settings import Settings, find_settings


@dataclass(frozen=True)
class Analysis:
    source: Source
    program: Program
    packs: Mapping[str, Path]
    unsettled: list[Problem]  # why the settings could not be used

    def cursor(self, offset: int) -> Cursor:
        return in_file(self.program, self.source, offset, self.packs)

    def errors(self) -> list[Problem]:
        errors = Errors()
        errors.add(RuleError(*self.unsettled, *self.program.problems))
        for test in (each for each in self.program.tests if each.scope.source == self.source):
            with errors.caught():
                check_test(test, self.program)
        return [problem for problem in errors.problems if problem.place.source == self.source]

    def warnings(self) -> list[Problem]:
        return warnings_in(self.program, self.source)


def analyse(source: Source, unsaved: Mapping[Path, Source]) -> Analysis:
    """`unsaved` has the open files by their resolved paths, and stands in for what is on disk."""
    path, packs, unsettled = Path(source.name), dict[str, Path](), list[Problem]()
    try:
        packs = find_packs(find_settings(path.parent) if path.is_absolute() else Settings())
    except HorusError as error:
        unsettled.append(Problem(Place(source, 0, 0), str(error)))
    # This file comes first, so that a name which two files declare is the other's mistake.
    program = compile_program([source, *_neighbours(path, packs, unsaved)], packs)
    return Analysis(source, program, packs, unsettled)


def _neighbours(path: Path, packs: Mapping[str, Path], unsaved: Mapping[Path, Source]) -> Iterator[Source]:
    """A rule may name the rules, metrics and evidence of its folder and of the packs."""
    files = [file for folder in packs.values() for file in folder.rglob(f"*{SUFFIX}")]
    files += path.parent.glob(f"*{SUFFIX}") if path.is_absolute() else []
    for file in sorted({file.resolve() for file in files} - {path.resolve()}):
        if file.is_file() and not file.is_relative_to(RULES.resolve()):
            with suppress(HorusError):
                yield unsaved.get(file) or Source.read(file)
