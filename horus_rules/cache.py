"""The user's cache folder. Any entry may be missing, damaged or unwritable without changing an answer."""

import functools
import hashlib
import os
import pickle
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, TypeVar

from horus_rules.errors import HorusError, InputError
from horus_rules.resources import GRAMMAR, PACKAGE, RULES
from horus_rules.units import parse_bytes

T = TypeVar("T")

LIMIT_VARIABLE, _USUAL_LIMIT = "HORUS_CACHE_LIMIT", "4GiB"


def folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".cache") / "horus-rules"


def limit() -> int:
    """In bytes. At zero, nothing is kept or read."""
    text = os.environ.get(LIMIT_VARIABLE, "").strip() or _USUAL_LIMIT
    try:
        return 0 if text == "0" else parse_bytes(text)
    except HorusError as error:
        raise HorusError(f"{LIMIT_VARIABLE}: {error}") from None


def key(*parts: object) -> str:
    """A name for whatever follows from `parts` under this exact build of the program."""
    return hashlib.sha256(repr((_build(), parts)).encode()).hexdigest()[:32]


def fingerprint(paths: Iterable[Path]) -> list[tuple[object, ...]]:
    """Identifies files without reading them. The change time catches an edit that kept size and mtime."""
    stats = ((path, path.stat()) for path in paths)
    return [(str(path), s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in stats]


def load(name: str, read: Callable[[IO[bytes]], T]) -> T | None:
    if not limit():
        return None
    # Each decoder has its own errors for damage, and all of them mean a miss.
    with suppress(Exception), (folder() / name).open("rb") as file:
        value = read(file)
        with suppress(OSError):
            os.utime(file.fileno())
        return value
    return None


def store(name: str, write: Callable[[IO[bytes]], object]) -> None:
    if not (room := limit()):
        return
    with suppress(OSError, RuntimeError):  # RuntimeError: no home folder
        folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        descriptor, partial = tempfile.mkstemp(dir=folder(), suffix=".partial")
        try:
            with os.fdopen(descriptor, "wb") as file:
                write(file)
            if Path(partial).stat().st_size <= room:
                Path(partial).replace(folder() / name)
        finally:
            Path(partial).unlink(missing_ok=True)
        _evict_least_recent(room)


def entries() -> list[tuple[Path, os.stat_result]]:
    """The most recently used first. What the user typed at a prompt is kept here too, and is no entry."""
    found = []
    with suppress(OSError, RuntimeError):
        for path in folder().iterdir():
            with suppress(OSError):  # another process has just removed it
                if path.suffix != ".history" and path.is_file():
                    found.append((path, path.stat()))
    return sorted(found, key=lambda entry: -entry[1].st_mtime_ns)


def clear() -> int:
    """Returns the bytes freed."""
    try:
        return _evict_least_recent(-1)
    except OSError as error:
        raise InputError(
            folder(), f"cannot be cleared ({error.strerror})", "Check its permissions."
        ) from None


def load_object(name: str, kind: type[T]) -> T | None:
    found = load(name, lambda file: pickle.loads(unsealed(file.read()))) if _is_private() else None
    return found if isinstance(found, kind) else None


def store_object(name: str, value: object) -> None:
    store(name, lambda file: file.write(sealed(pickle.dumps(value))))


def _is_private() -> bool:
    """Reading a pickle runs code, so none is taken from a folder that another user could write to."""
    with suppress(OSError, RuntimeError):
        stat = folder().stat()
        return os.name != "posix" or (stat.st_uid == os.getuid() and not stat.st_mode & 0o022)
    return False


def sealed(content: bytes) -> bytes:
    """Adds a checksum, for a format that has none of its own."""
    return hashlib.sha256(content).digest() + content


def unsealed(entry: bytes) -> bytes:
    if sealed(entry[32:]) != entry:
        raise ValueError("damaged cache entry")
    return entry[32:]


def _evict_least_recent(room: int) -> int:
    total = freed = 0
    for path, stat in entries():
        total += stat.st_size
        if total > room:
            path.unlink(missing_ok=True)
            freed += stat.st_size
    return freed


@functools.cache
def _build() -> str:
    digest = hashlib.sha256()
    for path in sorted([*PACKAGE.rglob("*.py"), *RULES.rglob("*.horus"), *RULES.rglob("*.toml"), GRAMMAR]):
        digest.update(path.read_bytes())
    return digest.hexdigest()
