"""What a table shows, and how its columns share the width."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from textual.content import Content

Cells = Sequence[Content]

GAP, MARGIN = 2, 2
_LEGIBLE = 14


@dataclass(frozen=True)
class Column:
    name: str = ""
    right: bool = False
    least: int | None = None  # the width that it may be cut to, where the table would not fit
    spare: bool = False  # it has what room the others leave, if that is enough to read


@dataclass(frozen=True)
class Sheet:
    columns: Sequence[Column] = ()
    count: int = 0
    fetch: Callable[[int, int], Sequence[Cells]] = lambda start, stop: ()
    empty: str = ""  # said when there are no rows

    @classmethod
    def of(cls, columns: Sequence[Column], rows: Sequence[Cells], empty: str = "") -> "Sheet":
        return cls(columns, len(rows), lambda start, stop: rows[start:stop], empty)


def shared_out(columns: Sequence[Column], wanted: list[int], room: int) -> list[int]:
    """The widest columns give way first."""
    needed = [0 if column.spare else width for column, width in zip(columns, wanted, strict=True)]
    least = [min(width, column.least or width) for column, width in zip(columns, needed, strict=True)]
    for cap in range(room, -1, -1):
        widths = [max(low, min(width, cap)) for low, width in zip(least, needed, strict=True)]
        if breadth(widths) <= room:
            break
    left = room - breadth(widths) - GAP
    spare = left if left >= _LEGIBLE else 0
    return [spare if column.spare else width for column, width in zip(columns, widths, strict=True)]


def breadth(widths: list[int]) -> int:
    return MARGIN + sum(width + GAP for width in widths if width) - GAP
