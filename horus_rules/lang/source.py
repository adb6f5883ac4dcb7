"""Rule text, and mistakes that point into it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

from lark import Token, Tree

from horus_rules.errors import HorusError
from horus_rules.text_files import read_typed

T = TypeVar("T")
U = TypeVar("U")
Syntax = Tree[Token]

_MOST_SHOWN = 20


@dataclass(frozen=True)
class Source:
    name: str
    text: str

    @classmethod
    def read(cls, path: Path) -> Source:
        return cls(str(path), read_typed(path))

    def place(self, at: Syntax | Token) -> Place:
        if isinstance(at, Token):  # one that has been through the cache has lost its end
            return Place(self, at.start_pos or 0, (at.start_pos or 0) + len(at))
        return Place(self, at.meta.start_pos, at.meta.end_pos)

    def error(self, at: Syntax | Token, message: str) -> RuleError:
        return self.place(at).error(message)


@dataclass(frozen=True)
class Place:
    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def one_line(self) -> str:
        return " ".join(line.strip() for line in self.text.split("\n"))

    @property
    def comment(self) -> str:
        """The comment lines just above."""
        above = (line.strip() for line in reversed(self.source.text[: self.start].split("\n")[:-1]))
        return " ".join(reversed([line.lstrip("# ") for line in takewhile(lambda s: s[:1] == "#", above)]))

    def error(self, message: str) -> RuleError:
        return RuleError(Problem(self, message))

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"


@dataclass(frozen=True)
class Problem:
    place: Place
    message: str

    def __str__(self) -> str:
        place, indent = self.place, self.place.column - 1
        line = place.source.text[place.start - indent :].partition("\n")[0].replace("\t", " ")
        skipped = max(indent - 70, 0)  # a long line is shown from shortly before the mistake
        shown = line[skipped : skipped + 110]
        width = max(min(place.end - place.start, len(shown) - indent + skipped), 1)
        return f"{place}: {self.message}\n  {shown}\n  {' ' * (indent - skipped)}{'^' * width}"


class RuleError(HorusError):
    """Mistakes in rule files or a query. With none, it follows from one that is reported elsewhere."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = sorted(dict.fromkeys(problems), key=lambda p: (p.place.source.name, p.place.start))

    def __str__(self) -> str:
        hidden = len(self.problems) - _MOST_SHOWN
        return "\n".join([*map(str, self.problems[:_MOST_SHOWN]), *[f"... and {hidden} more"] * (hidden > 0)])


class Errors:
    """Gathers errors, so that one pass reports them all."""

    def __init__(self) -> None:
        self._errors: list[RuleError] = []

    def add(self, *errors: RuleError) -> None:
        self._errors += errors

    @contextmanager
    def caught(self) -> Iterator[None]:
        try:
            yield
        except RuleError as error:
            self.add(error)

    @property
    def problems(self) -> list[Problem]:
        return RuleError(*(problem for error in self._errors for problem in error.problems)).problems

    def raise_any(self) -> None:
        if self._errors:
            raise RuleError(*self.problems)


def every(function: Callable[[T], U], items: Iterable[T]) -> tuple[U, ...]:
    """`map`, which goes on after an error and then raises all of them."""
    errors, results = [], []
    for item in items:
        try:  # `Errors.caught` would add a twentieth to checking a rule
            results.append(function(item))
        except RuleError as error:
            errors.append(error)
    if errors:
        raise RuleError(*(problem for error in errors for problem in error.problems))
    return tuple(results)


def assembled(kind: Callable[..., T], **parts: Callable[[], object]) -> T:
    """`kind(**parts)`, with each part worked out even if another fails."""
    return kind(**dict(zip(parts, every(lambda part: part(), parts.values()), strict=True)))
