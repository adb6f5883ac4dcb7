"""Checks a `rule` block."""

from collections.abc import Callable

from horus_rules.lang import ir
from horus_rules.lang.blocks import Block, printable
from horus_rules.lang.checker import CONFIDENCE, anything, check
from horus_rules.lang.declarations import AREAS, BASES, FlagChange, KernelTemplate, Remedy, Rule
from horus_rules.lang.functions import events
from horus_rules.lang.ir import Collection, Const, Op, Scalar, Value
from horus_rules.lang.operators import Mistake, check_choice, condition, scalar
from horus_rules.lang.parser import subtrees, tokens
from horus_rules.lang.scope import Deferred
from horus_rules.lang.source import Syntax
from horus_rules.lang.types import DURATION, NOTHING, SHARE, Text

# A rule about a trace that shows no serving at all has nothing to clear.
ALWAYS_NEEDED = "serving"


def check_rule(block: Block, evidence_kinds: list[str], metrics: list[str]) -> Rule:
    area = block.word(tokens(block.one("area"))[0], "an area", AREAS)
    subject, block.scope = block.subject(block.optional("subject"))
    for let in block.all("let"):
        check(subtrees(let)[0], block.scope, anything)
        block.scope = block.scope.bind({str(tokens(let)[0]): Deferred(subtrees(let)[0], block.scope)})

    declared = block.needs(evidence_kinds)
    only_asks = declared and not block.all("when", "bound", "say")
    for required in () if only_asks else ("when", "bound"):
        block.one(required)
    if not only_asks and not block.all("say"):
        block.one("say")
    when = block.expression("when", condition)
    bound = block.expression("bound", _as_share_of(subject.element)) or ir.MISSING
    read = [part for part in (when, bound, *subject.generators) if part]
    basis = block.optional("basis")
    return Rule(
        name=str(block.name),
        area=area,
        title=block.text("title"),
        needs=declared.union({ALWAYS_NEEDED}, *map(ir.evidence_read, read)),
        subject=subject,
        when=when,
        bound=bound,
        basis=block.word(tokens(basis)[0], "a basis", BASES) if basis else BASES[0],
        confidence=block.expression("confidence", _confidence),
        say=block.sentences("say"),
        otherwise=block.sentences("otherwise"),
        evidence=tuple(check(subtrees(clause)[0], block.scope, events) for clause in block.all("show")),
        remedies=tuple(_remedy(Block(clause, block.scope), metrics) for clause in block.all("remedy")),
    )


def _as_share_of(subject: Scalar) -> Callable[[Value], Scalar]:
    def as_share(value: Value) -> Scalar:
        if isinstance(value, Collection):
            value = ir.Aggregate("covered", events(value), DURATION)
        if value.type == DURATION:
            return Op("/", (value, ir.Get(subject, "window", DURATION)), SHARE)
        if value.type not in (SHARE, NOTHING):
            raise Mistake(f"a bound is events, a duration, a share or None, but this is {value.type}")
        return value

    return as_share


def _confidence(value: Value) -> Scalar:
    match scalar(value):
        case Const(str(word)):
            check_choice(word, CONFIDENCE.choices)
        case Op("if", (_, chosen, other)) if isinstance(value, Op) and isinstance(value.type, Text):
            _confidence(chosen)
            _confidence(other)
        case _:
            raise Mistake("confidence is high, medium or low, or a choice among them")
    return scalar(value)


def _remedy(block: Block, metrics: list[str]) -> Remedy:
    if not block.all("set", "unset", "kernel", "advice"):
        raise block.scope.source.error(
            block.name, f"`{block.name}` changes nothing; add a flag, a kernel or advice"
        )
    watch = None
    if clause := block.optional("watch"):
        metric, direction = tokens(clause)
        watch = (
            block.word(metric, "a metric", metrics),
            block.word(direction, "a direction", ("falls", "rises")),
        )
    kernel = None
    if clause := block.optional("kernel"):
        arguments = {
            str(tokens(a)[0]): check(subtrees(a)[0], block.scope, printable) for a in subtrees(clause)
        }
        kernel = KernelTemplate(str(tokens(clause)[0]), arguments)
    return Remedy(
        name=str(block.name),
        when=block.expression("when", condition),
        changes=tuple(_flag_change(block, clause) for clause in block.all("set", "unset")),
        kernel=kernel,
        advice=block.optional_message("advice"),
        watch=watch,
        risk=block.optional_message("risk"),
    )


def _flag_change(block: Block, clause: Syntax) -> FlagChange:
    engine, flag, *given = subtrees(clause)
    value = check(given[0], block.scope, lambda value: scalar(printable(value))) if given else None
    return FlagChange(str(tokens(engine)[0]), "set" if given else "unset", ".".join(tokens(flag)), value)
