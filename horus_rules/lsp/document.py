"""An editor's text as the checker reads it, and positions in the units of each."""

import re
from dataclasses import dataclass
from functools import cached_property

from lsprotocol.types import Position, Range

from horus_rules.lang.source import Source

_BOM = "\ufeff"
_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


@dataclass(frozen=True)
class Document:
    name: str  # its path, or else its URI
    text: str
    encoding: str = "utf-16"  # what a column counts, unless the editor asks for another

    @cached_property
    def source(self) -> Source:
        return Source(self.name, "\n".join(self._lines).removeprefix(_BOM))

    @property
    def whole(self) -> Range:
        return Range(Position(0, 0), self._position(len(self.source.text)))

    def like_text(self, formatted: str) -> str:
        """With this document's byte-order mark and line endings."""
        return _BOM * self._mark + formatted.replace("\n", "\r\n" if "\r\n" in self.text else "\n")

    def offset(self, position: Position) -> int:
        if position.line >= len(self._lines):
            return len(self.source.text)
        column = units = 0
        for character in self._lines[position.line]:
            units += self._width(character)
            column += units <= position.character
        return max(sum(len(line) + 1 for line in self._lines[: position.line]) + column - self._mark, 0)

    def range(self, start: int, end: int) -> Range:
        return Range(self._position(start), self._position(end))

    @cached_property
    def _lines(self) -> list[str]:
        return re.split(r"\r\n?|\n", self.text)

    @property
    def _mark(self) -> int:
        return self.text.startswith(_BOM)

    def _position(self, offset: int) -> Position:
        *above, line = (_BOM * self._mark + self.source.text[:offset]).split("\n")
        return Position(len(above), self._width(line))

    def _width(self, text: str) -> int:
        codec, size = _UNITS[self.encoding]
        return len(text.encode(codec, "surrogatepass")) // size
