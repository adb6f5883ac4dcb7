"""Turns what the user named into a list of files."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from horus_rules import cache
from horus_rules.errors import AbsentError, HorusError, InputError

if TYPE_CHECKING:
    from horus_rules.cluster import Cluster, Node

STANDARD_INPUT = Path("-")
NO_INPUT = "No input was given. Name a trace, or a folder of them."
_MOST_NAMED = 5


@dataclass(frozen=True)
class Remote:
    """Where on a cluster a file lies."""

    cluster: "Cluster"
    nodes: tuple["Node", ...]  # each that has it
    path: Path  # as they open it
    address: Path  # for an error: with the node, if only one has it
    size: int
    fingerprint: str


@dataclass(frozen=True)
class InputFile:
    path: Path
    folder: Path | None  # the folder that it was found in, if it was not named itself
    remote: Remote | None = None

    @property
    def size(self) -> int:
        return self.remote.size if self.remote else self.path.stat().st_size


@dataclass(frozen=True)
class Inputs:
    files: Sequence[InputFile]
    engine_source: Path | None = None
    run: int | None = None  # which of a log's server starts, from 1
    hardware: Sequence[Path] = ()  # the user's hardware files
    gpu: str | None = None  # the kind of GPU, for inputs that do not name theirs
    lost_nodes: Sequence[str] = ()  # that left the cluster, perhaps with some of the files

    @cached_property
    def key(self) -> str:
        """Names the graph that they give, in the cache."""
        source = [self.engine_source, *self.engine_source.rglob("*.py")] if self.engine_source else []
        paths = [file.path for file in self.files if not file.remote]
        paths += filter(os.path.exists, [*source, *self.hardware])
        remote = [(file.path, file.remote.fingerprint) for file in self.files if file.remote]
        choices = (self.engine_source, self.run, list(self.hardware), self.gpu, list(self.lost_nodes))
        return cache.key(cache.fingerprint(paths), remote, [file.folder for file in self.files], choices)


def common_nodes(files: Iterable[InputFile]) -> list["Node"] | None:
    """Those that have all of them. None for files that are not on a cluster."""
    homes = [file.remote.nodes for file in files if file.remote]
    return [node for node in homes[0] if all(node in nodes for nodes in homes)] if homes else None


def lost_warning(nodes: Sequence[str]) -> list[str]:
    named = ", ".join(nodes[:_MOST_NAMED]) + ", ..." * (len(nodes) > _MOST_NAMED)
    return [f"Nodes have left the cluster ({named}), so any file that only they had is missing."] * bool(
        nodes
    )


def matches(path: Path, base: Path = Path()) -> list[Path]:
    """What a pattern matches under `base`. A name that exists, or matches nothing, stands for itself."""
    found = [] if os.path.lexists(base / path) else glob.glob(str(path), root_dir=base)  # noqa: PTH207 - it may be absolute
    return sorted(map(Path, found), key=natural_order) or [path]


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
        raise HorusError(NO_INPUT)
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
        raise AbsentError(path, "no such file or folder", next_step) from None
    except OSError as error:
        unreadable = Path(error.filename or path)
        raise InputError(
            unreadable, f"cannot be read ({error.strerror})", "Check it and its permissions."
        ) from None
    if not found:
        raise AbsentError(path, "the folder is empty", "Name the folder that holds the files.")
    return found


def files_under(folder: Path) -> Iterator[Path]:
    with os.scandir(folder) as entries:
        visible = sorted((entry for entry in entries if not entry.name.startswith(".")), key=natural_order)
    for entry in visible:
        if entry.is_dir(follow_symlinks=False):
            yield from files_under(Path(entry.path))
        elif entry.is_file():
            yield Path(entry.path)


def natural_order(path: str | os.PathLike[str]) -> list[str]:
    """Puts rank 2 before rank 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", os.fspath(path))]
