"""Checks a set of rule files as a whole, before any trace is read."""

import functools
import graphlib
import sys
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path

import lark

from horus_rules import cache
from horus_rules.errors import HorusError, did_you_mean
from horus_rules.lang import compiled, ir
from horus_rules.lang.blocks import Block
from horus_rules.lang.checker import check, resolve
from horus_rules.lang.declarations import EvidenceKind, Lack, Metric, Parameter, Rule, Test
from horus_rules.lang.functions.columns import Columns
from horus_rules.lang.modules import SUFFIX, Loader, Module
from horus_rules.lang.operators import condition, scalar
from horus_rules.lang.parameters import Overrides
from horus_rules.lang.parser import parse_expression, subtrees, tokens, unquote
from horus_rules.lang.reads import evidence_read
from horus_rules.lang.rules import Declared, check_rule
from horus_rules.lang.scope import Binding, Deferred, Named, Scope
from horus_rules.lang.source import Errors, Problem, RuleError, Source, Syntax, assembled, every
from horus_rules.resources import LIBRARY, RULES


@dataclass
class Program:
    rules: dict[str, Rule] = field(default_factory=dict)
    metrics: dict[str, Metric] = field(default_factory=dict)
    evidence: dict[str, EvidenceKind] = field(default_factory=dict)  # most basic first
    parameters: list[Parameter] = field(default_factory=list)
    tests: list[Test] = field(default_factory=list)  # in the files that were given
    replaced: list[str] = field(default_factory=list)  # built-in rules that one of the user's has the name of
    shared: dict[str, Binding] = field(default_factory=dict)
    declared: Declared = field(default_factory=Declared)
    modules: list[Module] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    packs: dict[str, Path] = field(default_factory=dict)  # each one's folder

    def sound(self) -> "Program":
        if self.problems:
            raise RuleError(*self.problems)
        return self

    def rule(self, name: str) -> Rule:
        if name not in self.rules:
            hint = did_you_mean(name, self.rules)
            raise HorusError(
                f"There is no rule `{name}`{hint if hint.endswith('?') else '; `rules list` names them.'}"
            )
        return self.rules[name]

    def check_query(self, text: str) -> ir.Value:
        source = Source("query", text)
        return check(parse_expression(source), Scope(source, ChainMap(self.shared)), _uniform)


def compile_program(
    given: Sequence[Source] = (), packs: Mapping[str, Path] | None = None, overrides: Overrides | None = None
) -> Program:
    """The built-in rules and the given files, with what could be checked and the problems of the rest.

    Nothing that a user declares changes what a built-in rule means. A given file that is itself built in
    stands in for the shipped one.
    """
    by_path = {Path(source.name).resolve(): source for source in given}
    shipped = tuple(by_path.pop(path, source) for path, source in _built_in_sources().items())
    base, changed = _shipped(shipped, ()), overrides or {}
    if of_files := [
        (p.name, changed[p.name]) for p in base.parameters if p.name in changed and "." not in p.name
    ]:
        base = _shipped(shipped, tuple(of_files))
    program = Program(*map(copy, vars(base).values()))
    program.declared = Declared(*map(copy, vars(base.declared).values()))
    program.packs |= packs or {}
    for name in {name.partition(".")[0] for name in changed if "." in name} & program.rules.keys():
        try:
            program.rules[name] = with_parameters(program.rules[name], program, changed)
        except RuleError as error:
            program.problems += error.problems
    rechecked = {each.name: each for rule in program.rules.values() for each in rule.parameters}
    program.parameters = [rechecked.get(each.name, each) for each in program.parameters]
    _extend(program, Loader(program.shared, program.packs, changed, Errors()), (*by_path.values(),))
    return program


def with_parameters(rule: Rule, program: Program, overrides: Overrides) -> Rule:
    """Checks one rule again, with other values for its own parameters."""
    module = next(each for each in program.modules if each.scope.source == rule.scope.source)
    return check_rule(Block(rule.syntax, module.scope), program.declared, overrides)


@functools.cache
def _built_in_sources() -> dict[Path, Source]:
    """Without their tests, which come last in each file and would take as long to parse as the rules."""
    whole = {path: Source.read(path) for path in sorted(RULES.resolve().rglob(f"*{SUFFIX}"))}
    return {path: replace(each, text=each.text.partition('\ntest "')[0]) for path, each in whole.items()}


@functools.lru_cache(maxsize=8)
def _shipped(sources: tuple[Source, ...], overrides: tuple[tuple[str, Source], ...]) -> Program:
    """Kept on disk too, unless one of them is being edited."""
    name = cache.key(sources, overrides, lark.__version__, sys.version) + ".rules"
    if saved := compiled.load(name, Program):
        return saved
    program, folder = Program(), LIBRARY.resolve()
    library = [source for source in sources if Path(source.name).resolve().parent == folder]
    library.sort(key=lambda source: Path(source.name).stem != "evidence")  # the most basic kinds come first
    rest = tuple(source for source in sources if source not in library)
    _extend(program, Loader(program.shared, {}, dict(overrides), Errors()), rest, tuple(library))
    if not program.problems and sources == (*_built_in_sources().values(),):
        (cache.store_object if overrides else compiled.store)(name, program)
    return program


def _extend(
    program: Program, loader: Loader, sources: tuple[Source, ...], library: tuple[Source, ...] = ()
) -> None:
    modules, errors, declared = loader.load(sources, library), loader.errors, program.declared
    running, built_in_evidence = [module for module in modules if module.runs], set(declared.evidence)
    declared.rules.update(*(module.names("rule") for module in running))
    declared.metrics.update(*(module.names("metric") for module in modules))
    declared.evidence.update(*(module.names("evidence") for module in modules))

    for binding in (each for module in modules for each in module.declared.values()):
        with errors.caught():
            if not isinstance(binding, Named):
                resolve(binding)
    for block in _blocks(modules, "evidence", errors):
        with errors.caught():
            if block.name in built_in_evidence:
                raise block.place.error(f"`{block.name}` is a built-in kind of evidence; rename yours")
            program.evidence[str(block.name)] = _evidence_kind(block)
    for block in _blocks(modules, "metric", errors):
        with errors.caught():
            program.metrics[str(block.name)] = _metric(block, declared)
    for block in _blocks(running, "rule", errors):
        program.replaced += [str(block.name)] * (block.name in program.rules)
        with errors.caught():
            program.rules[str(block.name)] = rule = check_rule(block, declared, loader.overrides)
            loader.parameters += rule.parameters
    for block in (Block(syntax, module.scope) for module in running for syntax in module.all("test")):
        with errors.caught():
            rule_name = block.word(tokens(block.syntax)[1], "a rule", declared.rules)
            program.tests.append(Test(unquote(block.name), rule_name, block.syntax, block.scope))
    with errors.caught():
        _check_no_cycle(program.rules)
    program.parameters += loader.parameters
    program.modules += modules
    program.problems += errors.problems


def _blocks(modules: list[Module], kind: str, errors: Errors) -> Iterator[Block]:
    found: dict[str, Block] = {}
    for block in (Block(syntax, module.scope) for module in modules for syntax in module.all(kind)):
        if (earlier := found.setdefault(block.name, block)) is block:
            yield block
        elif kind != "metric" or earlier.scope is not block.scope:
            errors.add(
                block.place.error(f"`{block.name}` is already declared at {earlier.place}; rename one")
            )


def _check_no_cycle(rules: dict[str, Rule]) -> None:
    hides = {name: {each.rule: each.place for each in rule.supersedes} for name, rule in rules.items()}
    try:
        graphlib.TopologicalSorter(hides).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        message = f"these rules would hide one another: {' supersedes '.join(cycle)}; drop one link"
        raise hides[cycle[0]][cycle[1]].error(message) from None


def _metric(block: Block, declared: Declared) -> Metric:
    binding = block.scope.names[block.name]
    if not isinstance(binding, Deferred):
        raise RuleError
    value = scalar(resolve(binding))
    return Metric(str(block.name), binding.doc, value, block.needs(declared.evidence) | evidence_read(value))


def _evidence_kind(block: Block) -> EvidenceKind:
    def lack(clause: Syntax) -> Lack:
        (test, *subjects), inside = subtrees(clause), copy(block)
        subject = inside.enter(subjects[0] if subjects else None)
        return Lack(subject, check(test, inside.scope, condition))

    return assembled(
        EvidenceKind,
        name=lambda: str(block.name),
        lacks=lambda: every(lack, block.all("lacking") or [block.one("lacking")]),
        missing=lambda: block.message(block.one("missing")),
        how=lambda: block.message(block.one("how")),
    )


def _uniform(value: ir.Value) -> ir.Value:
    if isinstance(value, ir.Collection):
        Columns(value, [branch.element for branch in value.branches])
    return value
