"""Turns what the user named into a list of files."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from horus_rules.errors import HorusError, InputError


@dataclass(frozen=True)
class InputFile:
    path: Path
    folder: Path | None  # the folder that it was found in, if it was not named itself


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
            raise InputError(path, "this is not a regular file", "Save the trace to a file, and name that.")
        found = [InputFile(file, path) for file in _walk(path)]
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(path, "no such file or folder", "Check the path.") from None
    except OSError as error:
        unreadable = Path(error.filename or path)
        raise InputError(
            unreadable, f"cannot be read ({error.strerror})", "Check it and its permissions."
        ) from None
    if not found:
        raise InputError(path, "the folder is empty", "Name the folder that the profiler wrote to.")
    return found


def _walk(folder: Path) -> Iterator[Path]:
    with os.scandir(folder) as entries:
        visible = sorted((entry for entry in entries if not entry.name.startswith(".")), key=_natural_order)
    for entry in visible:
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(Path(entry.path))
        elif entry.is_file():
            yield Path(entry.path)


def _natural_order(entry: os.DirEntry[str]) -> list[str]:
    """Puts rank 2 before rank 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", entry.name)]
