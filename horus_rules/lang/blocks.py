"""Reads the clauses between a pair of braces."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from lark import Token

from horus_rules.errors import did_you_mean
from horus_rules.graph.schema import NODES
from horus_rules.lang import ir
from horus_rules.lang.checker import check
from horus_rules.lang.declarations import Message, Sentence
from horus_rules.lang.ir import Branch, Collection, Value
from horus_rules.lang.operators import Mistake, condition, element_type
from horus_rules.lang.parser import split_message, subtrees, tokens, unquote
from horus_rules.lang.scope import Scope
from horus_rules.lang.source import Syntax
from horus_rules.lang.types import Entity

T = TypeVar("T")

WHOLE_RUN = Branch(ir.RUN)
_KEYWORDS = {"subject": "for", "meaning": "definition", "otherwise": "else", "show": "evidence"}


class Block:
    def __init__(self, syntax: Syntax, scope: Scope) -> None:
        self.name, self.scope, self._syntax = tokens(syntax)[0], scope, syntax

    def all(self, *kinds: str) -> list[Syntax]:
        return [clause for clause in subtrees(self._syntax) if clause.data in kinds]

    def optional(self, kind: str) -> Syntax | None:
        clauses = self.all(kind)
        if len(clauses) > 1:
            raise self.scope.source.error(
                clauses[1], f"`{self.name}` has a second `{_KEYWORDS.get(kind, kind)}`"
            )
        return clauses[0] if clauses else None

    def one(self, kind: str) -> Syntax:
        if clause := self.optional(kind):
            return clause
        raise self.scope.source.error(
            self.name, f"`{self.name}` has no `{_KEYWORDS.get(kind, kind)}`; add one"
        )

    def expression(self, kind: str, expect: Callable[[Value], T]) -> T | None:
        clause = self.optional(kind)
        return check(subtrees(clause)[0], self.scope, expect) if clause else None

    def word(self, token: Token, noun: str, choices: Sequence[str]) -> str:
        if token not in choices:
            raise self.scope.source.error(token, f"`{token}` is not {noun}{did_you_mean(token, choices)}")
        return str(token)

    def needs(self, kinds: list[str]) -> frozenset[str]:
        named = (token for clause in self.all("needs") for token in tokens(clause))
        return frozenset(self.word(token, "a kind of evidence", kinds) for token in named)

    def text(self, kind: str) -> str:
        return " ".join(unquote(string).strip() for string in tokens(subtrees(self.one(kind))[0]))

    def message(self, clause: Syntax) -> Message:
        """Adjacent strings are joined by a space."""
        parts: list[str | Value] = []
        for string in tokens(subtrees(clause)[0]):
            pieces = [" " if parts else "", *split_message(self.scope.source, string)]
            parts += (
                piece if isinstance(piece, str) else check(piece, self.scope, printable) for piece in pieces
            )
        return tuple(part for part in parts if part != "")

    def optional_message(self, kind: str) -> Message | None:
        return self.message(clause) if (clause := self.optional(kind)) else None

    def sentences(self, kind: str) -> tuple[Sentence, ...]:
        return tuple(
            Sentence(
                self.message(clause),
                next((check(g, self.scope, condition) for g in subtrees(clause)[1:]), None),
            )
            for clause in self.all(kind)
        )

    def subject(self, clause: Syntax | None) -> tuple[Branch, Scope]:
        """The rows of `for d in devices if ...`, and the scope in which `d` is one of them."""
        if not clause:
            return WHOLE_RUN, self.scope
        variable, table = tokens(clause)
        if table not in ("devices", "hosts", "servers"):
            hint = f"; loop over `d.{table}` inside a `let`" if table in NODES else ""
            raise self.scope.source.error(table, f"a rule runs over `devices`, `hosts` or `servers`{hint}")
        (rows,) = Collection.of(ir.Scan(str(table)), Entity(str(table))).branches
        scope = self.scope.bind({str(variable): rows.element})
        guards = tuple(check(guard, scope, condition) for guard in subtrees(clause))
        return Branch(rows.element, rows.generators, guards), scope


def printable(value: Value) -> Value:
    kind = element_type(value) if isinstance(value, Collection) else value.type
    if isinstance(kind, Entity):
        example = "`count(...)`" if isinstance(value, Collection) else f"its `.{NODES[kind.table].label}`"
        raise Mistake(f"{kind} cannot be printed; use a figure or a field, such as {example}")
    return value
