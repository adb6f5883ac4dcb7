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

from horus_rules.resources import GRAMMAR, PACKAGE, RULES

T = TypeVar("T")

LIMIT_BYTES = 4 * 2**30


def folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".cache") / "horus-rules"


def key(*parts: object) -> str:
    """A name for whatever follows from `parts` under this exact build of the program."""
    return hashlib.sha256(repr((_build(), parts)).encode()).hexdigest()[:32]


def fingerprint(paths: Iterable[Path]) -> list[tuple[object, ...]]:
    """Identifies files without reading them. The change time catches an edit that kept size and mtime."""
    stats = ((path, path.stat()) for path in paths)
    return [(str(path), s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in stats]


def load(name: str, read: Callable[[IO[bytes]], T]) -> T | None:
    # Each decoder has its own errors for damage, and all of them mean a miss.
    with suppress(Exception), (folder() / name).open("rb") as file:
        value = read(file)
        with suppress(OSError):
            os.utime(file.fileno())
        return value
    return None


def store(name: str, write: Callable[[IO[bytes]], object]) -> None:
    with suppress(OSError, RuntimeError):  # RuntimeError: no home folder
        folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        descriptor, partial = tempfile.mkstemp(dir=folder(), suffix=".partial")
        try:
            with os.fdopen(descriptor, "wb") as file:
                write(file)
            Path(partial).replace(folder() / name)
        finally:
            Path(partial).unlink(missing_ok=True)
        _evict_least_recent()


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


def _evict_least_recent() -> None:
    entries = [(path, path.stat()) for path in folder().iterdir()]
    total = 0
    for path, stat in sorted(entries, key=lambda entry: -entry[1].st_mtime_ns):
        total += stat.st_size
        if total > LIMIT_BYTES:
            path.unlink(missing_ok=True)


@functools.cache
def _build() -> str:
    digest = hashlib.sha256()
    for path in sorted([*PACKAGE.rglob("*.py"), *RULES.rglob("*.horus"), *RULES.rglob("*.toml"), GRAMMAR]):
        digest.update(path.read_bytes())
    return digest.hexdigest()
