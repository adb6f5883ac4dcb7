"""Streams a Chrome-format JSON trace in chunks cut between events, so that memory stays flat."""

import codecs
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec

from horus_rules.errors import ForeignFileError, InputError
from horus_rules.ingest.files import COPY_AGAIN, Content
from horus_rules.ingest.trace import Trace

T = TypeVar("T")

CHUNK_BYTES = 2**20  # small enough for a chunk's objects to stay in the processor's cache
_HEADER_LIMIT = 64 * 2**20
_EVENTS_KEY = re.compile(rb'"traceEvents"\s*:\s*\[')
_BETWEEN_OBJECTS = re.compile(rb"\}\s*,\s*(?=\{)")
_ERROR_OFFSET = re.compile(r"\(byte (\d+)\)")

# Kineto writes names without escaping them, and an infinite bandwidth for a copy of no length.
_NAME = re.compile(rb'("name": ")(.*?)("\s*(?:,\s*"\w+"\s*:|\}))')
_UNESCAPED = re.compile(rb'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|["\\\x00-\x1f]')
_NOT_A_NUMBER = re.compile(rb'(?<=":)\s*-?(?:inf(?:inity)?|nan)(?=\s*[,}])', re.IGNORECASE)


class EventStream:
    def __init__(self, content: Content, trace: Trace) -> None:
        self._content, self._trace = content, trace
        self._offset = 0
        self._repairs = 0
        self.header: dict[str, Any] = {}  # every other top-level key; whole once the events have been read

    def chunks(self, decode: Callable[[bytes], T]) -> Iterator[T]:
        """Gives `decode` each run of whole events as a JSON array, and yields what it returns."""
        head, pending = self._find_events()
        while True:
            more = self._content.read(CHUNK_BYTES)
            pending += more
            # A cut that falls inside an event reads as truncated JSON, and the next round takes more.
            for run, rest in _cuts(pending) if more else [(pending, b"")]:
                try:
                    decoded = self._decode(decode, run, closing=b"]" if more else b"")
                except _ArrayEnded as ended:
                    run = ended.repaired + pending[len(run) :]
                    yield self._decode(decode, run[: ended.at], closing=b"]")
                    self._finish(head, run[ended.at + 1 :] + self._content.read())
                    return
                except _Truncated:
                    continue
                yield decoded
                if not more:
                    self._finish(head, b"")
                    return
                self._offset += len(pending) - len(rest)
                pending = rest
                break
            if not more:
                raise self._cut_short()

    def _find_events(self) -> tuple[bytes, bytes]:
        """The text before the array of events, and the start of the array's content."""
        text = self._content.read(CHUNK_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()
        if text.startswith(b"["):
            if not re.match(rb'\[\s*\{.*?"ph"\s*:', text, re.DOTALL):
                raise ForeignFileError(self._trace.path, "this is not a profiler trace")
            return b"", text[1:]
        while not (key := _EVENTS_KEY.search(text)):
            more = self._content.read(len(text))
            if not more and b'"schemaVersion"' in text and not _is_json(text):
                raise self._cut_short()
            if not more or len(text) > _HEADER_LIMIT:
                raise ForeignFileError(
                    self._trace.path, "this is not a profiler trace: it has no `traceEvents`"
                )
            text += more
        self._offset = key.end()
        return text[: key.end()], text[key.end() :]

    def _decode(self, decode: Callable[[bytes], T], run: bytes, closing: bytes) -> T:
        repairs = 0
        while True:
            try:
                decoded = decode(b"".join((b"[", run, closing)))
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                message = str(error)
            else:
                self._repairs += repairs
                return decoded
            offset = int(match[1]) if (match := _ERROR_OFFSET.search(message)) else 0
            if "truncated" in message:
                raise _Truncated
            if "trailing characters" in message:
                self._repairs += repairs
                raise _ArrayEnded(run, run.rindex(b"]", 0, offset - 1))
            if not repairs:
                run, repairs = _repair(run)
                if repairs:
                    continue
            cause = f"the JSON is damaged near byte {self._offset + offset:,}"
            raise InputError(self._trace.path, cause, COPY_AGAIN)

    def _finish(self, head: bytes, tail: bytes) -> None:
        self._trace.warn_count(self._repairs, "invalid JSON value", "repaired (quotes, bytes or numbers).")
        try:
            rest = msgspec.json.decode(_repair((head or b"[") + b"]" + tail)[0])
        except (msgspec.DecodeError, RecursionError) as error:
            if "truncated" in str(error):
                raise self._cut_short() from None
            cause = "the JSON around the events is damaged, or several traces were joined end to end"
            raise InputError(self._trace.path, cause, COPY_AGAIN) from None
        self.header = rest if isinstance(rest, dict) else {}

    def _cut_short(self) -> InputError:
        return InputError(self._trace.path, "the JSON is cut short", COPY_AGAIN)


class _Truncated(Exception):
    pass


class _ArrayEnded(Exception):
    """Other keys follow the events: the array closes at `repaired[at]`."""

    def __init__(self, repaired: bytes, at: int) -> None:
        self.repaired, self.at = repaired, at


def _cuts(text: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The last few places that look like the comma between two events."""
    for reach in (2**12, 2**16, len(text)):
        for comma in list(_BETWEEN_OBJECTS.finditer(text, max(len(text) - reach, 0)))[:-4:-1]:
            yield text[: comma.start() + 1], text[comma.end() :]


def _repair(text: bytes) -> tuple[bytes, int]:
    decoded = text.decode(errors="replace")
    repairs = decoded.count("\ufffd") - text.count("\ufffd".encode())

    def escape(name: re.Match[bytes]) -> bytes:
        nonlocal repairs
        escaped = _UNESCAPED.sub(lambda found: found[1] or b"\\u%04x" % ord(found[0]), name[2])
        repairs += escaped != name[2]
        return name[1] + escaped + name[3]

    text, numbers = _NOT_A_NUMBER.subn(b"null", _NAME.sub(escape, decoded.encode()))
    return text, repairs + numbers


def _is_json(text: bytes) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except msgspec.DecodeError:
        return False
    return True
