"""The index as a file: gzipped JSON that begins with its format's name and version."""

import gzip
import io
import zlib
from pathlib import Path

import msgspec

from horus_rules import limits
from horus_rules.engines.source.model import FORMAT, VERSION, SourceIndex
from horus_rules.errors import InputError
from horus_rules.text_files import too_large

_MAKE_AGAIN = "Capture again, or give the engine's source with --engine-source."


class _Header(msgspec.Struct):
    format: str = ""
    version: int = 0


def write_index(index: SourceIndex, path: Path) -> None:
    try:
        path.write_bytes(gzip.compress(msgspec.json.encode(index), compresslevel=6, mtime=0))
    except OSError as error:
        next_step = "Check that its folder exists, is writable and has room."
        raise InputError(path, f"cannot be written ({error.strerror})", next_step) from None


def read_index(path: Path) -> SourceIndex:
    try:
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(limits.SOURCE_BYTES + 1)
        if len(content) > limits.SOURCE_BYTES:
            raise too_large(path, limits.SOURCE_BYTES)
        header = msgspec.json.decode(content, type=_Header)
        if header.format != FORMAT:
            raise InputError(path, "this is not a source index", _MAKE_AGAIN)
        if header.version > VERSION:
            cause = f"this source index has version {header.version}, and the newest known here is {VERSION}"
            raise InputError(path, cause, "Upgrade horus-rules.")
        return msgspec.json.decode(content, type=SourceIndex)
    except (EOFError, ValueError, RecursionError, gzip.BadGzipFile, zlib.error, msgspec.DecodeError) as error:
        raise InputError(path, f"the source index is damaged ({error})", _MAKE_AGAIN) from None
    except OSError as error:
        raise InputError(
            path, f"cannot be read ({error.strerror})", "Check its path and permissions."
        ) from None
