"""The formatter. It moves white space and nothing else."""

import re
from contextlib import suppress

from lark import Token, UnexpectedInput

from horus_rules.lang.formatting.layout import render
from horus_rules.lang.formatting.style import Styler, leaves
from horus_rules.lang.parser import parse_file, parser
from horus_rules.lang.source import Place, RuleError, Source, Syntax

_LONE_BRACE = re.compile(r'^".*\{[^}]*$')


def format_source(source: Source) -> str:
    """Raises `RuleError` on a syntax error. The result has no byte-order mark, and its lines end in LF."""
    source = Source(source.name, re.sub(r"\r\n?", "\n", source.text.removeprefix("\ufeff")))
    if problems := parse_file(source).problems:
        raise RuleError(*problems)
    tree = _parse(source.text)
    try:
        text = render(Styler(source.text, tree).file(tree))
        text += "\n" * bool(text)
        _check_unchanged(source, tree, text)
    except RecursionError:
        raise Place(source, 0, 0).error("an expression is too deep to format; split it with `let`") from None
    return text


def _parse(text: str) -> Syntax:
    return parser(keep_all_tokens=True).parse(text, start="file")


def _check_unchanged(source: Source, tree: Syntax, formatted: str) -> None:
    """Joining two lines can do harm: a lone `{` in a string pairs up with a `}` further along its line."""
    with suppress(UnexpectedInput):
        if _contents(formatted, _parse(formatted)) == _contents(source.text, tree):
            return
    culprit = next(
        (word for word in leaves(tree) if word.type == "STRING" and _LONE_BRACE.search(word)), None
    )
    place = source.place(culprit) if culprit else Place(source, 0, 0)
    advice = "put a string with a lone `{` in single quotes" if culprit else "please report it"
    raise place.error(f"formatting would change what this file says; {advice}")


def _contents(text: str, tree: Syntax) -> list[str]:
    """Each token and comment, in order."""
    found, done = list[str](), 0
    for word in [*leaves(tree), Token("END", "", start_pos=len(text))]:
        found += [*filter(None, map(str.strip, text[done : word.start_pos].split("\n"))), str(word)]
        done = word.end_pos or 0
    return found
