"""Parses rule files, queries and message strings, and puts Lark's errors in our own words."""

import functools
import io
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken
from lark import __version__ as lark_version
from lark.lark import PostLex

from horus_rules import cache
from horus_rules.lang import outline, slips
from horus_rules.lang.quick_parser import QuickParser
from horus_rules.lang.recovery import Recovery, Stop
from horus_rules.lang.source import Place, Problem, RuleError, Source, Syntax
from horus_rules.resources import GRAMMAR

_ESCAPE = re.compile(r"""\\(["'\\])""")
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")
_DESCRIBED = {"NAME": "a name", "QUANTITY": "a number", "STRING": "a string", "CODE": "a ``` block"}
_MOST_ATTEMPTS = 50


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


def _tree(kind: str, children: list[Any]) -> Syntax:
    """Lark gives the kind as a token, which is slow to compare and to cache."""
    return Tree(sys.intern(str(kind)), children)


@functools.cache
def parser(keep_all_tokens: bool = False) -> Lark:
    name = cache.key(lark_version, keep_all_tokens) + ".parser"
    if saved := cache.load_object(name, bytes):
        return Lark.load(io.BytesIO(saved))
    built = Lark(
        GRAMMAR.read_text(encoding="utf-8"),
        parser="lalr",
        start=["file", "query"],
        propagate_positions=True,
        keep_all_tokens=keep_all_tokens,
        postlex=_WholeWords(),
        tree_class=_tree,
    )
    built.save(content := io.BytesIO())
    cache.store_object(name, content.getvalue())
    return built


@functools.cache
def quick_parser(start: str) -> QuickParser:
    return QuickParser(parser(), start)


@functools.lru_cache(maxsize=512)
def parse_file(source: Source) -> ParsedFile:
    """Goes on after each mistake, so that one pass finds them all."""
    if tree := quick_parser("file").parse(source.text):
        return ParsedFile(subtrees(tree), [], [])
    recovery = Recovery(source)
    for _ in range(_MOST_ATTEMPTS):
        try:
            tree = parser().parse(recovery.text, start="file")
        except (UnexpectedCharacters, UnexpectedToken) as error:
            recovery.get_past(_stop(source, recovery.text, error))
        else:
            return ParsedFile(subtrees(tree), recovery.problems, recovery.skipped)
    return ParsedFile([], recovery.problems, [Place(source, 0, len(source.text))])


def parse_expression(source: Source, start: int = 0, end: int | None = None) -> Syntax:
    """Parses a stretch of the source. Blanks stand for what comes before, so that positions stay true."""
    if tree := quick_parser("query").parse(source.text, start, end):
        return subtrees(tree)[0]
    text = " " * start + source.text[start:end]
    try:
        return subtrees(parser().parse(text, start="query"))[0]
    except (UnexpectedCharacters, UnexpectedToken) as error:
        raise RuleError(_stop(source, text, error, start).problem) from None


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


def _stop(source: Source, text: str, error: UnexpectedCharacters | UnexpectedToken, first: int = 0) -> Stop:
    state = error.interactive_parser
    expected = {_spelling(name) for name in state.accepts()}  # type: ignore[no-untyped-call]
    if isinstance(error, UnexpectedCharacters):
        start, found = error.pos_in_stream or 0, error.char
    elif error.token.type == slips.END:
        written = text if first else outline.masked(source.text)  # with what recovery has blanked
        start, found = max(len(written.rstrip()), first), ""
    else:
        start, found = error.token.start_pos or 0, str(error.token)
    problem = Problem(
        Place(source, start, min(start + len(found), len(source.text))),
        _message(text, start, found, expected, first),
    )

    # The stack has the words of what is unfinished. Finished clauses are folded into trees named `_...`.
    stack = state.parser_state.value_stack
    braces = "".join(str(each) if each in ("{", "}") else " " for each in stack)
    brace = max(outline.unclosed(braces, 0, len(braces), "{", "}"), default=-1)
    starts = (
        each.start_pos if isinstance(each, Token) else each.meta.start_pos
        for each in stack[brace + 1 :]
        if isinstance(each, Token) or not each.data.startswith("_")
    )
    return Stop(problem, expected, next(starts, start) or 0, stack[brace].start_pos if brace >= 0 else None)


def _message(text: str, start: int, found: str, expected: set[str], first: int) -> str:
    if not found:
        return f"the text ends too soon{slips.expectation('', expected)}"
    if found in ('"', "'"):
        return "this string is not closed on its line; a long one is written as several in a row"
    bare = outline.masked(text)
    before = "{" + bare[first:start] if first else bare[outline.line_start(bare, start) : start]
    after = bare[start:].partition("\n")[0]
    shown = "".join(c if c.isprintable() else f"U+{ord(c):04X}" for c in found.partition("\n")[0][:40])
    return f"unexpected `{shown}`{slips.hint(before, after, found, expected)}"


def _spelling(terminal: str) -> str:
    if terminal == slips.END:
        return terminal
    return _DESCRIBED.get(terminal) or parser().get_terminal(terminal).pattern.value
