"""Reads a file as text: plain or compressed, UTF-8 or UTF-16, with any line ending and without colours."""

import codecs
import io
import re
from collections.abc import Iterator
from pathlib import Path

from horus_rules import limits
from horus_rules.ingest.files import open_content
from horus_rules.text_files import encoding_of, too_large

HEAD = 256 * 1024
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_SURROGATES = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)


def read_text(path: Path) -> str:
    with open_content(path) as content:
        data = content.whole()
    return plain(data.decode(encoding_of(data), "replace"))


def read_head(path: Path) -> str:
    with open_content(path) as content:
        data = content.read(HEAD)
    return data.decode(encoding_of(data), "replace")


def blocks(path: Path, size: int = 1 << 22) -> Iterator[str]:
    """The text in pieces that end where a line does."""
    with open_content(path) as content:
        data = content.read(size)
        decoder = io.IncrementalNewlineDecoder(
            codecs.getincrementaldecoder(encoding_of(data))("replace"), True
        )
        rest = ""
        while data:
            whole, newline, rest = (rest + decoder.decode(data)).rpartition("\n")
            yield _clean(whole + newline)
            if len(rest) > limits.LINE_BYTES:
                raise too_large(path, limits.LINE_BYTES, "one line")
            data = content.read(size)
        yield _clean(rest + decoder.decode(b"", final=True))


def plain(head: str) -> str:
    """Without a byte-order mark, colours, no-break spaces or carriage returns."""
    return _clean(head.removeprefix("\ufeff")).replace("\r\n", "\n").replace("\r", "\n")


def _clean(text: str) -> str:
    return _COLOUR.sub("", text).replace("\xa0", " ")  # text that is copied from a web page has those


def is_json(head: str) -> bool:
    """A log can open with a bracket too, but not with a bracket and then a brace or a quote."""
    return bool(re.match(r'\ufeff?\s*(?:\{\s*["}]|\[\s*[{\["\]])', head))


def decodable(json_text: str) -> str:
    """Python's JSON lets half a surrogate pair through, which nothing can store or print."""
    return _SURROGATES.sub(lambda found: found[1] or "\ufffd", json_text)
