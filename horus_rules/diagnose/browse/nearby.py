"""What a folder holds that could be checked, known by content as the inputs are."""

import os
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from horus_rules.errors import HorusError, InputError
from horus_rules.ingest.files import kind_of
from horus_rules.ingest.records.formats import format_of
from horus_rules.ingest.records.text import read_head

_MOST_ENTRIES = 2000
_TRACES = {"nsys": "Nsight trace", "nsys-rep": "Nsight report", "kineto": "PyTorch trace"}


@dataclass(frozen=True)
class Nearby:
    path: Path
    kind: str  # `capture`, `folder`, or a kind of file
    size: int | None


def nearby(folder: Path) -> list[Nearby]:
    """Captures, then files, then other folders; the newest of each first."""
    try:
        with os.scandir(folder) as entries:
            paths = [Path(each.path) for each in islice(entries, _MOST_ENTRIES) if each.name[0] != "."]
    except OSError as error:
        raise InputError(folder, f"cannot be read ({error.strerror})", "Check its permissions.") from None
    found = []
    for path in paths:
        with suppress(HorusError, OSError):
            if kind := _kind(path):
                stat = path.stat()
                order = (kind != "capture", kind == "folder", -stat.st_mtime, path.name)
                found.append((order, Nearby(path, kind, None if path.is_dir() else stat.st_size)))
    return [each for _, each in sorted(found, key=lambda pair: pair[0])]


def _kind(path: Path) -> str | None:
    if path.is_dir():
        return "capture" if (path / "capture.json").is_file() else "folder"
    if not path.is_file():
        return None
    trace = kind_of(path)
    head = read_head(path) if trace in ("kineto", None) else ""
    if trace and (
        trace != "kineto" or '"traceEvents"' in head or '"deviceProperties"' in head or '"ph"' in head
    ):
        return _TRACES[trace]
    return form.kind.replace("_", " ") if (form := format_of(head)) else None
