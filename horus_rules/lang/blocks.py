"""Reads the clauses between a pair of braces."""

from collections.abc import Callable, Iterable
from collections.abc import Collection as Names
from typing import TypeVar

from lark import Token

from horus_rules.errors import did_you_mean
from horus_rules.graph.schema import NODES
from horus_rules.lang import ir
from horus_rules.lang.checker import check
from horus_rules.lang.declarations import Message, Sentence
from horus_rules.lang.ir import Branch, Collection, Record, Scalar, Value
from horus_rules.lang.operators import Mistake, condition, element_type
from horus_rules.lang.parser import parse_file, split_message, subtrees, tokens, unquote
from horus_rules.lang.scope import Scope
from horus_rules.lang.source import Place, RuleError, Syntax, assembled, every
from horus_rules.lang.types import Entity

T = TypeVar("T")

WHOLE_RUN = Branch(ir.RUN)
# All rules loop with the same variables, so that their equal expressions are checked once.
SUBJECTS = {table: Collection.of(ir.Scan(table)).branches[0] for table in ("devices", "hosts", "servers")}
_KEYWORDS = {"subject": "for", "meaning": "definition", "otherwise": "else", "show": "evidence"}


class Block:
    def __init__(self, syntax: Syntax, scope: Scope) -> None:
        self.name, self.scope, self.syntax = tokens(syntax)[0], scope, syntax
        self.place = scope.source.place(self.name)

    @property
    def skipped(self) -> list[Place]:
        """Its clauses that could not be parsed."""
        whole = self.scope.source.place(self.syntax)
        return [
            each for each in parse_file(self.scope.source).skipped if whole.start < each.start < whole.end
        ]

    def all(self, *kinds: str) -> list[Syntax]:
        return [clause for clause in subtrees(self.syntax) if clause.data in kinds]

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
        raise self.incomplete(f"has no `{_KEYWORDS.get(kind, kind)}`; add one")

    def incomplete(self, message: str) -> RuleError:
        return RuleError() if self.skipped else self.place.error(f"`{self.name}` {message}")

    def expression(self, kind: str, expect: Callable[[Value], T]) -> T | None:
        clause = self.optional(kind)
        return check(subtrees(clause)[0], self.scope, expect) if clause else None

    def word(self, token: Token, noun: str, choices: Names[str]) -> str:
        if token not in choices:
            raise self.scope.source.error(token, f"`{token}` is not {noun}{did_you_mean(token, choices)}")
        return str(token)

    def choice(self, kind: str, noun: str, choices: Names[str]) -> str | None:
        return self.word(tokens(clause)[0], noun, choices) if (clause := self.optional(kind)) else None

    def needs(self, kinds: Names[str]) -> frozenset[str]:
        named = (token for clause in self.all("needs") for token in tokens(clause))
        return frozenset(every(lambda token: self.word(token, "a kind of evidence", kinds), named))

    def optional_text(self, kind: str) -> str | None:
        return plain_text(subtrees(clause)[0]) if (clause := self.optional(kind)) else None

    def text(self, kind: str) -> str:
        return plain_text(subtrees(self.one(kind))[0])

    def written(self, clause: Syntax) -> str:
        """What follows its keyword, on one line."""
        return self.scope.source.place(clause).one_line.removeprefix(clause.data).strip()

    def message(self, clause: Syntax) -> Message:
        """Adjacent strings are joined by a space."""

        def part(piece: str | Syntax) -> str | Value:
            return piece if isinstance(piece, str) else check(piece, self.scope, printable)

        strings = every(
            lambda string: every(part, split_message(self.scope.source, string)), tokens(subtrees(clause)[0])
        )
        return tuple(each for parts in strings for each in (" ", *parts) if each != "")[1:]

    def optional_message(self, kind: str) -> Message | None:
        return self.message(clause) if (clause := self.optional(kind)) else None

    def guard(self, written: Iterable[Syntax]) -> Scalar | None:
        return next((check(each, self.scope, condition) for each in written), None)

    def sentences(self, kind: str) -> tuple[Sentence, ...]:
        return every(
            lambda clause: assembled(
                Sentence, message=lambda: self.message(clause), guard=lambda: self.guard(subtrees(clause)[1:])
            ),
            self.all(kind),
        )

    def enter(self, clause: Syntax | None) -> Branch:
        """The rows of `for d in devices if ...`. From here on `d` is one of them."""
        if not clause:
            return WHOLE_RUN
        variable, table = tokens(clause)
        if table not in SUBJECTS:
            self.scope = self.scope.bind(variable, None)
            hint = f"; loop over `d.{table}` inside a `let`" if table in NODES else ""
            raise self.scope.source.error(table, f"a rule runs over `devices`, `hosts` or `servers`{hint}")
        rows = SUBJECTS[table]
        self.scope = self.scope.bind(variable, rows.element)
        return rows.giving(rows.element, *filter(None, [self.guard(subtrees(clause))]))


def plain_text(strings: Syntax) -> str:
    return " ".join(unquote(string).strip() for string in tokens(strings))


def printable(value: Value) -> Value:
    one = value.branches[0].element if isinstance(value, Collection) else value
    if isinstance(one, Record):
        raise Mistake(f"{one.type} cannot be printed; use one of {', '.join(one.fields)}")
    kind = element_type(value) if isinstance(value, Collection) else value.type
    if isinstance(kind, Entity):
        example = "`count(...)`" if isinstance(value, Collection) else f"its `.{NODES[kind.table].label}`"
        raise Mistake(f"{kind} cannot be printed; use a figure or a field, such as {example}")
    return value
