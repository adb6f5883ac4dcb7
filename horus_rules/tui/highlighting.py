"""Colours for the rule language, in the styles that Textual gives other code."""

import re
from collections.abc import Iterator

from textual.content import Content, Span

from horus_rules.lang.outline import LITERAL, OPENING_WORDS, masked

_INSIDE = "and|or|not|in|is|if|else|for|by|set|unset|None|true|false"
_PATTERNS = {
    "call": re.compile(r"\b[A-Za-z_]\w*(?=\()"),
    "number": re.compile(r"(?<![\w.])\d[\w.]*%?"),
    "keyword": re.compile(rf"(?<!\.)\b(?:{_INSIDE})\b"),
}
_CLAUSE = re.compile(rf"^ *(?:{'|'.join(sorted(OPENING_WORDS))})\b", re.MULTILINE)
COLOURS = {
    "call": "text-primary",
    "number": "text-warning",
    "keyword": "text-accent",
    "string": "text-success",
    "comment": "foreground-muted",
}


def tokens(code: str) -> Iterator[tuple[int, int, str]]:
    """Of an expression, which need not parse."""
    for kind, pattern in _PATTERNS.items():
        yield from ((*found.span(), kind) for found in pattern.finditer(masked(code)))
    for found in LITERAL.finditer(code):
        yield *found.span(), "comment" if found[0][0] == "#" else "string"


def highlighted(code: str) -> Content:
    spans = [Span(start, end, f"${COLOURS[kind]}") for start, end, kind in tokens(code)]
    clauses = [Span(*found.span(), "bold $text-accent") for found in _CLAUSE.finditer(masked(code))]
    return Content(code, spans + clauses)
