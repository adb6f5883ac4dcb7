"""A position in text that is being typed, and what names mean there.

It reads the few clauses that bind names one by one, so that the rest of the text need not parse.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from lark import Token

from horus_rules.lang import outline
from horus_rules.lang.annotations import stand_in
from horus_rules.lang.checker import anything, check
from horus_rules.lang.ir import Collection, Value, Var
from horus_rules.lang.parser import parse_expression
from horus_rules.lang.program import Program
from horus_rules.lang.scope import Annotation, Scope
from horus_rules.lang.source import RuleError, Source
from horus_rules.lang.types import COUNT, NAMED_TYPES

_HEADING = re.compile(r'\b(rule|remedy|metric|evidence|test)(?:\s+|\s*"~*"\s*for\s+)\w+\s*$')
_PARAMETER = re.compile(r"(\w+)\s*:\s*(\[?)\s*(\w+)")
_SUBJECT = re.compile(r"^[ \t]*for\s+(\w+)\s+in\s+(devices|hosts|servers)\b", re.M)
_LOOP = re.compile(r"for\s+(\w+)\s+in\b")


@dataclass(frozen=True)
class Cursor:
    outer: Scope  # of the file or the query
    offset: int
    packs: Mapping[str, Path] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return self.outer.source.text

    @cached_property
    def literal(self) -> re.Match[str] | None:
        """The string, comment or code that the cursor is in."""
        return self._literal_in(*self._placeholder or (0, len(self.text)))

    @cached_property
    def bare(self) -> str:
        """The masked text, but for the placeholder that the cursor is in."""
        start, end = self._placeholder or (0, len(self.text))
        text, literal = self.text[:end], self.literal
        cut = self.offset if literal and literal[0][0] in "\"'" and not literal.lastgroup else start
        whole = outline.masked(self.text)  # below, a string still being typed ends at the cursor
        return whole[:start] + outline.masked(text[start:cut]) + outline.masked(text[cut:]) + whole[end:]

    @cached_property
    def word(self) -> tuple[int, int]:
        """Where the name under the cursor starts and ends."""
        start = end = self.offset
        while start and _in_name(self.text[start - 1]):
            start -= 1
        while end < len(self.text) and _in_name(self.text[end]):
            end += 1
        return start, end

    @cached_property
    def clause(self) -> tuple[int, int]:
        start, end = outline.around(outline.CLAUSE, self.bare, self.offset)
        brace = max(outline.unclosed(self.bare, start, self.offset, "{", "}"), default=start - 1)
        return self._placeholder or (brace + 1, end)

    @property
    def before(self) -> str:
        """The clause up to that name, masked."""
        return self.bare[self.clause[0] : self.word[0]]

    @cached_property
    def brackets(self) -> list[int]:
        """Where those that are open around the cursor start, outermost first."""
        return outline.unclosed(self.bare, self.clause[0], self.offset)

    @property
    def in_placeholder(self) -> bool:
        return self._placeholder is not None

    @cached_property
    def block(self) -> str:
        """One of `outline.KEYWORDS`, or `given` among a test's described nodes."""
        start = self._declaration[0]
        braces = outline.unclosed(self.bare, start, self.offset, "{", "}")
        heading = _HEADING.search(self.bare, start, braces[-1]) if braces else None
        return heading[1] if heading else "given" if braces else "file"

    @cached_property
    def scope(self) -> Scope:
        scope = self._with_rule_names(self._with_parameters(self.outer))
        start, end = self.clause
        for opening in (start, *(at + 1 for at in self.brackets)):
            for loop, stop in self._loops(opening, end):
                scope = scope.bind(_token(loop), _element(self.value(loop.end(), stop, scope)))
        return scope

    def value(self, start: int, end: int, scope: Scope | None = None) -> Value | None:
        with suppress(RuleError):
            return check(parse_expression(self.outer.source, start, end), scope or self.scope, anything)
        return None

    def operand(self, end: int) -> Value | None:
        """Of the name, call or bracket that ends there, with the fields that follow it."""
        start = end = len(self.bare[:end].rstrip())
        while start > self.clause[0]:
            if self.bare[start - 1] in ")]":
                start = max(outline.unclosed(self.bare, self.clause[0], start - 1), default=self.clause[0])
            elif _in_name(self.bare[start - 1]) or self.bare[start - 1] == ".":
                start -= 1
            else:
                break
        return self.value(start, end)

    @cached_property
    def _declaration(self) -> tuple[int, int]:
        return outline.around(outline.DECLARATION, self.bare, self.offset)

    @cached_property
    def _placeholder(self) -> tuple[int, int] | None:
        string = self._literal_in(0, len(self.text))
        if not string or string[0][0] not in "\"'":
            return None
        end = string.end() - bool(string.lastgroup)
        found = re.compile(r"\{\{|\{([^{}]*)").finditer(self.text, string.start(), end)
        return next((each.span(1) for each in found if each.start(1) <= self.offset <= each.end(1)), None)

    def _literal_in(self, start: int, end: int) -> re.Match[str] | None:
        for found in outline.LITERAL.finditer(self.text, start, end):
            is_closed = bool(found.lastgroup) or found[0][0] == "`"
            if found.start() < self.offset <= found.end() - is_closed:
                return found
        return None

    def _with_parameters(self, scope: Scope) -> Scope:
        """Those of a definition, and the counters of a test's `repeat`."""
        if heading := re.compile(r"\s*def\s+\w+\s*\(([^)]*)").match(self.bare, *self._declaration):
            for found in _PARAMETER.finditer(self.bare, *heading.span(1)):
                kind = NAMED_TYPES.get(found[3])
                scope = scope.bind(
                    _token(found), stand_in(Annotation(kind, bool(found[2]))) if kind else None
                )
        counters = re.compile(r"\brepeat\s+\w+\s+as\s+(\w+)")
        for found in counters.finditer(self.bare, self._declaration[0], self.word[1]):
            scope = scope.bind(_token(found), Var(COUNT))
        return scope

    def _with_rule_names(self, scope: Scope) -> Scope:
        """Parameters, then the subject, then the lets: all of them, or in a let those above it."""
        start, end = self._declaration
        if not re.compile(r"\s*rule\b").match(self.bare, start):
            return scope
        for found in re.compile(r"^[ \t]*param\s+(\w+)\s*=", re.M).finditer(self.bare, start, end):
            stop = outline.around(outline.CLAUSE, self.bare, found.end())[1]
            doc = re.compile(r'(?<=[\w%")\]])(\s+"~*")+\s*$').search(self.bare, found.end(), stop)
            scope = scope.bind(_token(found), self.value(found.end(), doc.start() if doc else stop, scope))
        if subject := _SUBJECT.search(self.bare, start, end):
            scope = scope.bind(_token(subject), _element(self.value(*subject.span(2), scope)))
        for found in re.compile(r"^[ \t]*let\s+(\w+)\s*=", re.M).finditer(self.bare, start, end):
            stop = outline.around(outline.CLAUSE, self.bare, found.end())[1]
            if found.end() <= self.offset < stop + (stop == len(self.text)):
                break
            scope = scope.bind(_token(found), self.value(found.end(), stop, scope))
        return scope

    def _loops(self, start: int, end: int) -> Iterator[tuple[re.Match[str], int]]:
        """The `for` clauses in these brackets that the cursor can see, and where each ends."""
        marks: list[int] = []
        for found in outline.outermost(self.bare, start, end):
            if found[0] in ",)]" and found.start() >= self.offset:
                end = found.start()
                break
            if found[0] == ",":
                marks.clear()
            elif found[0] in ("for", "if", "by"):
                marks.append(found.start())
        loops = [(loop, stop) for at, stop in pairwise([*marks, end]) if (loop := _LOOP.match(self.bare, at))]
        for loop, stop in loops:
            if loop.end() < self.offset <= stop or loops[0][0].start() <= self.offset < loop.start():
                return
            yield loop, stop


def in_file(program: Program, source: Source, offset: int, packs: Mapping[str, Path]) -> Cursor:
    """The program was compiled from this source."""
    return Cursor(next(each.scope for each in program.modules if each.scope.source == source), offset, packs)


def _in_name(character: str) -> bool:
    return character.isalnum() or character == "_"


def _token(found: re.Match[str]) -> Token:
    return Token("NAME", found[1], start_pos=found.start(1), end_pos=found.end(1))


def _element(value: Value | None) -> Value | None:
    return value.branches[0].element if isinstance(value, Collection) else None
