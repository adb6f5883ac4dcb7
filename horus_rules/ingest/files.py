"""Opens input files, plain or compressed, and tells their kind from their content."""

import codecs
import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Literal, cast

from isal import igzip, isal_zlib

from horus_rules import limits
from horus_rules.errors import CutShortError, ForeignFileError, InputError
from horus_rules.text_files import too_large
from horus_rules.units import format_bytes

Kind = Literal["nsys", "nsys-rep", "kineto"]
Advance = Callable[[float], None]  # told what share of a file has been read

COPY_AGAIN = "Copy it again from where it was made, or capture again and let the profiler finish writing."
SQLITE_MAGIC = b"SQLite format 3\0"
_TRACE_NAME = re.compile(r"\.sqlite|\.nsys-rep|(?:trace|rank|TP-).*\.json")
# `pzstd` opens its files with a frame to skip.
_PACKINGS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x50\x2a\x4d\x18": "zstd"}
_ARCHIVES = {b"PK\x03\x04": "zip", b"\xfd7zXZ": "xz", b"BZh": "bzip2"}
_BLOCK, _SIP = 4 * limits.MIB, 64


class Content:
    """A file's bytes, decompressed as they are read."""

    def __init__(self, path: Path, raw: IO[bytes], advance: Advance) -> None:
        self._path, self._raw, self._advance = path, raw, advance
        self._size = max(os.fstat(raw.fileno()).st_size, 1)
        start = raw.read(4)
        self._packing = next((name for magic, name in _PACKINGS.items() if start.startswith(magic)), None)
        self.compressed = self._packing is not None
        self.given = 0  # bytes
        self._is_cut = False
        self._stream = self._from_the_start()

    def read(self, size: int) -> bytes:
        """Gives all that a stream holds up to a cut, and only then raises `CutShortError`."""
        data = b"" if self._is_cut else self._next(size)
        if self._is_cut and not data:
            cause = f"the {self._packing} stream is cut short after {format_bytes(self.given)}"
            raise CutShortError(self._path, cause, COPY_AGAIN)
        self.given += len(data)
        taken = self._raw.tell()
        if self.given > max(limits.UNPACKED_FREELY, limits.UNPACKING_RATIO * taken):
            cause = f"it unpacks to over {limits.UNPACKING_RATIO} times its size, which no real input does"
            raise InputError(self._path, cause, "If you trust it, unpack it and give the result.")
        self._advance(taken / self._size)
        return data

    def whole(self) -> bytes:
        parts = []
        while data := self.read(_BLOCK):
            parts.append(data)
            if max(self.given, self._size) > limits.DOCUMENT_BYTES:
                raise too_large(self._path, limits.DOCUMENT_BYTES)
        return b"".join(parts)

    def _from_the_start(self) -> io.BufferedIOBase:
        self._raw.seek(0)
        if self._packing == "zstd":
            import pyarrow as pa

            return cast("io.BufferedIOBase", pa.CompressedInputStream(_Lent(self._raw), "zstd"))
        return cast("io.BufferedIOBase", igzip.open(self._raw) if self._packing else self._raw)  # type: ignore[no-untyped-call]

    def _next(self, size: int) -> bytes:
        try:
            return self._stream.read(size)
        except (EOFError, OSError, isal_zlib.error) as error:  # type: ignore[misc]
            if isinstance(error, OSError) and error.errno:
                raise
            if isinstance(error, EOFError) or "Truncated" in str(error):
                return self._up_to_the_cut(size)
            cause = f"the {self._packing} stream is damaged ({error})"
            raise InputError(self._path, cause, COPY_AGAIN) from None

    def _up_to_the_cut(self, size: int) -> bytes:
        """Both libraries drop what the failed read had unpacked, so that part is read again in sips."""
        self._stream, skipped, data = self._from_the_start(), 0, bytearray()
        self._is_cut = True
        with suppress(EOFError, OSError):
            while skipped < self.given and (block := self._stream.read1(min(self.given - skipped, _BLOCK))):
                skipped += len(block)
            while len(data) < size and (sip := self._stream.read1(min(size - len(data), _SIP))):
                data += sip
            self._is_cut = False  # it was reading ahead that failed
        return bytes(data)


class _Lent(io.RawIOBase):
    """Arrow closes the file that it is given."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return self._file.read(size)


@contextmanager
def open_content(path: Path, advance: Advance = lambda _: None) -> Iterator[Content]:
    try:
        with path.open("rb") as raw:
            yield Content(path, raw, advance)
    except OSError as error:
        next_step = "Check its permissions, and that the temporary folder (TMPDIR) has room."
        raise InputError(path, f"cannot be read ({error.strerror})", next_step) from None


def kind_of(path: Path) -> Kind | None:
    """The kind of trace that it may be; any JSON may be Kineto's."""
    with open_content(path) as content:
        head = content.read(4096)
    if head.startswith(SQLITE_MAGIC):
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
    for magic, archive in (_ARCHIVES | dict.fromkeys(_PACKINGS, "doubly compressed")).items():
        if head.startswith(magic):
            raise ForeignFileError(path, f"this is a {archive} file, which must be unpacked first")
    if head[257:262] == b"ustar":
        raise ForeignFileError(path, "this is a tar archive, which must be unpacked first")
    return None
