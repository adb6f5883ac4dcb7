"""Streams a Chrome-format JSON trace in chunks cut between events, so that memory stays flat."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import msgspec

from horus_rules.errors import ForeignFileError, InputError
from horus_rules.ingest.files import COPY_AGAIN, Content
from horus_rules.ingest.readers.json_repair import repair
from horus_rules.ingest.trace import Trace
from horus_rules.workers import map_in_order

T = TypeVar("T")

CHUNK_BYTES = 2 * 2**20
_HEADER_LIMIT = 64 * 2**20
_EVENTS_KEY = re.compile(rb'"traceEvents"\s*:\s*\[')
_LAST_COMMA_BETWEEN_OBJECTS = re.compile(rb'.*\}\s*,(?=\s*\{\s*")', re.DOTALL)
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


class EventStream:
    def __init__(self, content: Content, trace: Trace) -> None:
        self._content, self._trace = content, trace
        self.header: dict[str, Any] = {}  # the other top-level keys, once the events have been read

    def parse(self, parse: Callable[[bytes], T]) -> Iterator[T]:
        """Gives `parse` each run of whole events as a JSON array, and yields what it returns."""
        head, rest = self._find_events()
        offset, repairs, unfinished = len(head), 0, b""
        tail: list[bytes] = []
        for chunk, outcome in map_in_order(partial(_attempt, parse), self._chunks(rest)):
            if tail:
                tail.append(chunk.text)
                continue
            if unfinished:  # the last cut fell inside an event
                chunk = _Chunk(unfinished + chunk.text, chunk.is_last)
                outcome, unfinished = _attempt(parse, chunk), b""
            if isinstance(outcome, _Parsed):
                yield outcome.events
                offset, repairs = offset + len(chunk.text), repairs + outcome.repairs
                tail += [] if outcome.tail is None else [outcome.tail]
            elif outcome.offset is None:
                unfinished = chunk.text
            else:
                cause = f"the JSON is damaged near byte {offset + outcome.offset:,}"
                raise InputError(self._trace.path, cause, COPY_AGAIN)
        if not tail:
            raise self._cut_short()
        self._read_header(b"".join([head, b"]", *tail]))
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
                raise self._cut_short()
            if not more or len(text) > _HEADER_LIMIT:
                raise ForeignFileError(
                    self._trace.path, "this is not a profiler trace: it has no `traceEvents`"
                )
            text += more
        return text[: key.end()], text[key.end() :]

    def _chunks(self, text: bytes) -> Iterator[_Chunk]:
        while more := self._content.read(CHUNK_BYTES):
            if cut := _LAST_COMMA_BETWEEN_OBJECTS.match(more):
                yield _Chunk(text + more[: cut.end()], is_last=False)
                text = more[cut.end() :]
            else:
                text += more
        yield _Chunk(text, is_last=True)

    def _read_header(self, without_events: bytes) -> None:
        try:
            document = msgspec.json.decode(repair(without_events)[0])
        except (msgspec.DecodeError, RecursionError) as error:
            if "truncated" in str(error):
                raise self._cut_short() from None
            cause = "the JSON around the events is damaged, or several traces were joined end to end"
            raise InputError(self._trace.path, cause, COPY_AGAIN) from None
        self.header = document if isinstance(document, dict) else {}

    def _cut_short(self) -> InputError:
        return InputError(self._trace.path, "the JSON is cut short", COPY_AGAIN)


def _attempt(parse: Callable[[bytes], T], chunk: _Chunk) -> _Parsed[T] | _Failed:
    array = b"[" + chunk.text if chunk.is_last else b"".join((b"[", memoryview(chunk.text)[:-1], b"]"))
    tail, repairs = b"" if chunk.is_last else None, 0
    while True:
        try:
            return _Parsed(parse(array), repairs, tail)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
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
