"""Knows a quotation from the user's own prompts, however it was escaped, wrapped or cut."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
_SEPARATORS = re.compile(r"[\W_]+")
# In letters and digits. Every stretch of a prompt that is as long as both together is found.
_PIECE, _STRIDE = 20, 10


class Quotes:
    def __init__(self, prompts: Iterable[object] = ()) -> None:
        """Of texts, token ids, and messages or lists that hold those."""
        self._pieces: dict[int, set[str]] = {_PIECE: set(), _STRIDE: set()}
        for text in map(_letters, _texts(list(prompts))):
            if len(text) >= _PIECE:
                starts = [*range(0, len(text) - _PIECE, _STRIDE), len(text) - _PIECE]
                self._pieces[_PIECE].update(text[at : at + _PIECE] for at in starts)
            elif len(text) >= _STRIDE:
                self._pieces[_STRIDE].add(text[:_STRIDE])

    def are_in(self, line: str) -> bool:
        text = _letters(line) if any(self._pieces.values()) else ""
        return any(
            pieces and not pieces.isdisjoint(text[at : at + size] for at in range(len(text) - size + 1))
            for size, pieces in self._pieces.items()
        )


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
        yield from value.split("\n") if "\n" in value else ()  # a short line may be quoted by itself
    elif isinstance(value, np.ndarray):
        yield " ".join(map(str, value.tolist()))
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _letters(text: str) -> str:
    plain = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else "", text)
    return _SEPARATORS.sub("", plain).lower()
