"""Parses rule files, queries and message strings, and puts Lark's errors in our own words."""

import functools
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken
from lark import __version__ as lark_version
from lark.lark import PostLex

from horus_rules import cache
from horus_rules.errors import did_you_mean
from horus_rules.lang import recovery
from horus_rules.lang.source import Place, Problem, RuleError, Source, Syntax
from horus_rules.resources import GRAMMAR
from horus_rules.units import BYTES, NANOSECONDS

_ESCAPE = re.compile(r"""\\(["'\\])""")
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")
_OPERATORS = {*"+-*/.<>(", "<=", ">=", "==", "!=", "and", "or", "not", "in", "is", "if"}
_DESCRIBED = {"NAME": "a name", "QUANTITY": "a number", "STRING": "a string", "CODE": "a ``` block"}
_SLIPS = {
    "=": "compare with `==`",
    "&": "write `and`",
    "|": "write `or`",
    "!": "write `not`",
    "%": "write a share with no space, as in `5%`, and a remainder as `mod(a, b)`",
    ";": "clauses need no separator",
    "[": "collections have no indexing; see `top` and `max(... by ...)`",
    '"': "the string is not closed on this line",
    "'": "the string is not closed on this line",
    "`": "a block of code opens and closes with ```",
    **dict.fromkeys("\u201c\u201d\u2018\u2019", "use straight quotes"),
}
_MOST_ATTEMPTS = 30


@dataclass(frozen=True)
class ParsedFile:
    declarations: list[Syntax]
    problems: list[Problem]
    skipped: list[Place]  # the text that was left out to get past them


class _WholeWords(PostLex):
    """Without this `whenever` would be read as `when ever`."""

    always_accept = ("NAME",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        return stream


@functools.cache
def parser(keep_all_tokens: bool = False) -> Lark:
    name = cache.key(lark_version, keep_all_tokens) + ".parser"
    if saved := cache.load(name, lambda file: Lark.load(io.BytesIO(cache.unsealed(file.read())))):
        return saved
    built = Lark(
        GRAMMAR.read_text(encoding="utf-8"),
        parser="lalr",
        start=["file", "query"],
        propagate_positions=True,
        keep_all_tokens=keep_all_tokens,
        postlex=_WholeWords(),
    )

    def write(file: IO[bytes]) -> None:
        built.save(content := io.BytesIO())
        file.write(cache.sealed(content.getvalue()))

    cache.store(name, write)
    return built


@functools.lru_cache(maxsize=512)
def parse_file(source: Source) -> ParsedFile:
    """Goes on after a mistake, by blanking the clause that holds it, or else the declaration."""
    text, problems, skipped = source.text, list[Problem](), list[Place]()
    for _ in range(_MOST_ATTEMPTS):
        try:
            return ParsedFile(subtrees(_parse(source, text, "file")), problems, skipped)
        except RuleError as error:
            (problem,) = error.problems
        at = problem.place.start
        follows = bool(skipped) and not text[skipped[-1].end : at].strip() and not recovery.opens(text, at)
        again = follows or (bool(problems) and at <= problems[-1].place.start)
        start, end = recovery.declaration_around(text, at) if again else recovery.clause_around(text, at)
        problems += [problem] * (not again)
        skipped.append(Place(source, start, end))
        text = text[:start] + re.sub(r"\S", " ", text[start:end]) + text[end:]
    return ParsedFile([], problems, [Place(source, 0, len(text))])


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
            raise Place(source, offset + found.start(), offset + done).error(message)
    yield _ESCAPE.sub(r"\1", body[done:])


def _parse(source: Source, text: str, start: str) -> Syntax:
    try:
        return parser().parse(text, start=start)
    except UnexpectedCharacters as error:
        hint = f"; {_SLIPS[error.char]}" if error.char in _SLIPS else ""
        position = error.pos_in_stream or 0
        shown = error.char if error.char.isprintable() else f"U+{ord(error.char):04X}"
        raise Place(source, position, position + 1).error(f"unexpected `{shown}`{hint}") from None
    except UnexpectedToken as error:
        expected = {_spelling(name) for name in error.accepts or error.expected}
        if error.token.type == "$END":
            end = len(text.rstrip())
            raise Place(source, end, end).error(f"the text ends too soon{_hint('', expected)}") from None
        found = error.token.partition("\n")[0][:40]
        raise source.error(error.token, f"unexpected `{found}`{_hint(found, expected)}") from None


def _spelling(terminal: str) -> str:
    if terminal == "$END":
        return terminal
    return _DESCRIBED.get(terminal) or parser().get_terminal(terminal).pattern.value


def _hint(found: str, expected: set[str]) -> str:
    if expected >= {"a number", "("}:
        return "; expected an expression"
    after_value = "*" in expected
    if found in _SLIPS and after_value:
        return f"; {_SLIPS[found]}"
    if after_value and found in (*NANOSECONDS, *BYTES):
        return f"; write a unit with no space before it, as in `5{found}`"
    if "did you mean" in (close := did_you_mean(found, {word for word in expected if word.isalpha()})):
        return close
    if "}" in expected and found in recovery.DECLARATIONS:
        return "; a `}` is missing above"
    closers = expected & {")", "]", "}"}
    wanted = closers if (after_value and "}" not in closers) or not found else set()
    listed = " or ".join(
        word if " " in word else f"`{word}`" for word in sorted(wanted or expected - _OPERATORS - {"$END"})
    )
    return f"; expected {listed or ' or '.join(f'`{word}`' for word in sorted(expected))}"
