"""A folder's checksums, in the form that `sha256sum -c` reads."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from horus_rules.errors import InputError

SUMS = "SHA256SUMS"
_LINE = re.compile(r"([0-9a-fA-F]{64}) [ *](?:\./)?(.+)")


def sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check its permissions.") from None


def files_in(folder: Path) -> list[str]:
    """All but the sums. A link counts as a file, and is never followed."""
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted({path.relative_to(folder).as_posix() for path in paths} - {SUMS})


def write_sums(folder: Path) -> None:
    lines = (f"{sha256(folder / name)}  {name}\n" for name in files_in(folder))
    (folder / SUMS).write_text("".join(lines), encoding="utf-8")


def wrong_sums(folder: Path, may_be_extra: re.Pattern[str] | None = None) -> Iterator[str]:
    if not (folder / SUMS).is_file():
        yield f"{SUMS} is missing."
        return
    listed: dict[str, str] = {}
    for number, line in enumerate((folder / SUMS).read_text("utf-8", "replace").splitlines(), start=1):
        if (found := _LINE.fullmatch(line)) and found[2] not in listed:
            listed[found[2]] = found[1].lower()
        elif line.strip():
            yield f"Line {number} of {SUMS} is damaged."
    present = set(files_in(folder))
    for name in sorted(present | listed.keys()):
        if name not in present:
            yield f"{name} is missing."
        elif name not in listed:
            if not (may_be_extra and may_be_extra.fullmatch(name)):
                yield f"{name} is extra: {SUMS} does not list it."
        elif (path := folder / name).is_symlink() or not path.is_file() or sha256(path) != listed[name]:
            yield f"{name} has changed."
