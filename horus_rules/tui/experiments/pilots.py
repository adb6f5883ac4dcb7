"""Which pilot file goes with the run that is open."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from horus_rules.errors import HorusError
from horus_rules.lab.verify import PILOT_NAME
from horus_rules.toml_files import read_toml


@dataclass(frozen=True)
class PilotFile:
    path: Path
    notebook: Path | None = None  # None while the file has a mistake
    mistake: str = ""
    is_of_the_run: bool = False  # its `evidence` is what is open, so its findings are those on the screen


def find_pilot(given: Path | None, inputs: Sequence[Path]) -> tuple[PilotFile | None, list[Path]]:
    """The one to use, and those nearby that were passed over. One that was given is never passed over."""
    if given:
        return (_read(given, inputs) if given.exists() else None), []
    folders = dict.fromkeys(folder.resolve() for folder in (Path(), *(path.parent for path in inputs)))
    paths = [path for folder in folders for path in sorted(folder.glob("pilot*.toml"), reverse=True)]
    nearby = [_read(path, inputs) for path in paths if path.is_file()]
    own = sorted((each for each in nearby if each.is_of_the_run), key=lambda each: bool(each.mistake))
    return (own[0], []) if own else (None, [each.path for each in nearby])


def unused_name() -> Path:
    names = (Path(f"pilot-{number}.toml" if number > 1 else PILOT_NAME) for number in count(1))
    return next(name for name in names if not os.path.lexists(name))


def short(path: Path) -> str:
    """From the working folder, where it is beneath that."""
    whole, here = path.absolute(), Path.cwd()
    return str(whole.relative_to(here) if whole.is_relative_to(here) else whole)


def _read(path: Path, inputs: Sequence[Path]) -> PilotFile:
    from horus_rules.experiments import read_pilot

    path = Path(short(path))
    try:
        pilot = read_pilot(path)
    except HorusError as error:
        return PilotFile(path, mistake=str(error), is_of_the_run=_may_be_of(path, inputs))
    return PilotFile(path, pilot.notebook, is_of_the_run=_are_same(pilot.evidence, inputs))


def _may_be_of(path: Path, inputs: Sequence[Path]) -> bool:
    """Of a file with a mistake, which is not used until that is mended."""
    try:
        named = read_toml(path).get("evidence", [])
    except HorusError:
        return True
    listed = named if isinstance(named, list) else [named]
    return _are_same([path.parent / str(each) for each in listed], inputs)


def _are_same(evidence: Sequence[Path], inputs: Sequence[Path]) -> bool:
    return {each.resolve() for each in evidence} == {each.resolve() for each in inputs}
