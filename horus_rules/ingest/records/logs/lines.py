"""Splits a log into lines, and each line into its time, its source and its message."""

import re
from collections.abc import Iterable, Iterator
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from horus_rules.ingest.records.logs.carriers import carried_lines, without_prefix
from horus_rules.units import SECOND

# Searched for, so that whatever Docker, Kubernetes, Ray or Slurm put before it does not matter.
STAMP = re.compile(
    r"(?:(DEBUG|INFO|WARNING|ERROR|CRITICAL) (?=\d\d-)|\[(?=\d{4}-))"
    r"([\d-]{5,10} \d\d:\d\d:\d\d)([.,]\d{1,9})?((?: [^\]\n]{1,120})?)\] ?"
)
_PROCESS = re.compile(r"\(([\w :=]{0,200}?pid=\d{1,9})[^()]{0,200}\) ?")
_FOREIGN_LEVEL = re.compile(r"\b(WARNING|ERROR)\b:?[ -]*|\b(?=\w+Warning: )")
_RANKS = [re.compile(rf"(?:{tag})(\d{{1,6}})") for tag in ("(?<!MOE_)DP|EngineCore_", "PP", "TP|rank=")]
_EPOCH = date(1970, 1, 1).toordinal()


class Source(NamedTuple):
    replica: int
    stage: int
    shard: int
    process: str


class Line(NamedTuple):
    message: str
    time: int | None  # None where the engine's own logger did not write it
    level: str  # empty in SGLang, which prints none
    source: Source


class Clock:
    """vLLM prints no year, so days are counted on from the line before."""

    def __init__(self) -> None:
        self._stamp, self._time = "", 0
        self._last: tuple[int, int, int] | None = None  # month, day and ordinal

    def time(self, stamp: str) -> int | None:
        if stamp != self._stamp:
            day, clock = stamp.split()
            try:
                days = date.fromisoformat(day).toordinal() if len(day) > 5 else self._ordinal(day)
            except ValueError:
                return None
            hours, minutes, seconds = map(int, clock.split(":"))
            self._stamp = stamp
            self._time = ((days - _EPOCH) * 86400 + hours * 3600 + minutes * 60 + seconds) * SECOND
        return self._time

    def _ordinal(self, text: str) -> int:
        month, day = map(int, text.split("-"))
        last_month, last_day, last = self._last or (month, day, date(2000, month, day).toordinal())
        year, length = (2000, 366) if (2, 29) in ((month, day), (last_month, last_day)) else (2001, 365)
        passed = (date(year, month, day) - date(year, last_month, last_day)).days
        # Ranks write a little out of order, so a short way back is not nearly a year on.
        ordinal = last + (passed + 7) % length - 7
        self._last = (month, day, ordinal)
        return ordinal


def parse_lines(blocks: Iterable[str]) -> Iterator[Line]:
    clock = Clock()
    for text in carried_lines(blocks):
        if stamp := STAMP.search(text):
            level, moment, fraction, ranks = stamp.groups()
            time = clock.time(moment)
            if fraction and time is not None:
                time += int(fraction[1:].ljust(9, "0"))
            if level:
                processes = _PROCESS.findall(text, 0, stamp.start())
                ranks = processes[-1] if processes else ""
            message = text[stamp.end() :].partition(" [repeated ")[0]  # Ray's note on lines that it merged
            yield Line(message.rstrip(), time, level or "", _source(ranks))
        elif "%|" not in text and "% Completed" not in text:
            message = _PROCESS.split(text)[-1] if "pid=" in text else without_prefix(text)
            message = message.partition(" [repeated ")[0]
            found = _FOREIGN_LEVEL.search(message, 0, 300) if "WARN" in message.upper() else None
            yield Line(
                message[found.end() if found else 0 :].rstrip(), None, "WARNING" if found else "", _source("")
            )


@lru_cache(maxsize=4096)
def _source(tags: str) -> Source:
    replica, stage, shard = (int(found[1]) if (found := rank.search(tags)) else 0 for rank in _RANKS)
    return Source(replica, stage, shard, tags)
