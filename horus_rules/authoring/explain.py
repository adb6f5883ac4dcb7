"""Says what a name stands for: a rule, metric, kind of evidence, definition, function or node type."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

from pydantic import BaseModel

from horus_rules.authoring.catalogue import RuleDescription, describe_rule
from horus_rules.errors import HorusError, did_you_mean
from horus_rules.graph.members import Field, Member, Node, One
from horus_rules.graph.schema import NODES
from horus_rules.lang.blocks import Block, plain_text
from horus_rules.lang.functions import FUNCTIONS, OTHER_NAMES, Function
from horus_rules.lang.parser import subtrees, tokens
from horus_rules.lang.program import Program


class MemberDescription(BaseModel):
    name: str
    type: str
    meaning: str


class Description(BaseModel):
    """Of anything but a rule."""

    kind: Literal["metric", "evidence", "definition", "function", "node"]
    name: str
    usage: str
    doc: str
    details: dict[str, str] = {}
    members: list[MemberDescription] = []
    file: str | None = None
    line: int | None = None
    source: str | None = None


def explain(program: Program, name: str) -> list[RuleDescription | Description]:
    """Each thing of that name: `kernels` is both a collection and a kind of evidence."""
    known = list(_topics(program))
    if found := [describe() for each, describe in known if each == name.replace("-", "_")]:
        return found
    hint = did_you_mean(OTHER_NAMES.get(name, name), {each for each, _ in known})
    raise HorusError(
        f"No rule, metric, kind of evidence, definition, function or node type is named `{name}`"
        + (hint or "; `horus-rules rules list` names the rules.")
    )


def declarations(program: Program, kind: str) -> list[Block]:
    """The program's blocks of one kind, as they are written."""
    return [Block(syntax, module.scope) for module in program.modules for syntax in module.all(kind)]


def describe_node(node: Node) -> Description:
    members = [
        MemberDescription(name=each.name, type=_type(each), meaning=_meaning(each))
        for each in node.members.values()
    ]
    return Description(
        kind="node", name=node.name, usage=f"{node.table}: {node.name}", doc=node.doc, members=members
    )


def describe_definition(block: Block) -> Description:
    source, (*heading, _) = block.scope.source, subtrees(block.syntax)
    parameters = ", ".join(source.place(each).one_line for each in heading if each.data == "parameter")
    result = "".join(f" -> {source.place(each).text}" for each in heading if each.data != "parameter")
    return _declared("definition", block, f"{block.name}({parameters}){result}", block.place.comment)


def describe_evidence(block: Block) -> Description:
    lacking = " or ".join(block.written(clause) for clause in block.all("lacking"))
    missing, how = (plain_text(subtrees(block.one(word))[0]) for word in ("missing", "how"))
    details = {"lacking": lacking, "missing": missing, "how": how}
    return _declared("evidence", block, f"needs {block.name}", block.place.comment, **details)


def _topics(program: Program) -> Iterator[tuple[str, Callable[[], RuleDescription | Description]]]:
    for name, rule in program.rules.items():
        yield name, partial(describe_rule, rule, program)
    for node in NODES.values():
        yield from ((name, partial(describe_node, node)) for name in (node.table, node.name))
    for name, function in FUNCTIONS.items():
        yield name, partial(_describe_function, function)
    for block in declarations(program, "metric"):
        yield block.name, partial(_describe_metric, block, program)
    for kind, describe in (("definition", describe_definition), ("evidence", describe_evidence)):
        yield from ((block.name, partial(describe, block)) for block in declarations(program, kind))


def _describe_function(function: Function) -> Description:
    return Description(kind="function", name=function.name, usage=function.usage, doc=function.doc)


def _describe_metric(block: Block, program: Program) -> Description:
    metric = program.metrics[block.name]
    details = {
        "value": block.written(block.one("value")),
        "type": str(metric.value.type),
        "needs": ", ".join(sorted(metric.needs)),
    }
    return _declared("metric", block, metric.name, block.text("meaning"), **details)


def _declared(
    kind: Literal["metric", "evidence", "definition"], block: Block, usage: str, doc: str, **details: str
) -> Description:
    return Description(
        kind=kind,
        name=str(tokens(block.syntax)[0]),
        usage=usage,
        doc=doc,
        details=details,
        file=block.place.source.name,
        line=block.place.line,
        source=block.scope.source.place(block.syntax).text,
    )


def _type(member: Member) -> str:
    if isinstance(member, Field):
        return "text" if member.choices else member.unit
    if isinstance(member, One):
        return NODES[member.target].name
    target = NODES[member.target]
    return f"[{_type(target.members[member.then]) if member.then else target.name}]"


def _meaning(member: Member) -> str:
    choices = member.choices if isinstance(member, Field) else ()
    return member.doc + (f" One of {', '.join(f'`{word}`' for word in choices)}." if choices else "")
