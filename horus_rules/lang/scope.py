"""What names stand for."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass

from lark import Token

from horus_rules.lang.ir import Value
from horus_rules.lang.source import Place, RuleError, Source, Syntax
from horus_rules.lang.types import Type


@dataclass(frozen=True, eq=False)
class Named:
    """A let, a loop variable or an argument. With no value its own text is at fault."""

    place: Place
    value: Value | None


@dataclass(eq=False)
class Deferred:
    """A metric or a file's parameter, which may be used above the place where it is declared."""

    place: Place
    doc: str
    work_out: Callable[[], Value]
    outcome: Value | RuleError | None = None

    def __getstate__(self) -> dict[str, object]:
        """Only what has been worked out is cached."""
        return vars(self) | {"work_out": None}


@dataclass(frozen=True)
class Annotation:
    type: Type
    many: bool

    def __str__(self) -> str:
        return f"a collection in which each is {self.type}" if self.many else str(self.type)


@dataclass(eq=False)
class Definition:
    place: Place
    parameters: dict[Token, Annotation]
    result: Annotation | None
    body: Syntax
    scope: Scope
    outcome: Value | RuleError | None = None  # of its body, checked on stand-ins for the arguments


Binding = Named | Deferred | Definition


@dataclass(frozen=True)
class Seen:
    """An expression that was checked, for lint. With no value it had a mistake."""

    syntax: Syntax
    scope: Scope
    value: Value | None


@dataclass(frozen=True, eq=False)
class Scope:
    source: Source
    names: ChainMap[str, Binding]
    seen: list[Seen] | None = None

    def bind(self, name: Token, value: Value | None) -> Scope:
        named: dict[str, Binding] = {str(name): Named(self.source.place(name), value)}
        return Scope(self.source, self.names.new_child(named), self.seen)

    def find(self, name: str) -> Binding | None:
        """`names.get`, which is slow for the checker's tens of thousands of names."""
        name = str(name)  # a token is compared in Python
        for names in self.names.maps:
            if name in names:
                return names[name]
        return None
