"""Turns what the user named into a list of files."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from horus_rules import cache
from horus_rules.errors import HorusError, InputError

STANDARD_INPUT = Path("-")


@dataclass(frozen=True)
class InputFile:
    path: Path
    folder: Path | None  # the folder that it was found in, if it was not named itself


@dataclass(frozen=True)
class Inputs:
    files: Sequence[InputFile]
    engine_source: Path | None = None
    run: int | None = None  # which of a log's server starts, from 1
    hardware: Sequence[Path] = ()  # the user's hardware files
    gpu: str | None = None  # the kind of GPU, for inputs that do not name theirs

    @cached_property
    def key(self) -> str:
        """Names the graph that they give, in the cache."""
        source = [self.engine_source, *self.engine_source.rglob("*.py")] if self.engine_source else []
        paths = [*(file.path for file in self.files), *filter(os.path.exists, [*source, *self.hardware])]
        choices = (self.engine_source, self.run, list(self.hardware), self.gpu)
        return cache.key(cache.fingerprint(paths), [file.folder for file in self.files], choices)


def list_rule_files(paths: Iterable[Path]) -> list[Path]:
    files: dict[Path, Path] = {}
    for path in paths:
        found = [file.path for file in _expand(path) if not file.folder or file.path.suffix == ".horus"]
        if not found:
            raise InputError(
                path, "the folder holds no .horus file", "Name a rule file, or a folder of them."
            )
        files |= {file.resolve(): file for file in found}
    return list(files.values())


def list_inputs(paths: Iterable[Path]) -> list[InputFile]:
    files: dict[Path, InputFile] = {}
    for path in paths:
        for file in _expand(path):
            files.setdefault(file.path.resolve(), file)
    if not files:
        raise HorusError("No input was given. Name a trace, or a folder of them.")
    return list(files.values())


def _expand(path: Path) -> list[InputFile]:
    try:
        path.stat()
        if path.is_file():
            return [InputFile(path, None)]
        if not path.is_dir():
            raise InputError(path, "this is not a regular file", "Save it to a file, and name that.")
        found = [InputFile(file, path) for file in files_under(path)]
    except (FileNotFoundError, NotADirectoryError):
        next_step = "Only `check` reads standard input." if path == STANDARD_INPUT else "Check the path."
        raise InputError(path, "no such file or folder", next_step) from None
    except OSError as error:
        unreadable = Path(error.filename or path)
        raise InputError(
            unreadable, f"cannot be read ({error.strerror})", "Check it and its permissions."
        ) from None
    if not found:
        raise InputError(path, "the folder is empty", "Name the folder that holds the files.")
    return found


def files_under(folder: Path) -> Iterator[Path]:
    with os.scandir(folder) as entries:
        visible = sorted((entry for entry in entries if not entry.name.startswith(".")), key=_natural_order)
    for entry in visible:
        if entry.is_dir(follow_symlinks=False):
            yield from files_under(Path(entry.path))
        elif entry.is_file():
            yield Path(entry.path)


def _natural_order(entry: os.DirEntry[str]) -> list[str]:
    """Puts rank 2 before rank 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", entry.name)]
