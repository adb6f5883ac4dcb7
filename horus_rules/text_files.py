"""Reads the files that people type, as their editors save them."""

import codecs
from pathlib import Path

from horus_rules.errors import InputError


def encoding_of(start: bytes) -> str:
    """By its byte-order mark. PowerShell redirects output as UTF-16."""
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def read_typed(path: Path) -> str:
    try:
        raw = path.read_bytes()
        text = raw.decode(encoding_of(raw))
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the path.") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(path, f"line {line} is not UTF-8 text", "Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
