"""Parses rule files, queries and message strings, and puts Lark's errors in our own words."""

import functools
import re
from collections.abc import Iterator

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken

from horus_rules.errors import did_you_mean
from horus_rules.lang.source import Source, Syntax
from horus_rules.resources import GRAMMAR
from horus_rules.units import BYTES, NANOSECONDS

_ESCAPE = re.compile(r"""\\(["'\\])""")
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")
_OPERATORS = {*"+-*/.<>(", "<=", ">=", "==", "!=", "and", "or", "not", "in", "is", "if"}
_SLIPS = {
    "=": "compare with `==`",
    "&": "write `and`",
    "|": "write `or`",
    "!": "write `not`",
    "%": "write a share with no space, as in `5%`",
    ";": "clauses need no separator",
    "[": "collections have no indexing",
    '"': "the string is not closed on this line",
    "'": "the string is not closed on this line",
    **dict.fromkeys("\u201c\u201d\u2018\u2019", "use straight quotes"),
}


@functools.cache
def _parser() -> Lark:
    grammar = GRAMMAR.read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", start=["file", "query"], propagate_positions=True)


@functools.lru_cache(maxsize=256)
def parse_file(source: Source) -> list[Syntax]:
    return subtrees(_parse(source, source.text, "file"))


def parse_expression(source: Source, start: int = 0, end: int | None = None) -> Syntax:
    """Parses a stretch of the source. Blanks stand for what comes before, so that positions stay true."""
    return subtrees(_parse(source, " " * start + source.text[start:end], "query"))[0]


def subtrees(tree: Syntax) -> list[Syntax]:
    return [child for child in tree.children if child is not None and not isinstance(child, Token)]


def tokens(tree: Syntax) -> list[Token]:
    return [child for child in tree.children if isinstance(child, Token)]


def unquote(string: str) -> str:
    """Only quotes and backslashes are escaped, so that a regular expression reads as it would anywhere."""
    return _ESCAPE.sub(r"\1", string[1:-1])


def split_message(source: Source, string: Token) -> Iterator[str | Syntax]:
    """A string's plain stretches and its {expressions}."""
    offset, body, done = (string.start_pos or 0) + 1, string[1:-1], 0
    for found in _PLACEHOLDER.finditer(body):
        yield _ESCAPE.sub(r"\1", body[done : found.start()])
        done = found.end()
        if found[1] is not None:
            yield parse_expression(source, offset + found.start(1), offset + found.end(1))
        elif len(found[0]) == 2:
            yield found[0][0]
        else:
            message = f"this `{found[0]}` has no partner; write `{found[0] * 2}` for a brace"
            raise source.error_between(offset + found.start(), offset + done, message)
    yield _ESCAPE.sub(r"\1", body[done:])


def _parse(source: Source, text: str, start: str) -> Syntax:
    try:
        return _parser().parse(text, start=start)
    except UnexpectedCharacters as error:
        hint = f"; {_SLIPS[error.char]}" if error.char in _SLIPS else ""
        position = error.pos_in_stream or 0
        shown = error.char if error.char.isprintable() else f"U+{ord(error.char):04X}"
        raise source.error_between(position, position + 1, f"unexpected `{shown}`{hint}") from None
    except UnexpectedToken as error:
        expected = {_spelling(name) for name in error.accepts or error.expected}
        if error.token.type == "$END":
            end = len(text.rstrip())
            raise source.error_between(end, end, f"the text ends too soon{_hint('', expected)}") from None
        raise source.error(error.token, f"unexpected `{error.token}`{_hint(error.token, expected)}") from None


def _spelling(terminal: str) -> str:
    described = {"NAME": "a name", "QUANTITY": "a number", "STRING": "a string", "$END": "$END"}
    return described.get(terminal) or _parser().get_terminal(terminal).pattern.value


def _hint(found: str, expected: set[str]) -> str:
    if "a number" in expected:
        return "; expected an expression"
    after_value = "*" in expected
    if found in _SLIPS and after_value:
        return f"; {_SLIPS[found]}"
    if after_value and found in (*NANOSECONDS, *BYTES):
        return f"; write a unit with no space before it, as in `5{found}`"
    if "did you mean" in (close := did_you_mean(found, {word for word in expected if word.isalpha()})):
        return close
    closers = expected & {")", "]", "}"}
    wanted = closers if after_value or not found else expected - {"$END"}
    listed = " or ".join(
        word if " " in word else f"`{word}`" for word in sorted(wanted or expected - _OPERATORS - {"$END"})
    )
    return f"; expected {listed}" if listed else ""
