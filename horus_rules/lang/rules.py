"""Checks a `rule` block."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from lark import Token

from horus_rules.lang import ir
from horus_rules.lang.blocks import WHOLE_RUN, Block, plain_text
from horus_rules.lang.bounds import as_share_of
from horus_rules.lang.checker import anything, check
from horus_rules.lang.declarations import AREAS, BASES, Docs, Guard, Rule, Supersession
from horus_rules.lang.functions.intervals import events
from horus_rules.lang.ir import Const, Op, Scalar, Value
from horus_rules.lang.literals import CONFIDENCE
from horus_rules.lang.operators import Mistake, check_choice, condition, scalar
from horus_rules.lang.parameters import Overrides, check_parameter
from horus_rules.lang.parser import subtrees, tokens
from horus_rules.lang.recovery import names_declared
from horus_rules.lang.remedies import check_remedy
from horus_rules.lang.source import Errors, Syntax, assembled, every
from horus_rules.lang.types import Text


@dataclass
class Declared:
    """The names that a rule can refer to, even where what they name has a mistake."""

    rules: set[str] = field(default_factory=set)
    metrics: set[str] = field(default_factory=set)
    evidence: set[str] = field(default_factory=set)


def check_rule(block: Block, declared: Declared, overrides: Overrides) -> Rule:
    errors, parameters, subject = Errors(), [], WHOLE_RUN
    outer_names = len(block.scope.names.maps)

    def bind(name: Token, value: Value | None) -> None:
        if any(name in names for names in block.scope.names.maps[:-outer_names]):
            errors.add(block.scope.source.error(name, f"`{name}` is defined twice; rename one of them"))
        block.scope = block.scope.bind(name, value)

    for name in (name for place in block.skipped for name in names_declared(place.text, "let|param|for")):
        block.scope = block.scope.bind(Token("NAME", name, block.place.start), None)
        outer_names += 1
    for clause in block.all("param"):
        value = None
        with errors.caught():
            parameters.append(check_parameter(clause, block.scope, overrides, f"{block.name}."))
            value = parameters[-1].value
        bind(tokens(clause)[0], value)
    with errors.caught():
        subject = block.enter(block.optional("subject"))
    for clause in block.all("let"):
        value = None
        with errors.caught():
            value = check(subtrees(clause)[0], block.scope, anything)
        bind(tokens(clause)[0], value)

    only_asks = block.all("needs") and not block.all("when", "bound", "say")
    for required in ("area", *(() if only_asks else ("when", "bound", "say"))):
        errors.add(*[] if block.all(required) else [block.incomplete(f"has no `{required}`; add one")])
    with errors.caught():
        rule = assembled(
            Rule,
            name=lambda: str(block.name),
            place=lambda: block.place,
            area=lambda: block.choice("area", "an area", AREAS),
            title=lambda: block.text("title"),
            docs=lambda: _docs(block),
            parameters=lambda: tuple(parameters),
            declared_needs=lambda: block.needs(declared.evidence),
            guards=lambda: _guards(block),
            supersedes=lambda: _supersessions(block, declared),
            subject=lambda: subject,
            when=lambda: block.expression("when", condition),
            bound=lambda: block.expression("bound", as_share_of(scalar(subject.element))) or ir.MISSING,
            basis=lambda: block.choice("basis", "a basis", BASES) or BASES[0],
            confidence=lambda: block.expression("confidence", _confidence),
            say=lambda: block.sentences("say"),
            otherwise=lambda: block.sentences("otherwise"),
            warn=lambda: block.sentences("warn"),
            evidence=lambda: every(lambda c: check(subtrees(c)[0], block.scope, events), block.all("show")),
            remedies=lambda: every(
                lambda clause: check_remedy(Block(clause, block.scope), declared.metrics), block.all("remedy")
            ),
            syntax=lambda: block.syntax,
            scope=lambda: block.scope,
        )
    errors.raise_any()
    return rule


def joined_by(word: str, syntax: Syntax) -> Iterator[Syntax]:
    """The operands of a chain of `and` or of `or`."""
    if syntax.data == word:
        yield from (operand for side in subtrees(syntax) for operand in joined_by(word, side))
    else:
        yield syntax


def _docs(block: Block) -> Docs:
    references = tuple(plain_text(subtrees(clause)[0]) for clause in block.all("reference"))
    detects, because, caveat = every(block.optional_text, ("detects", "because", "caveat"))
    return Docs(detects, because, caveat, references)


def _guards(block: Block) -> tuple[Guard, ...]:
    written = [subtrees(clause)[0] for clause in block.all("applies")]
    every(lambda whole: check(whole, block.scope, condition), written)
    return tuple(
        Guard(block.scope.source.place(part).one_line, check(part, block.scope, condition))
        for whole in written
        for part in joined_by("and_", whole)
    )


def _supersessions(block: Block, declared: Declared) -> tuple[Supersession, ...]:
    return every(
        lambda named: Supersession(
            block.word(named[0], "a rule", declared.rules),
            block.scope.source.place(named[0]),
            block.guard(subtrees(named[1])),
        ),
        ((name, clause) for clause in block.all("supersedes") for name in tokens(clause)),
    )


def _confidence(value: Value) -> Scalar:
    match scalar(value):
        case Const(str(word)):
            check_choice(word, CONFIDENCE.choices)
        case Op("if", (_, chosen, other), Text()):
            _confidence(chosen)
            _confidence(other)
        case _:
            raise Mistake("confidence is high, medium or low, or a choice among them")
    return scalar(value)
