"""What names stand for."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import dataclass

from horus_rules.lang.ir import Scalar
from horus_rules.lang.source import Source, Syntax
from horus_rules.lang.types import Type


@dataclass(frozen=True, eq=False)
class Deferred:
    """A let, metric or argument. It is checked anew at each use, which gives it fresh variables."""

    body: Syntax
    scope: Scope


@dataclass(frozen=True, eq=False)
class Definition:
    parameters: dict[str, Type]
    body: Syntax
    scope: Scope


Binding = Scalar | Deferred | Definition


@dataclass(frozen=True, eq=False)
class Scope:
    source: Source
    names: ChainMap[str, Binding]

    def bind(self, names: dict[str, Binding]) -> Scope:
        return Scope(self.source, self.names.new_child(names))
