"""Searches the rules' docs and the guides."""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from horus_rules.authoring.catalogue import RemedyDescription, RuleDescription, by_area, describe_rule
from horus_rules.lang.program import Program
from horus_rules.resources import GUIDES

_TITLE_WEIGHT = 4.0
_MOST_WORDS = 64
# BM25 favours rare words, and those of a question are rare in a manual.
_FILLER = re.compile(
    "a|about|am|an|and|any|are|as|at|be|by|can|could|did|do|does|for|from|get|has|have|how|i|if|in|is|it|its"
    "|know|me|my|not|of|on|or|our|s|should|so|t|than|that|the|there|this|to|too|we|what|when|where|which|why"
    "|will|with|would|you"
)


@dataclass(frozen=True)
class Passage:
    title: str
    source: str  # `rule NAME`, or `guide NAME`
    text: str


def search_runbooks(query: str, program: Program, limit: int = 5) -> list[Passage]:
    """Best first. `query` is plain text."""
    words = dict.fromkeys(
        word for word in re.findall(r"[^\W_]+", query.lower()) if not _FILLER.fullmatch(word)
    )
    if not words or limit < 1:
        return []
    passages = [
        *(passage for path in sorted(GUIDES.glob("*.md")) for passage in guide_passages(path)),
        *(_rule_passage(describe_rule(rule, program)) for rule in by_area(program)),
    ]
    return _ranked(passages, [*words][:_MOST_WORDS])[:limit]


def guide_passages(path: Path) -> Iterator[Passage]:
    """Its opening, and each section."""
    opening, *sections = re.split(r"^## ", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
    guide, _, text = opening.removeprefix("# ").partition("\n")
    yield Passage(guide, f"guide {path.stem}", without_links(text))
    for heading, _, text in (section.partition("\n") for section in sections):
        yield Passage(f"{guide}: {heading}", f"guide {path.stem}", without_links(text))


def _ranked(passages: list[Passage], words: Iterable[str]) -> list[Passage]:
    """Building the index takes a few milliseconds, so none is kept."""
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE passages USING fts5(title, text, tokenize = 'porter unicode61')")
        index.executemany(
            "INSERT INTO passages (rowid, title, text) VALUES (?, ?, ?)",
            ((row, each.title, each.text) for row, each in enumerate(passages)),
        )
        found = index.execute(
            "SELECT rowid FROM passages WHERE passages MATCH ? ORDER BY bm25(passages, ?, 1), rowid",
            (" OR ".join(f'"{word}"' for word in words), _TITLE_WEIGHT),
        )
        return [passages[row] for (row,) in found]


def _rule_passage(rule: RuleDescription) -> Passage:
    lines = [
        " ".join(filter(None, [rule.detects, rule.because])),
        rule.caveat and f"Caveat: {rule.caveat}",
        *map(_remedy_line, rule.remedies),
    ]
    return Passage(f"{rule.title} ({rule.rule})", f"rule {rule.rule}", "\n".join(filter(None, lines)))


def _remedy_line(remedy: RemedyDescription) -> str:
    changes = "; ".join(f"`{change}`" for change in remedy.changes)
    parts = [changes, remedy.advice, remedy.risk and f"Risk: {remedy.risk}"]
    return f"Remedy {remedy.name}: {' '.join(filter(None, parts))}"


def without_links(markdown: str) -> str:
    return re.sub(r"\[([^\[\]]+)\]\([^()\s]+\)", r"\1", markdown).strip()
