"""Checks a `remedy` block."""

from collections.abc import Collection as Names
from pathlib import PurePosixPath

from lark import Token

from horus_rules.lang.blocks import Block, printable
from horus_rules.lang.checker import blaming, check
from horus_rules.lang.declarations import ANSWERS, COSTS, FlagChange, KernelTemplate, Message, Patch, Remedy
from horus_rules.lang.ir import Collection, Record, Scalar, Value
from horus_rules.lang.operators import Mistake, condition, quantity, scalar, unify
from horus_rules.lang.parser import subtrees, tokens, unquote
from horus_rules.lang.source import Syntax, assembled, every
from horus_rules.lang.types import Quantity


def check_remedy(block: Block, metrics: Names[str]) -> Remedy:
    if not block.all("set", "unset", "patch", "kernel", "advice"):
        raise block.incomplete("changes nothing; add a flag, a patch, a kernel or advice")
    flags: set[str] = set()
    for clause in block.all("set", "unset"):
        engine, flag = (block.scope.source.place(part) for part in subtrees(clause)[:2])
        if (name := f"{engine.text} {flag.text}") in flags:
            raise flag.error(f"`{block.name}` changes `{flag.text}` twice; keep one, or make two remedies")
        flags.add(name)
    return assembled(
        Remedy,
        name=lambda: str(block.name),
        place=lambda: block.place,
        when=lambda: block.expression("when", condition),
        changes=lambda: every(lambda clause: _flag_change(block, clause), block.all("set", "unset")),
        patches=lambda: every(lambda clause: _patch(block, clause), block.all("patch")),
        kernel=lambda: _kernel(block),
        advice=lambda: block.optional_message("advice"),
        watch=lambda: _watch(block, metrics),
        risk=lambda: block.optional_message("risk"),
        cost=lambda: _cost(block),
        rollback=lambda: block.optional_message("rollback"),
        answers=lambda: block.choice("answers", "an effect on the answers", ANSWERS),
    )


def _flag_change(block: Block, clause: Syntax) -> FlagChange:
    engine, flag, *given = subtrees(clause)
    value = check(given[0], block.scope, _flag_value) if given else None
    return FlagChange(
        engine=str(tokens(engine)[0]),
        action="set" if given else "unset",
        flag=".".join(tokens(flag)),
        place=block.scope.source.place(flag),
        value=value,
        search=_search(block, given[1], value) if value and given[1:] else None,
    )


def _flag_value(value: Value) -> Scalar:
    if isinstance(kind := scalar(printable(value)).type, Quantity) and kind.time:
        raise Mistake(f"a flag takes no unit, but this is {kind}; divide it by the flag's, as in `x / 1s`")
    return scalar(value)


def _search(block: Block, clause: Syntax, first: Scalar) -> tuple[Scalar, Scalar] | Collection:
    found = every(lambda part: check(part, block.scope, printable), subtrees(clause))
    with blaming(clause, block.scope):
        match found:
            case (Collection() as choices,):
                unify("mix", first, *(branch.element for branch in choices.branches))
                return choices
            case (low, high):
                quantity(first)
                unify("mix", first, scalar(low), scalar(high))
                return scalar(low), scalar(high)
        raise Mistake("write `search LOW to HIGH`, or `search [a, b, c]`")


def _patch(block: Block, clause: Syntax) -> Patch:
    file, old, new = tokens(clause)
    path = PurePosixPath(unquote(file))
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise block.scope.source.error(file, 'name a file inside the engine\'s package, such as "v1/core.py"')
    if not _code(old).strip():
        raise block.scope.source.error(old, "give the text to replace; it must occur once in the file")
    engine = str(tokens(subtrees(clause)[0])[0])
    return Patch(engine, str(path), block.scope.source.place(file), _code(old), _code(new))


def _code(token: Token) -> str:
    """In a block, the lines of the fences are not part of it."""
    if token.type == "STRING":
        return unquote(token)
    lines = token[3:-3].split("\n")
    return "\n".join(line for n, line in enumerate(lines) if line.strip() or 0 < n < len(lines) - 1)


def _kernel(block: Block) -> KernelTemplate | None:
    if not (clause := block.optional("kernel")):
        return None
    arguments = subtrees(clause)
    values = every(lambda argument: check(subtrees(argument)[0], block.scope, _plain_data), arguments)
    names = (str(tokens(argument)[0]) for argument in arguments)
    return KernelTemplate(str(tokens(clause)[0]), dict(zip(names, values, strict=True)))


def _plain_data(value: Value) -> Value:
    for one in [branch.element for branch in value.branches] if isinstance(value, Collection) else [value]:
        for field in one.fields.values() if isinstance(one, Record) else [one]:
            printable(scalar(field))
    return value


def _watch(block: Block, metrics: Names[str]) -> tuple[str, str] | None:
    if not (clause := block.optional("watch")):
        return None
    metric, direction = tokens(clause)
    return block.word(metric, "a metric", metrics), block.word(direction, "a direction", ("falls", "rises"))


def _cost(block: Block) -> tuple[str, Message | None] | None:
    if not (clause := block.optional("cost")):
        return None
    return block.word(tokens(clause)[0], "a cost", COSTS), block.message(clause) if subtrees(clause) else None
