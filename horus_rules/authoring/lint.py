"""Finds the mistakes in rule files, and what is legal but probably not meant."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from horus_rules.authoring.lint_names import hiding_lets, unused_names
from horus_rules.authoring.lint_pairs import quadratic_pairs
from horus_rules.authoring.testing import check_test
from horus_rules.lang.blocks import Block
from horus_rules.lang.declarations import Rule, Test
from horus_rules.lang.ir import Const, Get, Op
from horus_rules.lang.parser import subtrees
from horus_rules.lang.program import Program, compile_program
from horus_rules.lang.reads import tables_read
from horus_rules.lang.source import Errors, Problem, RuleError, Source
from horus_rules.lang.traversal import walk

_DOCS = {"detects": "what it finds", "because": "why that costs throughput", "caveat": "when it is wrong"}
_IN_A_REMEDY = {
    "watch": "`watch METRIC falls` or `rises`",
    "risk": '`risk "what can go wrong"`',
    "answers": "`answers same`, `rounding` or `changed`",
}
_ABOUT_THE_BOUND = re.compile(r"\b(bound|estimat|sav|gain)", re.IGNORECASE)


@dataclass(frozen=True)
class Linted:
    files: int
    errors: list[Problem]
    warnings: list[Problem]


def lint(
    files: Sequence[Path],
    beside: Sequence[Path] = (),
    packs: Mapping[str, Path] | None = None,
    engine_sources: Sequence[Path] = (),
) -> Linted:
    """The files `beside` are compiled too, since these may name their rules, but earn no warnings."""
    sources = [*map(Source.read, files)]
    program = compile_program([*map(Source.read, beside), *sources], packs)
    errors = Errors()
    errors.add(RuleError(*program.problems))
    for test in (each for each in program.tests if each.scope.source in sources):
        with errors.caught():
            check_test(test, program)
    if engine_sources:
        from horus_rules.authoring.lint_engine import engine_problems

        rules = [rule for rule in program.rules.values() if rule.place.source in sources]
        errors.add(*(RuleError(*engine_problems(rules, path)) for path in engine_sources))
    warnings = [warning for source in sources for warning in warnings_in(program, source)]
    return Linted(len(sources), errors.problems, warnings)


def warnings_in(program: Program, source: Source) -> list[Problem]:
    """For one of the files that the program was compiled from, whether or not it has errors."""
    found: list[Problem] = []
    for module in (each for each in program.modules if each.scope.source.name == source.name):
        found += unused_names(module, program)
        for rule in (Block(syntax, module.scope) for syntax in module.all("rule")):
            found += hiding_lets(rule)
            if not rule.skipped:  # what seems to be lacking may be in a clause that could not be read
                found += [*_lacking_docs(rule), *_lacking_answers(rule), *_lacking_tests(rule, program.tests)]
    for checked in (rule for rule in program.rules.values() if rule.place.source.name == source.name):
        found += [*quadratic_pairs(checked), *_unasked_figures(checked), *_flags_as_typed(checked)]
    return RuleError(*found).problems


def _unasked_figures(rule: Rule) -> Iterator[Problem]:
    asks = rule.declared_needs or rule.guards or rule.subject.conditions
    if rule.when and not asks and tables_read(rule.when) & {"figures", "benchmarks"}:
        yield Problem(
            rule.place,
            f"`{rule.name}` is cleared on an input that lacks a figure in its `when`; "
            "declare a kind of `evidence` for that, and `needs` it",
        )


def _flags_as_typed(rule: Rule) -> Iterator[Problem]:
    for part in walk(rule.when or rule.bound):
        match part:
            case Op("==", (Get(column="name") as name, Const(str(word)))) if (
                name.table == "flags" and "-" in word
            ):
                meant = word.lstrip("-").replace("-", "_")
                yield Problem(rule.place, f'no flag is named "{word}"; write "{meant}"')


def _lacking_docs(rule: Block) -> Iterator[Problem]:
    if lacking := [word for word in _DOCS if not rule.all(word)]:
        fix = _listed([f'`{word} "{_DOCS[word]}"`' for word in lacking], "and")
        yield Problem(rule.place, f"`{rule.name}` is not fully documented; add {fix}")
    source = rule.scope.source
    explained = any(_ABOUT_THE_BOUND.search(source.place(caveat).text) for caveat in rule.all("caveat"))
    for bound in rule.all("bound"):
        if subtrees(bound)[0].data == "none" and not explained:
            message = (
                "findings with no bound cannot be ranked; give one, or say in `caveat` why no bound is honest"
            )
            yield Problem(source.place(bound), message)


def _lacking_answers(rule: Block) -> Iterator[Problem]:
    if rule.all("when") and not rule.all("otherwise"):
        message = f'`{rule.name}` gives no figure when it is cleared; add `else "..."` with what it measured'
        yield Problem(rule.place, message)
    if rule.all("when") and not rule.all("remedy"):
        yield Problem(rule.place, f'`{rule.name}` has no remedy; add `remedy NAME {{ advice "..." }}`')
    for remedy in (Block(clause, rule.scope) for clause in rule.all("remedy")):
        if lacking := [word for word in _IN_A_REMEDY if not remedy.all(word)]:
            named = _listed([f"`{word}`" for word in lacking], "or")
            fix = "; ".join(_IN_A_REMEDY[word] for word in lacking)
            yield Problem(remedy.place, f"the remedy `{remedy.name}` has no {named}; add {fix}")


def _lacking_tests(rule: Block, tests: list[Test]) -> Iterator[Problem]:
    expected = {clause.data for test in tests if test.rule == rule.name for clause in subtrees(test.syntax)}
    fires = ("finding", "fires") if rule.all("when") else ("needs", "asks")
    wanted = [fires, ("cleared", "stays silent")] if rule.all("when") else [fires]
    if lacking := [(answer, verb) for answer, verb in wanted if f"expect_{answer}" not in expected]:
        verbs = _listed([verb for _, verb in lacking], "or")
        fix = _listed([f"one with `expect {answer}`" for answer, _ in lacking], "and")
        yield Problem(rule.place, f"`{rule.name}` has no test in which it {verbs}; add {fix}")


def _listed(words: list[str], joiner: str) -> str:
    return f" {joiner} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
