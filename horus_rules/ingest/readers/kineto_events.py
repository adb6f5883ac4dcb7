"""Decodes Kineto's events and turns their attributes into columns, in C loops."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from horus_rules.graph.table import MISSING, Array

NO_TIME = -(2**62)
_LONGEST_US = 4e15  # an epoch time in the next century; anything beyond is garbage
_EXACT_FLOAT_US = 2**43  # beyond this a float of microseconds is coarser than a nanosecond
_FRACTIONAL_TIME = re.compile(rb'"ts":\s*\d+\.\d')


class Args(msgspec.Struct, gc=False, frozen=True):
    # Untyped, since user annotations may put anything under the same keys.
    correlation: Any = MISSING
    device: Any = MISSING
    stream: Any = MISSING
    grid: Any = None
    block: Any = None
    size: Any = msgspec.field(default=MISSING, name="bytes")
    graph: Any = msgspec.field(default=0, name="graph id")
    shape: msgspec.Raw = msgspec.field(default=msgspec.Raw(), name="Input Dims")
    name: Any = None


class Event(msgspec.Struct, gc=False):
    ph: str = ""
    cat: str = ""
    name: str = ""
    pid: int | str = ""
    tid: int | str = ""
    ts: float = np.nan
    dur: float = np.nan
    args: Args = Args()


class _ExactTime(msgspec.Struct, gc=False):
    ts: Decimal = Decimal(0)


_EVENTS = msgspec.json.Decoder(list[Event])
_LENIENT_EVENT = msgspec.json.Decoder(Event, strict=False)
MALFORMED = Event(ph="X")


def decode_events(array: bytes) -> tuple[list[Event], Array, Array]:
    """The events of a JSON array, with their starts and ends in nanoseconds, or NO_TIME."""
    try:
        events = _EVENTS.decode(array)
    except msgspec.ValidationError:
        events = list(map(_decode_leniently, msgspec.json.decode(array, type=list[msgspec.Raw])))
    times, lengths = (np.fromiter(map(attrgetter(key), events), float, len(events)) for key in ("ts", "dur"))
    timed = (np.abs(times) < _LONGEST_US) & (np.abs(lengths) < _LONGEST_US)
    times[~timed] = lengths[~timed] = 0
    start = _nanoseconds(times)
    if (times > _EXACT_FLOAT_US).any() and _FRACTIONAL_TIME.search(array):
        start = _exact_starts(array, timed, start)
    return events, np.where(timed, start, NO_TIME), np.where(timed, start + _nanoseconds(lengths), NO_TIME)


def _nanoseconds(microseconds: Array) -> Array:
    whole = np.floor(microseconds)
    exact: Array = whole.astype(np.int64) * 1000 + np.rint((microseconds - whole) * 1000).astype(np.int64)
    return exact


def _exact_starts(array: bytes, timed: Array, rounded: Array) -> Array:
    try:
        exact = np.array(list(map(attrgetter("ts"), msgspec.json.decode(array, type=list[_ExactTime]))))
    except msgspec.ValidationError:
        return rounded
    return (np.where(timed, exact, 0) * 1000).astype(np.int64)


def _decode_leniently(raw: msgspec.Raw) -> Event:
    try:
        return _LENIENT_EVENT.decode(raw)
    except msgspec.ValidationError:
        return MALFORMED


def values(events: Iterable[Event], *attributes: str) -> Iterable[Any]:
    return map(attrgetter(*attributes), events)


def integers(events: Sequence[Event], attribute: str) -> Array:
    try:
        return np.fromiter(values(events, attribute), np.int64, len(events))
    except (TypeError, ValueError, OverflowError):
        return np.fromiter(map(_integer, values(events, attribute)), np.int64, len(events))


def triples(events: Sequence[Event], attribute: str) -> Array:
    """A launch's grid or block, as three rows."""
    given = list(values(events, attribute))
    with suppress(TypeError, ValueError, OverflowError):
        if set(map(len, given)) == {3}:
            return np.fromiter(chain.from_iterable(given), np.int64).reshape(-1, 3).T
    if not any(given):
        return np.full((3, len(events)), MISSING)
    sizes = (size if isinstance(size, list) and len(size) == 3 else [None] * 3 for size in given)
    return np.array([list(map(_integer, size)) for size in sizes], np.int64).T


def _integer(value: object) -> int:
    """ROCm writes some ids as hexadecimal strings."""
    try:
        number = int(str(value), 0)
    except ValueError:
        return MISSING
    return number if abs(number) < 2**63 else MISSING
