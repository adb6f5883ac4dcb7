"""Reads a workload file: JSON Lines or one JSON array, plain or gzipped."""

import difflib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NoReturn

import numpy as np

from horus_rules.errors import InputError
from horus_rules.ingest.files import open_content
from horus_rules.lab.load.entries import KEYS, EntryError, EntryReader
from horus_rules.lab.load.workload import Conversation, Workload
from horus_rules.units import SECOND, counted, format_duration

_EXAMPLE = 'Write one JSON object a line, such as {"prompt": "Hello", "max_tokens": 64}.'
_BETWEEN_LINES = re.compile(r"[\s\ufeff]*")  # files joined by `cat` keep their byte-order marks
_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_LONG_SCHEDULE = 3600 * SECOND


def read_workload(
    path: Path, workload: Workload, random: np.random.Generator
) -> tuple[list[Conversation], list[str]]:
    """The file's conversations, and warnings about them."""
    reader = EntryReader(workload, random)
    conversations: list[Conversation] = []
    for line, entry in _drawn(path, workload):
        try:
            conversations.append(reader.read(entry))
            if (conversations[-1].arrival is None) != (conversations[0].arrival is None):
                raise EntryError(
                    "only some requests have an arrival time",
                    "Give each one, or set a concurrency or a rate.",
                )
        except EntryError as error:
            raise InputError(path, f"line {line}: {error.cause}", error.next_step) from None
    if not conversations:
        raise InputError(path, "the file has no requests", _EXAMPLE)
    notes = [f"{note} ({counted(count, 'entry', 'entries')})." for note, count in reader.notes.items()]
    return conversations, [f"{path.name}: {note}" for note in (*notes, *_doubts(conversations, workload))]


def _drawn(path: Path, workload: Workload) -> Iterable[tuple[int, object]]:
    if workload.draw and (count := workload.requests):
        later = [*islice(_entries(path), workload.draw * count, (workload.draw + 1) * count)]
        if len(later) == count:
            return later
    return islice(_entries(path), workload.requests)


def _doubts(conversations: list[Conversation], workload: Workload) -> Iterator[str]:
    if len(conversations) < (workload.requests or 0):
        yield f"it has only {len(conversations):,} of the {workload.requests:,} requests asked for."
    for key in Counter(key for each in conversations for key in each.options):
        if close := difflib.get_close_matches(key.lower(), KEYS, n=1, cutoff=0.85):
            yield f"`{key}` goes to the server as it is; did you mean `{close[0]}`?"
    arrivals = [each.arrival for each in conversations if each.arrival is not None]
    if arrivals and (span := max(arrivals) - min(arrivals)) > _LONG_SCHEDULE:
        yield f"its arrivals span {format_duration(span)}. If they are milliseconds, name them `arrival_ms`."


def _entries(path: Path) -> Iterator[tuple[int, object]]:
    """Each JSON value with the line that it starts on. A value may span lines, as `jq` prints them."""
    text = _text(path).rstrip()
    in_array = text.lstrip().startswith("[") and text.endswith("]")
    position, end = (text.index("[") + 1, len(text) - 1) if in_array else (0, len(text))
    between = _BETWEEN_ITEMS if in_array else _BETWEEN_LINES
    decoder = json.JSONDecoder(parse_constant=_refuse)
    line, counted_to = 1, 0
    while (gap := between.match(text, position)) and (position := gap.end()) < end:
        line, counted_to = line + text.count("\n", counted_to, position), position
        try:
            entry, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            raise InputError(path, f"line {line} is not valid JSON ({error})", _EXAMPLE) from None
        yield line, entry


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON number")


def _text(path: Path) -> str:
    if not path.is_file():
        raise InputError(path, "there is no such file", "Give the path of a JSON Lines file of requests.")
    with open_content(path) as content:
        data = content.whole()
    try:
        text = data.decode(json.detect_encoding(data))  # PowerShell writes UTF-16
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(path, f"line {line} is not UTF-8", "Save the file as UTF-8.") from None
    return text if "\n" in text else text.replace("\r", "\n")
