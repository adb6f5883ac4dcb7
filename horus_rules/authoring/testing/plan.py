"""Checks a `test` block, and gives what is needed to run it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lark import Token

from horus_rules.authoring.testing.description import Item, read_description
from horus_rules.authoring.testing.draft import Draft
from horus_rules.authoring.testing.expansion import Expansion
from horus_rules.authoring.testing.expectations import Expectation, read_expectation
from horus_rules.errors import HorusError, did_you_mean
from horus_rules.graph.window import Window
from horus_rules.lang.blocks import Block
from horus_rules.lang.declarations import Rule, Test
from horus_rules.lang.parameters import check_parameter
from horus_rules.lang.parser import subtrees, tokens, unquote
from horus_rules.lang.program import Program, with_parameters
from horus_rules.lang.source import Errors, Place, RuleError, Source, Syntax, assembled, every


@dataclass(frozen=True)
class Given:
    """Files, or else a description."""

    place: Place
    files: tuple[Path, ...] = ()
    items: tuple[Item, ...] = ()


@dataclass(frozen=True)
class Plan:
    given: Given
    baseline: Given | None
    window: Window
    expectations: tuple[Expectation, ...]


def check_test(test: Test, program: Program) -> None:
    """Raises `RuleError` for the test's mistakes, without running its rule or reading its files."""
    errors = Errors()
    with errors.caught():
        read_overrides(test, program)
    with errors.caught():
        plan = read_plan(test, program)
        every(lambda given: Draft(Expansion(given.items)), filter(None, (plan.given, plan.baseline)))
    errors.raise_any()


def read_plan(test: Test, program: Program) -> Plan:
    block = Block(test.syntax, test.scope)
    return assembled(
        Plan,
        given=lambda: _given(block, block.all("given") or [block.one("given")]),
        baseline=lambda: _given(block, clauses) if (clauses := block.all("given_baseline")) else None,
        window=lambda: _window(block),
        expectations=lambda: _expectations(block, _rule(test, program), program),
    )


def read_overrides(test: Test, program: Program) -> dict[str, Source]:
    """By the names that the settings use."""
    block, prefix = Block(test.syntax, test.scope), f"{test.rule}."
    known = {each.name: each for each in program.parameters if "." not in each.name}
    known |= {each.name.removeprefix(prefix): each for each in _rule(test, program).parameters}

    def override(clause: Syntax) -> tuple[str, Source]:
        name, value = tokens(clause)[0], block.scope.source.place(subtrees(clause)[0])
        if name not in known:
            message = f"`{name}` is not a parameter of `{test.rule}` or of a file{did_you_mean(name, known)}"
            raise block.scope.source.error(name, message)
        parameter, given = known[name], Source(str(value), value.text)
        module = next(each for each in program.modules if each.scope.source == parameter.place.source)
        in_rule = parameter.name.startswith(prefix)
        clauses = subtrees(program.rules[test.rule].syntax) if in_rule else module.all("param")
        declared = next(each for each in clauses if each.data == "param" and tokens(each)[0] == name)
        scope = program.rules[test.rule].scope if in_rule else module.scope
        try:
            check_parameter(declared, scope, {str(name): given})
        except RuleError as error:
            raise RuleError(*(replace(problem, place=value) for problem in error.problems)) from None
        return parameter.name, given

    return dict(every(override, block.all("override")))


def with_own_parameters(rule: Rule, program: Program, overrides: dict[str, Source]) -> Program:
    return replace(program, rules=program.rules | {rule.name: with_parameters(rule, program, overrides)})


def _rule(test: Test, program: Program) -> Rule:
    if test.rule not in program.rules:  # its own mistakes are reported where it is
        raise RuleError
    return program.rules[test.rule]


def _given(block: Block, clauses: Sequence[Syntax]) -> Given:
    source, written = block.scope.source, [part for clause in clauses for part in subtrees(clause)]
    fixtures = [part for part in written if part.data == "fixture"]
    if fixtures and len(fixtures) < len(written):
        raise source.error(fixtures[0], "a run is either files or a description; drop one of them")

    def located(name: Token) -> Path:
        path = Path(source.name).parent / unquote(name)
        try:
            path.stat()
        except (OSError, ValueError):
            raise source.error(
                name, f"there is no file {path}; paths count from this file's folder"
            ) from None
        return path

    if fixtures:
        return Given(source.place(fixtures[0]), every(located, (t for f in fixtures for t in tokens(f))))
    return Given(source.place(clauses[0]), items=read_description(written, block.scope))


def _window(block: Block) -> Window:
    if not (clause := block.optional("window")):
        return Window("auto")
    try:
        return Window.parse(unquote(tokens(clause)[0]))
    except HorusError as error:
        raise block.scope.source.error(tokens(clause)[0], str(error)) from None


def _expectations(block: Block, rule: Rule, program: Program) -> tuple[Expectation, ...]:
    clauses = [clause for clause in subtrees(block.syntax) if clause.data.startswith("expect_")]
    if not clauses:
        raise block.incomplete("expects nothing; add `expect finding`, `expect cleared` or `expect needs`")
    return every(lambda clause: read_expectation(clause, block, rule, program), clauses)
