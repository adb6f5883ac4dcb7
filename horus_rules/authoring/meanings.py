"""What a name stands for, in words, for completion and hover."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from horus_rules.graph.members import Field, Many, Member
from horus_rules.graph.schema import NODES
from horus_rules.lang import outline
from horus_rules.lang.checker import resolve
from horus_rules.lang.functions import FUNCTIONS
from horus_rules.lang.ir import Collection, Record, Value
from horus_rules.lang.literals import WORDS
from horus_rules.lang.parser import tokens
from horus_rules.lang.program import Program
from horus_rules.lang.scope import Binding, Deferred, Definition, Named, Scope
from horus_rules.lang.source import Place, RuleError
from horus_rules.lang.types import NAMED_TYPES, Entity, Quantity, Type, type_of


@dataclass(frozen=True)
class Meaning:
    label: str
    detail: str = ""  # its type and unit, or how it is called
    doc: str = ""
    kind: str = "keyword"  # or field, function, variable, constant, collection, type, rule or word
    place: Place | None = None


def in_scope(scope: Scope) -> list[Meaning]:
    """The nearest names first."""
    nearest = dict.fromkeys(name for names in scope.names.maps for name in names)
    return [
        *(bound(name, scope.names[name]) for name in nearest),
        *collections(),
        *(Meaning(name, each.usage, each.doc, "function") for name, each in FUNCTIONS.items()),
        *(Meaning(word, typed(value.type), kind="word") for word, value in WORDS.items() if word.islower()),
        Meaning("None", "a missing value", kind="word"),
    ]


def members(value: Value | None) -> list[Meaning]:
    if isinstance(value, Record):
        return [Meaning(name, described(each), kind="field") for name, each in value.fields.items()]
    if value is None or isinstance(value, Collection) or not isinstance(value.type, Entity):
        return []
    return fields(NODES[value.type.table].members.values())


def fields(among: Iterable[Member]) -> list[Meaning]:
    return [Meaning(each.name, _member_type(each), _member_doc(each), "field") for each in among]


def types() -> list[Meaning]:
    return [Meaning(name, typed(kind), _node_doc(kind), "type") for name, kind in NAMED_TYPES.items()]


def typed(kind: Type) -> str:
    return f"{kind} ({kind.unit})" if isinstance(kind, Quantity) and kind.unit not in str(kind) else str(kind)


def described(value: Value | None) -> str:
    if isinstance(value, Collection):
        return f"a collection, each {described(value.branches[0].element)}"
    if isinstance(value, Record):
        return f"{value.type} of {', '.join(value.fields)}"
    return typed(value.type) if value else ""


def _member_type(member: Member) -> str:
    if isinstance(member, Field):
        return typed(type_of(member))
    if not isinstance(member, Many):
        return str(Entity(member.target))
    then = NODES[member.target].members.get(member.then or "")
    return f"a collection, each {_member_type(then) if then else Entity(member.target)}"


def _member_doc(member: Member) -> str:
    choices = f" One of {', '.join(member.choices)}." if isinstance(member, Field) and member.choices else ""
    return member.doc + choices + f" Needs `{member.evidence}`." * bool(member.evidence)


def _node_doc(kind: Type) -> str:
    return NODES[kind.table].doc if isinstance(kind, Entity) else ""


def collections() -> list[Meaning]:
    return [
        Meaning(table, "a collection, each " * (table != "run") + str(Entity(table)), node.doc, "collection")
        for table, node in NODES.items()
    ]


def bound(name: str, binding: Binding) -> Meaning:
    place, value = binding.place, binding.value if isinstance(binding, Named) else None
    if not isinstance(binding, Named):
        with suppress(RuleError):
            value = resolve(binding)
    text = place.source.text
    start = outline.line_start(text, place.start)
    opener = text[start : place.start].strip()
    comment = place.comment if opener in ("def", "let", "param", "metric") else ""
    if opener in ("let", "param"):  # short, and the best account of it
        written = Place(place.source, start, outline.around(outline.CLAUSE, outline.masked(text), start)[1])
        comment = f"{comment}\n\n```horus\n{written.text.strip()}\n```".lstrip()
    if isinstance(binding, Definition):
        heading = re.compile(r"\([^)]*\)").search(text, place.end)
        usage = name + " ".join(heading[0].split() if heading else [])
        return Meaning(name, usage + f" -> {described(value)}" * bool(value), comment, "function", place)
    if isinstance(binding, Deferred):
        return Meaning(
            name, described(value), comment if opener == "param" else binding.doc, "constant", place
        )
    return Meaning(name, described(value), comment, "variable", place)


def _declared(program: Program, kind: str) -> dict[str, Place]:
    named = ((tokens(each)[0], module) for module in program.modules for each in module.all(kind))
    return {str(name): module.scope.source.place(name) for name, module in named}


def evidence_kinds(program: Program) -> list[Meaning]:
    def doc(name: str) -> str:
        if not (kind := program.evidence.get(name)):
            return ""
        missing, how = (
            "".join(p if isinstance(p, str) else "…" for p in m) for m in (kind.missing, kind.how)
        )
        return f"Without it the input lacks {missing}. {how}"

    places = _declared(program, "evidence")
    return [Meaning(name, "a kind of evidence", doc(name), "word", place) for name, place in places.items()]


def rules(program: Program) -> list[Meaning]:
    titles = {name: rule.title for name, rule in program.rules.items()}
    places = _declared(program, "rule")
    return [Meaning(name, "a rule", titles.get(name, ""), "rule", place) for name, place in places.items()]
