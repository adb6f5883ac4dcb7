"""Log lines: which one betrays a rewrite in the source, and whether a real log holds it."""

import ast
import re
from collections.abc import Iterator, Sequence

from horus_rules.engines.source import syntax
from horus_rules.engines.source.model import Flag, Site, SourceIndex

_LEVEL = re.compile(r"(debug|info|warn|warning|error)(_once)?|(log|print)_(info|warning)\w*")
_PLACEHOLDER = re.compile(r"%(\(\w+\))?[-+#0]*\d*(\.\d+)?[sdrfgi]")
_GIVES_WAY = re.compile(r"disabled|disabling|fall(ing|s)? ?back|ignor(ed|ing)", re.IGNORECASE)
_LEAST_TEXT = 12  # characters; a shorter fixed part would match other messages


def message_of(statement: ast.stmt) -> str | None:
    if not (isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call)):
        return None
    if not _LEVEL.fullmatch(syntax.last_name(call)):
        return None
    text = next((text for part in call.args[:2] if (text := syntax.prose(part)) != "{}"), None)
    return text and " ".join(_PLACEHOLDER.sub("{}", text).replace("%%", "%").split())


def betraying(block: list[ast.stmt], position: int, flags: list[str], is_branch: bool) -> list[str]:
    """The messages that cannot be logged unless `block[position]` runs too, best first."""
    words = [syntax.squashed(flag.rpartition(".")[2]) for flag in flags]
    found = []
    for step in (-1, 1):
        at = position + step
        while 0 <= at < len(block) and not (step < 0 and _may_leave(block[at])):
            for message, nested in _messages_under(block[at]):
                names_it = any(word in re.sub(r"[-_ ]", "", message.lower()) for word in words)
                distance = abs(at - position)
                # In a long or unconditional block, a message may be about anything.
                if (names_it and not nested) or (is_branch and distance <= (2 if nested else 4)):
                    found.append((nested, not names_it, distance, message))
            at += step
    found.sort()
    return [message for *rank, message in found if tuple(rank) == found[0][:3]]


def _messages_under(statement: ast.stmt) -> Iterator[tuple[str, bool]]:
    if message := message_of(statement):
        yield message, False
    elif isinstance(statement, ast.If):
        for branch in (statement.body, statement.orelse):
            # A branch that does more than log is about its own deed, unless its twin logs as well.
            if len(branch) == 1 or (statement.orelse and message_of(statement.body[0])):
                yield from ((message, True) for inner in branch if (message := message_of(inner)))


def _may_leave(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Return | ast.Continue | ast.Break) for node in ast.walk(statement))


def names_in_fallback(message: str) -> list[str]:
    """The flags that a message may say were given up: its first word, or a switch. Others are causes."""
    words = (
        re.findall(r"^--[\w-]+|^\w+_\w+|\bdisable[-_][\w-]+", message) if _GIVES_WAY.search(message) else []
    )
    return [word.removeprefix("--").replace("-", "_") for word in words]


def rewrites_seen(index: SourceIndex, notices: Sequence[str]) -> list[tuple[Flag, Site]]:
    """The rewrites whose log line is among these messages."""
    log = "\n".join({" ".join(notice.split()) for notice in notices})
    return [
        (flag, site)
        for flag in index.flags
        for site in flag.rewrites
        if site.log and any(_is_in(template, log) for template in (site.log, *site.other_logs))
    ]


def _is_in(template: str, log: str) -> bool:
    """Whether one line has every fixed part, in order."""
    parts = [part.strip() for part in template.split("{}")]
    longest = max(parts, key=len)
    if len(longest) < _LEAST_TEXT or longest not in log:
        return False
    return any(_has_in_order(line, parts) for line in log.split("\n") if longest in line)


def _has_in_order(line: str, parts: list[str]) -> bool:
    for part in parts:
        _, found, line = line.partition(part) if part else ("", " ", line)
        if not found:
            return False
    return True
