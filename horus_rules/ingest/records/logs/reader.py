"""Reads a server's log as it streams, and gives the facts of each start in it."""

from collections import deque
from collections.abc import Iterable
from pathlib import Path

from horus_rules.errors import CutShortError, InputError
from horus_rules.ingest.facts import Facts
from horus_rules.ingest.records.logs.carriers import is_record
from horus_rules.ingest.records.logs.lines import STAMP, Line, parse_lines
from horus_rules.ingest.records.logs.sglang import SglangStart
from horus_rules.ingest.records.logs.start import Start
from horus_rules.ingest.records.logs.vllm import VllmStart
from horus_rules.ingest.records.text import blocks, is_json, plain
from horus_rules.units import SECOND

_PREAMBLE = 30 * SECOND  # SGLang warns of the flags that it rewrites before it prints them
_SHARED = (
    "Another server was started on another port while this one ran. If both wrote to this file, their lines "
    "are mixed: give each server a log of its own."
)


def recognises(head: str) -> bool:
    if not is_record(head) and (is_json(head) or not STAMP.search(plain(head))):
        return False
    return any(_engine_of(line) for line in parse_lines([plain(head)]))


def read(path: Path) -> list[Facts]:
    starts: list[Start] = []
    cut = None
    try:
        _read_starts(parse_lines(blocks(path)), starts)
    except CutShortError as error:
        cut = error.warning
    if not starts:
        raise InputError(path, "no line here is vLLM's or SGLang's", "Give the server's log, at level INFO.")
    facts = [start.finish() for start in starts]
    facts[-1].cut = cut
    for start, earlier, later in zip(starts, facts, facts[1:], strict=False):
        if not start.outcome.ended and _port(earlier) != _port(later):
            earlier.warnings.append(_SHARED)
            later.warnings.append(_SHARED)
    return facts


def _read_starts(lines: Iterable[Line], starts: list[Start]) -> None:
    recent: deque[Line] = deque(maxlen=200)  # since the last sign of a running server
    for line in lines:
        start = starts[-1] if starts else None
        if start and line.time is not None and start.read_load(line):
            start.outcome.ready = True
            start.outcome.went_on()
            recent.clear()
            continue
        engine = _engine_of(line)
        if engine and (start is None or _begins_anew(start, engine, line)):
            starts.append(_begin(engine, line, recent, start))
            recent.clear()
        elif start and start.is_routine(line):
            if line.time is not None:
                start.outcome.went_on()
            recent.append(line)
        elif start:
            was = (start.outcome.ready, start.outcome.ended)
            start.read(line)
            if was == (start.outcome.ready, start.outcome.ended):
                recent.append(line)
            else:
                recent.clear()
        else:
            recent.append(line)


def _engine_of(line: Line) -> type[Start] | None:
    if line.time is None:
        return None
    engine: type[Start] = VllmStart if line.level else SglangStart
    return engine if engine.signs.match(line.message) else None


def _begins_anew(start: Start, engine: type[Start], line: Line) -> bool:
    return start.is_over_at(line) if isinstance(start, engine) else engine().opening(line) is not None


def _begin(engine: type[Start], line: Line, recent: deque[Line], previous: Start | None) -> Start:
    start = engine()
    for earlier in recent:
        is_preamble = not earlier.source.process and (line.time or 0) - (earlier.time or 0) < _PREAMBLE
        if previous is None or (previous.outcome.ready and engine is SglangStart and is_preamble):
            start.note(earlier)
    if start.read_load(line):
        start.outcome.ready = True
    else:
        start.read(line)
    return start


def _port(facts: Facts) -> str | None:
    return (facts.requested | facts.effective).get("port")
