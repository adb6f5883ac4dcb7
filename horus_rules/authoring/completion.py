"""What can stand at a position in a rule file or a query, and what the name that stands there means."""

import re
from collections import ChainMap
from collections.abc import Iterable

from horus_rules.authoring import meanings
from horus_rules.authoring.cursor import Cursor
from horus_rules.authoring.meanings import Meaning as Completion
from horus_rules.authoring.testing.description import BY_WORD
from horus_rules.graph.members import Field, Node
from horus_rules.lang import outline
from horus_rules.lang.blocks import SUBJECTS
from horus_rules.lang.declarations import ANSWERS, AREAS, BASES, COSTS
from horus_rules.lang.ir import Collection
from horus_rules.lang.modules import Loader, Module
from horus_rules.lang.program import Program
from horus_rules.lang.scope import Scope
from horus_rules.lang.source import Errors, Place, Source
from horus_rules.lang.types import Text

__all__ = ["Completion", "complete", "complete_query", "meaning_at"]

# By how the clause reads up to the name.
_FIXED_WORDS = {
    "area": AREAS,
    "basis": BASES,
    "cost": COSTS,
    "answers": ANSWERS,
    r"for\s+\w+": ("in",),
    "applies": ("if",),
    r"watch\s+\w+": ("falls", "rises"),
    "vllm|sglang": ("set", "unset", "patch"),
    "expect": ("finding", "cleared", "needs", "says", "remedy", "no", "hides", "that"),
    r"expect\s+no": ("remedy",),
    r"expect\s+finding(?:.*[%\]]|.*\b(?:high|medium|low))?": ("bound", "within", "confidence", "ranks"),
}
_NEW_NAME = r"let|param|def|rule|metric|remedy|kernel|(?:vllm|sglang)\s+(?:un)?set|.*\b(?:for|as)"
_LIST = r"(?:\s+\w+\s*,)*"
_BETWEEN_VALUES = ("and", "or", "not", "in", "is", "if", "else", "for", "by")
_BEFORE_VALUES = (
    "|".join(_BETWEEN_VALUES) + "|when|bound|confidence|evidence|value|lacking|that|within|search|to"
)
_AFTER_VALUE = re.compile(rf'(?:[%")\]]|\b(?!(?:{_BEFORE_VALUES})\b)\w+)\s+$')
_COMPARED = re.compile(r'(?:[=!]=|(?:\bnot\s+)?\bin\s*\[(?:\s*"~*"\s*,)*)\s*$')


def complete_query(program: Program, text: str, offset: int) -> list[Completion]:
    """Each label replaces the letters, digits and underscores just before `offset`, and starts with them."""
    cursor = Cursor(Scope(Source("query", text), ChainMap(program.shared)), offset)
    return _matching(cursor, _choices(cursor) if cursor.literal else _in_expression(cursor))


def complete(program: Program, cursor: Cursor) -> list[Completion]:
    """In a file. An editor narrows them to what has been typed."""
    return _unique(_candidates(program, cursor))


def meaning_at(program: Program, cursor: Cursor) -> Completion | None:
    start, end = cursor.word
    word, is_called = cursor.text[start:end], cursor.bare[end:].lstrip().startswith("(")
    if not word or cursor.literal:
        return None
    if (origin := _origin(cursor)) and not re.search(r"\bimport\b", cursor.before + word):
        source = origin.scope.source
        return Completion(word, "a file", source.name, "word", Place(source, 0, 0))
    if (binding := cursor.scope.names.get(word)) and (binding.place.start, binding.place.source.text) == (
        start,
        cursor.text,
    ):
        return meanings.bound(word, binding)
    named = [each for each in _candidates(program, cursor) if each.label == word and each.detail]
    return min(named, key=lambda each: (each.kind == "function") != is_called, default=None)


def _candidates(program: Program, cursor: Cursor) -> list[Completion]:
    def follows(pattern: str) -> bool:
        return bool(re.fullmatch(rf"(?s)\s*(?:{pattern})\s*", cursor.before))

    if cursor.literal:
        return _choices(cursor)
    if cursor.in_placeholder:
        return _in_expression(cursor)
    if _starts_clause(cursor):
        in_given = cursor.block == "given" or follows(r"given\b.*")
        return _words(outline.KEYWORDS.get(cursor.block, ()), "keyword") + _nodes() * in_given
    if follows(r"from\b.*"):
        origin = _origin(cursor)
        return [meanings.bound(*each) for each in origin.declared.items()] if origin else []
    if cursor.block == "given" or (cursor.block == "test" and follows(r"given\b.*")):
        return _in_given(cursor)
    if follows(rf"(?:expect\s+)?needs{_LIST}"):
        return meanings.evidence_kinds(program)
    if follows(rf'supersedes{_LIST}|expect\s+hides|test\s*"~*"\s*for'):
        return meanings.rules(program)
    if follows("watch"):
        return [each for each in meanings.in_scope(cursor.outer) if each.label in program.declared.metrics]
    if follows(r"def\s+\w+\s*\((?:[^)]*:|[^)]*\)\s*->)\s*\[?"):
        return meanings.types()
    if follows(r"for\s+\w+\s+in") and cursor.block == "rule":
        return [each for each in meanings.collections() if each.label in SUBJECTS]
    if cursor.block == "test" and follows(r"set|expect\s+(?:no\s+)?remedy"):
        return _of_tested_rule(program, cursor, parameters=follows("set"))
    for pattern, words in _FIXED_WORDS.items():
        if follows(pattern):
            return _words(words)
    return [] if follows(_NEW_NAME) else _in_expression(cursor)


def _in_expression(cursor: Cursor) -> list[Completion]:
    before = cursor.before.rstrip()
    if before.endswith("."):
        return meanings.members(cursor.operand(cursor.clause[0] + len(before) - 1))
    if _AFTER_VALUE.search(cursor.before):
        return _words(_BETWEEN_VALUES, "keyword")
    return meanings.in_scope(cursor.scope) + _words(["not"], "keyword")


def _starts_clause(cursor: Cursor) -> bool:
    """First on its line or in its block, with nothing left open above it."""
    line = max(outline.line_start(cursor.bare, cursor.offset), cursor.clause[0])
    if cursor.bare[line : cursor.word[0]].strip():
        return False
    above = cursor.bare[:line].rstrip()
    is_open = bool(cursor.brackets) or re.search(r"(?:[-+*/<>=,.]|\b(?:and|or|not|in|if|else))\Z", above[-9:])
    return not is_open


def _choices(cursor: Cursor) -> list[Completion]:
    """Inside a string that a field with few values is compared with, or that a test gives it."""
    assert cursor.literal
    before = cursor.bare[cursor.clause[0] : cursor.literal.start()]
    if cursor.literal[0][0] not in "\"'":
        return []
    if (node := _open_node(cursor)) and (argument := re.search(r"(\w+)\s*:\s*$", before)):
        member = node.members.get(argument[1])
        return _words(member.choices if isinstance(member, Field) else ())
    value = cursor.operand(cursor.clause[0] + found.start()) if (found := _COMPARED.search(before)) else None
    kind = value.type if value and not isinstance(value, Collection) else None
    return _words(kind.choices if isinstance(kind, Text) else ())


def _in_given(cursor: Cursor) -> list[Completion]:
    if not cursor.brackets:
        return _nodes() + _words(["baseline", "file"] * (cursor.before.strip() == "given"), "keyword")
    if (node := _open_node(cursor)) and cursor.before.rstrip()[-1] in "(,":
        return meanings.fields(node.fields)
    return _in_expression(cursor)


def _open_node(cursor: Cursor) -> Node | None:
    if cursor.block not in ("test", "given") or not cursor.brackets:
        return None
    word = re.search(r"(\w*)\s*$", cursor.bare[cursor.clause[0] : cursor.brackets[-1]])
    return BY_WORD.get(word[1]) if word else None


def _nodes() -> list[Completion]:
    nodes = [Completion(word, f"a {node.name}", node.doc, "type") for word, node in BY_WORD.items()]
    return nodes + _words(["repeat"], "keyword")


def _of_tested_rule(program: Program, cursor: Cursor, parameters: bool) -> list[Completion]:
    headings = re.findall(r'\btest\s*"~*"\s*for\s+(\w+)', cursor.bare[: cursor.offset])
    if not headings or not (rule := program.rules.get(headings[-1])):
        return []
    if parameters:
        return [
            meanings.bound(each.place.text, rule.scope.names[each.place.text]) for each in rule.parameters
        ]
    return [Completion(each.name, "a remedy", "", "word", each.place) for each in rule.remedies]


def _origin(cursor: Cursor) -> Module | None:
    """The file that the import under the cursor names. It is loaded apart: the import may be unfinished."""
    if not (found := re.match(r"\s*from\s+[\w.]+", cursor.bare[slice(*cursor.clause)])):
        return None
    alone = Source(cursor.outer.source.name, f"{found[0]} import anything")
    modules = Loader(dict(cursor.outer.names.maps[-1]), cursor.packs, {}, Errors(), {}).load((alone,))
    return modules[1] if len(modules) > 1 else None


def _words(words: Iterable[str], kind: str = "word") -> list[Completion]:
    return [Completion(word, kind=kind) for word in words]


def _matching(cursor: Cursor, found: list[Completion]) -> list[Completion]:
    typed = cursor.text[cursor.word[0] : cursor.offset]
    return _unique([each for each in found if each.label.startswith(typed)])


def _unique(found: list[Completion]) -> list[Completion]:
    """The nearest of each name. A function is apart, since a let of its name does not hide it."""
    nearest: dict[tuple[str, bool], Completion] = {}
    for each in found:
        nearest.setdefault((each.label, each.kind == "function"), each)
    return list(nearest.values())
