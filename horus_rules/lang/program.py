"""Checks a set of rule files as a whole, before any trace is read."""

from collections import ChainMap
from dataclasses import dataclass, field
from functools import lru_cache

from horus_rules.errors import did_you_mean
from horus_rules.lang import ir
from horus_rules.lang.blocks import Block, printable
from horus_rules.lang.checker import anything, check
from horus_rules.lang.declarations import EvidenceKind, Lack, Metric, Rule
from horus_rules.lang.operators import condition, element_type, scalar
from horus_rules.lang.parser import parse_expression, parse_file, subtrees, tokens
from horus_rules.lang.rules import check_rule
from horus_rules.lang.scope import Binding, Deferred, Definition, Scope
from horus_rules.lang.source import Source, Syntax
from horus_rules.lang.types import NAMED_TYPES

_File = tuple[Scope, list[Syntax]]


@dataclass
class Program:
    rules: dict[str, Rule] = field(default_factory=dict)
    metrics: dict[str, Metric] = field(default_factory=dict)
    evidence: dict[str, EvidenceKind] = field(default_factory=dict)  # most basic first
    replaced: list[str] = field(default_factory=list)  # built-in rules that one of the user's has the name of
    shared: dict[str, Binding] = field(default_factory=dict)

    def check_query(self, text: str) -> ir.Value:
        def uniform(value: ir.Value) -> ir.Value:
            if isinstance(value, ir.Collection):
                element_type(value)
            return value

        source = Source("query", text)
        return check(parse_expression(source), Scope(source, ChainMap(self.shared)), uniform)


@lru_cache(maxsize=4)
def compile_program(
    library: tuple[Source, ...], built_in: tuple[Source, ...], own: tuple[Source, ...]
) -> Program:
    """The library's names, and every metric, are seen everywhere. A file's own names come first within it.

    Nothing that a user declares changes what a built-in rule means.
    """
    program = Program()
    built_in_files = [
        _declare(source, program.shared, exports_all=source in library) for source in (*library, *built_in)
    ]
    _check_files(program, built_in_files)
    program.shared = dict(program.shared)
    _check_files(program, [_declare(source, program.shared, exports_all=False) for source in own])
    return program


def _declare(source: Source, shared: dict[str, Binding], exports_all: bool) -> _File:
    own: dict[str, Binding] = {}
    scope, declarations = Scope(source, ChainMap(own, shared)), parse_file(source)
    for declaration in declarations:
        if declaration.data not in ("definition", "metric"):
            continue
        name = tokens(declaration)[0]
        if name in own:
            raise source.error(name, f"`{name}` is defined twice")
        is_metric = declaration.data == "metric"
        own[str(name)] = (
            Deferred(subtrees(Block(declaration, scope).one("value"))[0], scope)
            if is_metric
            else _definition(declaration, scope)
        )
        if exports_all or is_metric:
            shared[str(name)] = own[name]
    return scope, declarations


def _definition(declaration: Syntax, scope: Scope) -> Definition:
    *parameters, body = subtrees(declaration)
    types = {}
    for name, kind in map(tokens, parameters):
        if kind not in NAMED_TYPES:
            raise scope.source.error(kind, f"`{kind}` is not a type{did_you_mean(kind, NAMED_TYPES)}")
        if name in types:
            raise scope.source.error(name, f"there are two parameters named `{name}`")
        types[str(name)] = NAMED_TYPES[kind]
    return Definition(types, body, scope)


def _check_files(program: Program, files: list[_File]) -> None:
    def blocks(kind: str) -> list[Block]:
        found: dict[str, Block] = {}
        for block in (
            Block(each, scope) for scope, declarations in files for each in declarations if each.data == kind
        ):
            if earlier := found.get(block.name):
                message = (
                    f"`{block.name}` is already declared in {earlier.scope.source.name}; rename one of them"
                )
                raise block.scope.source.error(block.name, message)
            found[block.name] = block
        return list(found.values())

    for scope, _ in files:
        for definition in scope.names.maps[0].values():
            if isinstance(definition, Definition):
                parameters: dict[str, Binding] = {
                    name: ir.Var(kind) for name, kind in definition.parameters.items()
                }
                check(definition.body, scope.bind(parameters), anything)
    for block in blocks("evidence"):
        if block.name in program.evidence:
            raise block.scope.source.error(
                block.name, f"`{block.name}` is a built-in kind of evidence; rename yours"
            )
        program.evidence[str(block.name)] = _evidence_kind(block)
    for block in blocks("metric"):
        program.metrics[str(block.name)] = _metric(block, list(program.evidence))
    for block in blocks("rule"):
        if block.name in program.rules:
            program.replaced.append(str(block.name))
        program.rules[str(block.name)] = check_rule(block, list(program.evidence), list(program.metrics))


def _metric(block: Block, evidence_kinds: list[str]) -> Metric:
    value = check(subtrees(block.one("value"))[0], block.scope, lambda value: scalar(printable(value)))
    return Metric(
        str(block.name), block.text("meaning"), value, block.needs(evidence_kinds) | ir.evidence_read(value)
    )


def _evidence_kind(block: Block) -> EvidenceKind:
    lacks = []
    for clause in block.all("lacking") or [block.one("lacking")]:
        test, *subjects = subtrees(clause)
        subject, scope = block.subject(subjects[0] if subjects else None)
        lacks.append(Lack(subject, check(test, scope, condition)))
    return EvidenceKind(
        str(block.name), tuple(lacks), block.message(block.one("missing")), block.message(block.one("how"))
    )
