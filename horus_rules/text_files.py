"""Reads the files that people type, as their editors save them."""

import codecs
from pathlib import Path

from horus_rules import limits
from horus_rules.errors import InputError
from horus_rules.units import format_bytes


def encoding_of(start: bytes) -> str:
    """By its byte-order mark. PowerShell redirects output as UTF-16."""
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def read_typed(path: Path, limit: int = limits.DOCUMENT_BYTES) -> str:
    try:
        if path.stat().st_size > limit:
            raise too_large(path, limit)
        raw = path.read_bytes()
        text = raw.decode(encoding_of(raw))
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the path.") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(path, f"line {line} is not UTF-8 text", "Save the file as UTF-8.") from None
    if "\0" in text:
        raise InputError(path, "this is not text, or is UTF-16 with no byte-order mark", "Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def too_large(path: Path, limit: int, what: str = "it") -> InputError:
    cause = f"{what} is over the limit of {format_bytes(limit)}"
    return InputError(path, cause, "Check that this is the file that you meant, and that it is not damaged.")
