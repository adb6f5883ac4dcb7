"""Keeps columns within a budget of memory. The rest lie in nameless temporary files, mapped as arrays.

No other user can open such a file, and it goes with its columns or with the process, however that ends.
"""

import functools
import mmap
import os
import tempfile
import threading
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from horus_rules.errors import HorusError
from horus_rules.units import parse_bytes

BUDGET_VARIABLE, _USUAL_BUDGET = "HORUS_SPILL_ABOVE", "768MiB"  # a million kernels fit
LEAST_BYTES = 2**14  # a smaller column is not worth keeping count of
_FILE_BYTES = 2**30  # columns share files, since a process may have few open
_RELEASE_SECONDS = 0.05


def no_room(cause: str | None) -> HorusError:
    return HorusError(
        f"A run this large is kept partly in {tempfile.tempdir or 'the temporary folder'}, which cannot take "
        f"it ({cause}). Free some space, set TMPDIR to another folder, or keep more in memory with "
        f"{BUDGET_VARIABLE}=64GiB."
    )


def budget() -> int:
    return _parsed(os.environ.get(BUDGET_VARIABLE, "").strip() or _USUAL_BUDGET)


@functools.cache
def _parsed(size: str) -> int:
    try:
        return parse_bytes(size)
    except HorusError as error:
        raise HorusError(f"{BUDGET_VARIABLE}: {error}") from None


def placed(column: NDArray[Any]) -> NDArray[Any]:
    """The column itself if there is room for it, or else a copy in a file."""
    if column.nbytes < LEAST_BYTES or not _is_plain(column):
        return column
    owner = column.base if isinstance(column.base, np.ndarray) else column
    if id(owner) in _sizes:
        return column
    if not _has_room(owner.nbytes):
        return _in_file([column], column.dtype)
    _count(owner, owner.nbytes)
    return column


def joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """End to end. With no room for the whole, it is never in memory."""
    size = sum(part.nbytes for part in parts)
    if size < LEAST_BYTES or _has_room(size) or not all(map(_is_plain, parts)):
        return placed(np.concatenate(parts))
    return _in_file(parts, np.result_type(*{part.dtype for part in parts}))


class _File:
    """Sparse, so it takes only the space of the columns that are alive."""

    def __init__(self, size: int) -> None:
        self._file = tempfile.TemporaryFile(prefix="horus-rules-", buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._file.truncate(size)
        self._mapping, self.free = mmap.mmap(self._file.fileno(), size), size
        self.in_use = False
        threading.Thread(target=_keep_releasing, args=[weakref.ref(self)], daemon=True).start()

    def add(self, parts: Sequence[NDArray[Any]], dtype: np.dtype[Any], size: int) -> NDArray[Any]:
        offset = self._file.seek(len(self._mapping) - self.free)
        self.free -= size
        for part in parts:
            # Written through the mapping, a full disk would be a signal and not an error.
            left = np.ascontiguousarray(part, dtype).view(np.uint8)
            while len(left):
                left = left[self._file.write(left.data) :]
        column = np.frombuffer(self._mapping, dtype, sum(map(len, parts)), offset)
        weakref.finalize(column, self._remove, offset, size).atexit = False
        return column

    def _remove(self, offset: int, size: int) -> None:
        if self in _files:
            self.advise("MADV_REMOVE", offset, size)

    def advise(self, advice: str, *stretch: int) -> None:
        with suppress(AttributeError, OSError):  # not every system takes it
            self._mapping.madvise(getattr(mmap, advice), *stretch)


_lock = threading.RLock()  # a column may be collected while another is counted
_sizes: dict[int, int] = {}  # the memory that each column takes, by the identity of the array that owns it
_in_memory = 0
_files: weakref.WeakSet[_File] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_files.clear)  # both sides read these, so neither may add or remove


def _is_plain(column: NDArray[Any]) -> bool:
    return column.ndim == 1 and not column.dtype.hasobject


def _has_room(size: int) -> bool:
    return _in_memory + size <= budget()


def _count(owner: NDArray[Any], size: int) -> None:
    global _in_memory
    with _lock:
        if id(owner) not in _sizes:
            _sizes[id(owner)] = size
            _in_memory += size
            weakref.finalize(owner, _forget, id(owner)).atexit = False


def _forget(identity: int) -> None:
    global _in_memory
    with _lock:
        size = _sizes.pop(identity)
        _in_memory -= size


def _in_file(parts: Sequence[NDArray[Any]], dtype: np.dtype[Any]) -> NDArray[Any]:
    size = -(-sum(map(len, parts)) * dtype.itemsize // mmap.PAGESIZE) * mmap.PAGESIZE
    try:
        with _lock:
            # Threads take a file each, since the system writes to one in turn.
            idle = (each for each in _files if each.free >= size and not each.in_use)
            _files.add(file := next(idle, None) or _File(max(size, _FILE_BYTES)))
            file.in_use = True
        column = file.add(parts, dtype, size)
        file.in_use = False
    except OSError as error:
        raise no_room(error.strerror) from None
    _count(column, 0)
    return column


def _keep_releasing(alive: "weakref.ref[_File]") -> None:
    """Hands back the pages that have been read. They return, unchanged, when they are next used.

    The system would take them once it is short, but a job's scheduler counts them against it before that.
    """
    while file := alive():
        file.advise("MADV_DONTNEED")
        del file
        time.sleep(_RELEASE_SECONDS)
