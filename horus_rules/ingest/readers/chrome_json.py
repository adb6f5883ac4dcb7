"""Streams a Chrome-format JSON trace in chunks cut between events, so that memory stays flat."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import msgspec

from horus_rules import limits
from horus_rules.errors import CutShortError, ForeignFileError, InputError
from horus_rules.ingest.files import COPY_AGAIN, Content
from horus_rules.ingest.readers.json_repair import repair
from horus_rules.ingest.trace import Trace
from horus_rules.text_files import too_large
from horus_rules.units import format_bytes
from horus_rules.workers import map_in_order

T = TypeVar("T")

CHUNK_BYTES = 2 * 2**20
_WORTH_A_POOL = 40  # chunks; starting a worker takes as long as parsing about thirty
_EVENTS_KEY = re.compile(rb'"traceEvents"\s*:\s*\[')
_LAST_COMMA_BETWEEN_OBJECTS = re.compile(rb'.*\}\s*,(?=\s*\{\s*")', re.DOTALL)
_LAST_COMMA_AFTER_AN_OBJECT = re.compile(rb".*\}\s*,", re.DOTALL)
_CUT_AFTER_THE_EVENTS = "The file is cut short after its last event, so every event was read."
_ERROR_OFFSET = re.compile(r"\(byte (\d+)\)")


@dataclass(frozen=True)
class _Chunk:
    text: bytes  # ends with the comma after an event, or with the file
    is_last: bool


@dataclass(frozen=True)
class _Parsed(Generic[T]):
    events: T
    repairs: int
    tail: bytes | None  # what follows the array, if it ends in this chunk


@dataclass(frozen=True)
class _Failed:
    offset: int | None  # None where the text merely stops too soon
    fault: str = "damaged"


class EventStream:
    def __init__(self, content: Content, trace: Trace) -> None:
        self._content, self._trace = content, trace
        self._stream_is_cut = False
        self.header: dict[str, Any] = {}  # the other top-level keys, once the events have been read

    def parse(self, parse: Callable[[bytes], T]) -> Iterator[T]:
        """Gives `parse` each run of whole events as a JSON array, and yields what it returns."""
        head, rest = self._find_events()
        offset, repairs, unfinished = len(head), 0, b""
        tail: bytes | None = None
        for chunk, outcome in map_in_order(partial(_attempt, parse), self._chunks(rest), _WORTH_A_POOL):
            if tail is not None:
                tail = self._within(tail + chunk.text, limits.HEADER_BYTES, "the JSON after the events")
                continue
            if unfinished:  # the last chunk ended inside an event
                chunk = _Chunk(self._within(unfinished, limits.EVENT_BYTES) + chunk.text, chunk.is_last)
                outcome, unfinished = _attempt(parse, chunk), b""
            if isinstance(outcome, _Failed) and chunk.is_last and _stops_too_soon(chunk.text, outcome):
                chunk, outcome = _whole_events(parse, chunk.text)
            if isinstance(outcome, _Parsed):
                yield outcome.events
                offset, repairs, tail = offset + len(chunk.text), repairs + outcome.repairs, outcome.tail
            elif outcome.offset is None:
                unfinished = chunk.text
            else:
                cause = f"the JSON is {outcome.fault} near byte {offset + outcome.offset:,}"
                raise InputError(self._trace.path, cause, COPY_AGAIN)
        self._read_header(head, tail)
        if tail is None:
            self._trace.cut = f"The file is cut short, after {format_bytes(self._content.given)} of JSON."
        self._trace.warn_count(repairs, "invalid JSON value", "repaired (quotes, bytes or numbers).")

    def _find_events(self) -> tuple[bytes, bytes]:
        """The text up to the opening bracket of the events, and what has been read beyond it."""
        text = self._content.read(max(CHUNK_BYTES, 4096)).removeprefix(codecs.BOM_UTF8).lstrip()
        if text.startswith(b"["):
            if not re.match(rb'\[\s*\{.*?"ph"\s*:', text, re.DOTALL):
                raise ForeignFileError(self._trace.path, "this is not a profiler trace")
            return text[:1], text[1:]
        while not (key := _EVENTS_KEY.search(text)):
            more = self._content.read(len(text))
            if not more and b'"schemaVersion"' in text and not text.rstrip().endswith(b"}"):
                cause = f"the JSON is cut short after {format_bytes(len(text))}, before its first event"
                raise CutShortError(self._trace.path, cause, COPY_AGAIN)
            if not more or len(text) > limits.HEADER_BYTES:
                raise ForeignFileError(
                    self._trace.path, "this is not a profiler trace: it has no `traceEvents`"
                )
            text += more
        return text[: key.end()], text[key.end() :]

    def _chunks(self, text: bytes) -> Iterator[_Chunk]:
        try:
            while more := self._content.read(CHUNK_BYTES):
                if cut := _LAST_COMMA_BETWEEN_OBJECTS.match(more):
                    yield _Chunk(text + more[: cut.end()], is_last=False)
                    text = more[cut.end() :]
                else:
                    text = self._within(text + more, limits.EVENT_BYTES)
        except CutShortError:
            self._stream_is_cut = True
        yield _Chunk(text.rstrip(b"\0"), is_last=True)  # a crash can leave zeros where the end should be

    def _within(self, text: bytes, limit: int, what: str = "one event") -> bytes:
        if len(text) > limit:
            raise too_large(self._trace.path, limit, what)
        return text

    def _read_header(self, head: bytes, tail: bytes | None) -> None:
        closed = head + (b"]" if head == b"[" else b"]}")
        try:
            document = msgspec.json.decode(repair(closed if tail is None else head + b"]" + tail)[0])
        except (msgspec.DecodeError, RecursionError) as error:
            if tail is None or ("truncated" not in str(error) and tail.rstrip().endswith((b"}", b"]"))):
                cause = "the JSON around the events is damaged, or several traces were joined end to end"
                raise InputError(self._trace.path, cause, COPY_AGAIN) from None
            self._read_header(head, None)
            self._trace.warnings.append(_CUT_AFTER_THE_EVENTS)
            return
        self.header = document if isinstance(document, dict) else {}
        if self._stream_is_cut and tail is not None:
            self._trace.warnings.append(_CUT_AFTER_THE_EVENTS)


def _stops_too_soon(text: bytes, failure: _Failed) -> bool:
    """Half a number or half a name is a fault of another kind, but it is in the last event."""
    if failure.offset is None:
        return True
    return not (
        text.rstrip().endswith((b"}", b"]")) or _LAST_COMMA_BETWEEN_OBJECTS.match(text, failure.offset)
    )


def _whole_events(parse: Callable[[bytes], T], text: bytes) -> tuple[_Chunk, _Parsed[T] | _Failed]:
    """What looks like the end of an event may lie inside one, so each try goes further back."""
    chunk, back = _Chunk(text.rstrip(b", \t\r\n") + b",", is_last=False), 1
    while not isinstance(outcome := _attempt(parse, chunk), _Parsed):
        cut = _LAST_COMMA_AFTER_AN_OBJECT.match(chunk.text, 0, max(len(chunk.text) - back, 0))
        chunk, back = _Chunk(cut[0] if cut else b",", is_last=False), 2 * back
    return chunk, outcome


def _attempt(parse: Callable[[bytes], T], chunk: _Chunk) -> _Parsed[T] | _Failed:
    array = b"[" + chunk.text if chunk.is_last else b"".join((b"[", memoryview(chunk.text)[:-1], b"]"))
    tail, repairs = b"" if chunk.is_last else None, 0
    while True:
        try:
            return _Parsed(parse(array), repairs, tail)
        except RecursionError:
            return _Failed(0, "nested too deeply")
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            message = str(error)
        offset = int(found[1]) if (found := _ERROR_OFFSET.search(message)) else 0
        if "truncated" in message:
            return _Failed(None)
        if "trailing characters" in message:
            end = array.rindex(b"]", 0, offset - 1) + 1
            array, tail = array[:end], array[end:] if chunk.is_last else array[end:-1] + b","
            continue
        if repairs or not (repaired := repair(array))[1]:
            return _Failed(offset)
        array, repairs = repaired
