"""Knows a quotation from the user's own prompts, however it was escaped, wrapped or cut."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
_SEPARATORS = re.compile(r"[\W_]+")
# In letters and digits. Every stretch of a prompt that is as long as a piece and a stride is found.
_PIECE, _STRIDE, _SHORTEST, _LONGEST = 20, 10, 10, 100_000


class Quotes:
    def __init__(self, prompts: Iterable[object] = ()) -> None:
        """Of texts, token ids, and messages or lists that hold those."""
        self._pieces: set[str] = set()
        self._short: set[str] = set()
        for text in (_letters(each)[:_LONGEST] for each in _texts(list(prompts))):
            if len(text) >= _PIECE:
                starts = [*range(0, len(text) - _PIECE, _STRIDE), len(text) - _PIECE]
                self._pieces.update(text[at : at + _PIECE] for at in starts)
            elif len(text) >= _SHORTEST:
                self._short.add(text)

    def are_in(self, line: str) -> bool:
        text = _letters(line) if self._pieces or self._short else ""
        pieces = (text[at : at + _PIECE] for at in range(len(text) - _PIECE + 1))
        return not self._pieces.isdisjoint(pieces) or any(short in text for short in self._short)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, np.ndarray):
        yield " ".join(map(str, value.tolist()))
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _letters(text: str) -> str:
    plain = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else "", text)
    return _SEPARATORS.sub("", plain).lower()
