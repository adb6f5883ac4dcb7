"""Finds the text to leave out after a syntax error. It goes by lines, which the grammar does not."""

import re

DECLARATIONS = ("from", "def", "metric", "rule", "test")

_DECLARATION = re.compile(
    rf"^[ \t]*(?:(?:{'|'.join(DECLARATIONS)})[ \t]+[\w\"'.]|evidence[ \t]+\w+[ \t]*\{{)|^param\b", re.M
)
_CLAUSE = re.compile(
    r"^[ \t]*(?:(?:area|title|detects|because|caveat|reference|needs|applies|supersedes|param|let|when|bound"
    r"|basis|confidence|say|evidence|remedy|vllm|sglang|kernel|advice|watch|risk|cost|rollback|answers|value"
    r"|definition|lacking|missing|how|given|window|set|expect)[ \t]+[^-+*/<>=\s]"
    r"|for[ \t]+\w+[ \t]+in[ \t]+(?:devices|hosts|servers)\b|else[ \t]*\"|\}[ \t]*$)"
    f"|{_DECLARATION.pattern}",
    re.M,
)
_STRING_OR_COMMENT = re.compile(r"\".*\"|#.*")


def opens(text: str, position: int) -> bool:
    """Whether this lies past the first word of a clause or declaration that starts its line."""
    line = text.rfind("\n", 0, position) + 1
    return bool(_CLAUSE.match(text, line) and text[line:position].strip())


def clause_around(text: str, position: int) -> tuple[int, int]:
    start, end = _around(_CLAUSE, text, position)
    bare = _STRING_OR_COMMENT.sub("", text[start:end])
    return (start, end) if bare.count("{") == bare.count("}") else declaration_around(text, position)


def declaration_around(text: str, position: int) -> tuple[int, int]:
    return _around(_DECLARATION, text, position)


def _around(opener: re.Pattern[str], text: str, position: int) -> tuple[int, int]:
    """A mistake at the first word of a clause is the fault of the clause before."""
    starts = [found.start() for found in opener.finditer(text)]
    start = max((each for each in starts if text[each:position].strip()), default=0)
    return start, min((each for each in starts if not text[each:position].strip()), default=len(text))


def names_declared(text: str, keywords: str) -> list[str]:
    """In text that was left out. Their uses are no further mistakes."""
    return re.findall(rf"^\s*(?:{keywords})[ \t]+(\w+)", text, re.MULTILINE)
