"""Opens input files, plain or gzipped, and tells their kind from their content."""

import codecs
import gzip
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal, cast

from isal import igzip, isal_zlib

from horus_rules.errors import ForeignFileError, InputError

Kind = Literal["nsys", "nsys-rep", "kineto"]
Advance = Callable[[float], None]  # told what share of a file has been read

COPY_AGAIN = "Copy it again from where it was made, or capture again and let the profiler finish writing."
_TRACE_NAME = re.compile(r"\.sqlite|\.nsys-rep|(?:trace|rank|TP-).*\.json")
_GZIP = b"\x1f\x8b"
_ARCHIVES = {b"PK\x03\x04": "zip", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zXZ": "xz", b"BZh": "bzip2"}


class Content:
    """A file's bytes, decompressed as they are read."""

    def __init__(self, raw: IO[bytes], advance: Advance) -> None:
        self._raw, self._advance = raw, advance
        self._size = max(os.fstat(raw.fileno()).st_size, 1)
        self.compressed = raw.read(2) == _GZIP
        raw.seek(0)
        self._stream = cast("IO[bytes]", igzip.open(raw)) if self.compressed else raw  # type: ignore[no-untyped-call]

    def read(self, size: int = -1) -> bytes:
        data = self._stream.read(size)
        self._advance(self._raw.tell() / self._size)
        return data


@contextmanager
def open_content(path: Path, advance: Advance = lambda _: None) -> Iterator[Content]:
    try:
        with path.open("rb") as raw:
            yield Content(raw, advance)
    except EOFError:
        raise InputError(path, "the gzip stream is cut short", COPY_AGAIN) from None
    except (gzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
        raise InputError(path, f"the gzip stream is damaged ({error})", COPY_AGAIN) from None
    except OSError as error:
        next_step = "Check its permissions, and that the temporary folder (TMPDIR) has room."
        raise InputError(path, f"cannot be read ({error.strerror})", next_step) from None


def kind_of(path: Path) -> Kind | None:
    """The kind of trace that it may be; any JSON may be Kineto's."""
    with open_content(path) as content:
        head = content.read(4096)
    if head.startswith(b"SQLite format 3\0"):
        return "nsys"
    if head.startswith(b"NVIDIA Tegra Profiler Report"):
        return "nsys-rep"
    if head.removeprefix(codecs.BOM_UTF8).lstrip()[:1] in (b"{", b"["):
        return "kineto"
    if not head:
        # Beside other ranks, an empty file with a trace's name is a lost rank and not a stray.
        if _TRACE_NAME.search(path.name):
            raise InputError(path, "the file is empty", COPY_AGAIN)
        raise ForeignFileError(path, "the file is empty")
    if head.startswith(b"version https://git-lfs"):
        raise InputError(path, "this is a Git LFS pointer, not the trace", "Run `git lfs pull`.")
    for magic, archive in (*_ARCHIVES.items(), (_GZIP, "doubly gzipped")):
        if head.startswith(magic):
            raise ForeignFileError(path, f"this is a {archive} file, which must be unpacked first")
    if head[257:262] == b"ustar":
        raise ForeignFileError(path, "this is a tar archive, which must be unpacked first")
    return None
