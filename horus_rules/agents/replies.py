"""Keeps a reply to an agent short. Mask secrets first: one that is cut in two is no longer recognised."""

import json
import math
import re
from bisect import bisect_left
from collections.abc import Mapping
from itertools import islice
from typing import Any

from horus_rules.errors import HorusError
from horus_rules.units import counted

LIMIT = 12_000  # characters, or some 3,500 tokens
PAGE = LIMIT - 500  # the rest is for a line that says which page it is
NARROW = "Ask a narrower question."

_PAGES = re.compile(rf".{{1,{PAGE}}}(?:\n|\Z)|.{{{PAGE}}}", re.DOTALL)
_SMALLEST_LIMIT = 1_000  # leaves room to say what was cut
_FEWEST_KEYS = 60  # a record keeps its fields while its list loses rows
_FEWEST_CHARACTERS, _CHARACTERS_AN_ITEM = 400, 40
_MOST_NOTES, _LONGEST_NOTE = 6, 300


def bounded_text(text: str, narrow: str = NARROW, limit: int = LIMIT, *, keep_end: bool = False) -> str:
    """At most `limit` characters, cut between lines where it can be. `narrow` says how to ask for less."""
    text, limit = _encodable(text), max(limit, _SMALLEST_LIMIT)
    if len(text) <= limit:
        return text

    def note(count: int) -> str:
        end = "first" if keep_end else "last"
        return (
            f"[Cut: the {end} {count:,} of {len(text):,} characters are left out. {narrow[:_LONGEST_NOTE]}]"
        )

    room = limit - len(note(len(text))) - 1
    kept = text[-room:] if keep_end else text[:room]
    lines = kept.partition("\n")[2] if keep_end else kept.rpartition("\n")[0]
    kept = lines if len(lines) > room // 2 else kept
    said = note(len(text) - len(kept))
    return f"{said}\n{kept}" if keep_end else f"{kept}\n{said}"


def page_of(text: str, page: int, narrow: str = "") -> str:
    """Pages count from 1, and end between lines where they can."""
    pages = _PAGES.findall(text) or [""]
    if not 1 <= page <= len(pages):
        raise HorusError(f"There is no page {page}: this reply has {counted(len(pages), 'page')}.")
    last_line = f"\n[Page {page} of {len(pages)}. `page` gives the others.{f' {narrow}'.rstrip()}]"
    return bounded_text(pages[page - 1].rstrip("\n") + last_line * (len(pages) > 1))


def bounded_json(data: Any, narrow: str = NARROW, limit: int = LIMIT) -> str:
    """Valid JSON of at most `limit` characters. Long lists, mappings and texts lose their ends.

    What was cut is an object, with data of another type under `value`, whose key `cut` says what is missing.
    """
    limit = max(limit, _SMALLEST_LIMIT)
    # A list of `limit` items cannot fit, so nothing that could is lost.
    if len(whole := _dumped(_Cut(limit).of(data))) <= limit:
        return whole
    named = data if isinstance(data, Mapping) and "cut" not in data else {"value": data}

    def reply(items: int) -> str:
        cut = _Cut(items)
        return _dumped(cut.of(named) | {"cut": cut.account(narrow)})

    def first_characters(count: int) -> str:
        account = {"left_out": ["all but the start of its JSON"], "narrow": narrow[:_LONGEST_NOTE]}
        return _dumped({"start": whole[:count], "cut": account})

    for shortened in (reply, first_characters):
        most = bisect_left(range(1, limit), True, key=lambda size: len(shortened(size)) > limit)
        if most:
            break
    return shortened(most)


class _Cut:
    """Shortens every list to so many items, and mappings and texts in proportion."""

    def __init__(self, items: int) -> None:
        self._items = items
        self._keys = max(items, _FEWEST_KEYS)
        self._characters = max(items * _CHARACTERS_AN_ITEM, _FEWEST_CHARACTERS)
        self._losses: dict[tuple[str, str], tuple[int, int]] = {}

    def of(self, value: Any, place: str = "") -> Any:
        if isinstance(value, Mapping):
            self._count(place, "keys", len(value), self._keys)
            kept = ((str(key), item) for key, item in islice(value.items(), self._keys))
            return {key: self.of(item, f"{place}.{key}") for key, item in kept}
        if isinstance(value, list | tuple):
            self._count(place, "items", len(value), self._items)
            return [self.of(item, f"{place}[]") for item in value[: self._items]]
        if isinstance(value, str):
            self._count(place, "characters", len(value), self._characters)
            return value[: self._characters] + "…" * (len(value) > self._characters)
        return None if isinstance(value, float) and not math.isfinite(value) else value

    def account(self, narrow: str) -> dict[str, Any]:
        notes = [
            f"{place.removeprefix('.')[:60] or 'the reply'}: {lost:,} of {whole:,} {unit}"
            for (place, unit), (lost, whole) in self._losses.items()
            if lost
        ]
        if len(notes) > _MOST_NOTES:
            notes[_MOST_NOTES - 1 :] = [f"more in {len(notes) - _MOST_NOTES + 1} other places"]
        return {"left_out": notes, "narrow": narrow[:_LONGEST_NOTE]}

    def _count(self, place: str, unit: str, size: int, most: int) -> None:
        lost, whole = self._losses.get((place, unit), (0, 0))
        self._losses[place, unit] = (lost + max(size - most, 0), whole + size)


def _dumped(data: Any) -> str:
    return _encodable(json.dumps(data, ensure_ascii=False, separators=(",", ":"), default=str))


def _encodable(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8."""
    return text.encode(errors="replace").decode()
