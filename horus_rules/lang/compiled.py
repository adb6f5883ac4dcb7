"""Keeps the checked built-in rules as Python keeps bytecode: beside it, or failing that in the user's cache.

Reading a pickle runs code, but whoever can write this one can write the bytecode too.
"""

import os
import pickle
import sys
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path
from typing import TypeVar

from horus_rules import cache

T = TypeVar("T")

FILE = Path(cache_from_source(__file__)).with_suffix(".rules")


def load(name: str, kind: type[T]) -> T | None:
    """`name` stands for all that the rules follow from."""
    with suppress(Exception):  # each kind of damage has its own error, and all of them mean a miss
        kept_name, _, content = cache.unsealed(FILE.read_bytes()).partition(b"\n")
        if kept_name == name.encode() and isinstance(found := pickle.loads(content), kind):
            return found
    return cache.load_object(name, kind)


def store(name: str, value: object) -> None:
    if sys.dont_write_bytecode or not _written(name, value):
        cache.store_object(name, value)


def _written(name: str, value: object) -> bool:
    partial = FILE.with_suffix(f".{os.getpid()}.partial")
    try:
        # As for bytecode, a lax umask lets no one else write it.
        with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644), "wb") as file:
            file.write(cache.sealed(name.encode() + b"\n" + pickle.dumps(value)))
        partial.replace(FILE)
    except OSError:
        with suppress(OSError):
            partial.unlink()
        return False
    return True
