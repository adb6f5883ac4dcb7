"""The shape of text that may not parse. It goes by lines and brackets, where the grammar ignores lines."""

import re
from collections.abc import Iterator
from itertools import pairwise

# The words that start a clause, by the kind of block.
KEYWORDS = {
    kind: tuple(words.split())
    for kind, words in {
        "file": "from def param metric evidence rule test",
        "metric": "value definition needs",
        "evidence": "lacking missing how",
        "rule": "area title detects because caveat reference needs applies supersedes param for let when "
        "bound basis confidence say else warn evidence remedy",
        "remedy": "when vllm sglang kernel advice watch risk cost rollback answers",
        "test": "given window set expect",
    }.items()
}
OPENING_WORDS = frozenset().union(*KEYWORDS.values())

DECLARATION = re.compile(
    r"^[ \t]*(?:(?:from|def|metric|rule|test)[ \t]+(?!(?:and|or|if|in|is|for|else)\b)[\w\"'.]"
    r"|evidence[ \t]+\w+\s*\{)|^param\b",
    re.M,
)
# `for` and `else` also continue expressions, and any other keyword may be a name.
CLAUSE = re.compile(
    rf"^[ \t]*(?:(?:{'|'.join(sorted(OPENING_WORDS - {'for', 'else'}))})"
    r"(?:[ \t]+(?![-+*/<>=\s]|(?:and|or|in|is|for|else|by)\b)|[ \t]*$)"
    r"|for[ \t]+\w+[ \t]+in[ \t]+(?:devices|hosts|servers)\b|else[ \t]*\"|\}[ \t]*$)"
    f"|{DECLARATION.pattern}",
    re.M,
)
# As in the grammar, but a string that is not closed runs to the end of its line.
LITERAL = re.compile(
    r"""#[^\n]*|```(?s:.*?)```"""
    r"""|"(?>\{\{|\{[^{}\n]*\}|\\.|[^"\\\n])*(?P<double>")?|'(?>\\.|[^'\\\n])*(?P<single>')?"""
)


def masked(text: str) -> str:
    """Of the same length, with blanks for comments, and strings that hold nothing but `~`."""

    def mask(found: re.Match[str]) -> str:
        size = len(found[0])
        return " " * size if found[0][0] == "#" else f'"{"~" * (size - 2)}"'[:size]

    return LITERAL.sub(mask, text)


def line_start(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def around(opener: re.Pattern[str], bare: str, position: int) -> tuple[int, int]:
    """From the last line that `opener` matches, up to this position's own, to the next."""
    starts = [found.start() for found in opener.finditer(bare)]
    starts = [each for each, end in pairwise([*starts, len(bare)]) if not _continues(bare, each, end)]
    start = max((each for each in starts if each <= position), default=0)
    return start, min((each for each in starts if each > position), default=len(bare))


def _continues(bare: str, start: int, end: int) -> bool:
    """A `for` or `else` that goes on to close a bracket from above is part of an expression."""
    is_ambiguous = bare[start:end].lstrip().startswith(("for", "else"))
    return is_ambiguous and any(found[0] in ")]" for found in outermost(bare, start, end))


def unclosed(bare: str, start: int, end: int, openers: str = "([", closers: str = ")]") -> list[int]:
    """Where the brackets are that open in this stretch and do not close in it, outermost first."""
    opened: list[int] = []
    for position in range(start, end):
        if bare[position] in openers:
            opened.append(position)
        elif bare[position] in closers:
            del opened[-1:]
    return opened


def outermost(bare: str, start: int, end: int) -> Iterator[re.Match[str]]:
    """The words and commas in no further brackets, and last the bracket that closes those around them."""
    depth = 0
    for found in re.compile(r"(?<!\.)\b\w+|[()\[\],]").finditer(bare, start, end):
        depth += (found[0] in "([") - (found[0] in ")]")
        if depth < 0 or (depth == 0 and found[0] not in ")]"):
            yield found
        if depth < 0:
            return
