"""Rules as their authors wrote them, for `rules list`, `rules explain` and the reference."""

from typing import Literal

from pydantic import BaseModel

from horus_rules.diagnose.selection import pack_of, selected
from horus_rules.lang.blocks import Block, plain_text
from horus_rules.lang.declarations import ALWAYS_NEEDED, AREAS, Remedy, Rule
from horus_rules.lang.parser import subtrees
from horus_rules.lang.program import Program
from horus_rules.settings import Settings


class Listed(BaseModel):
    rule: str
    area: str
    title: str
    pack: str | None  # None for a file given by `--rules`
    file: str
    selected: bool


class ParameterDescription(BaseModel):
    name: str  # as `--set` spells it
    default: str
    value: str  # as set
    doc: str


class RemedyDescription(BaseModel):
    """Expressions and messages are as written, since there is no input to fill them in from."""

    name: str
    when: str | None
    changes: list[str]
    advice: str | None
    watch: str | None
    risk: str | None
    cost: str | None
    rollback: str | None
    answers: str | None


class RuleDescription(BaseModel):
    kind: Literal["rule"] = "rule"
    rule: str
    area: str
    title: str
    detects: str  # failing that, the comment above the rule
    because: str | None
    caveat: str | None
    references: list[str]
    parameters: list[ParameterDescription]
    needs: list[str]
    guards: list[str]
    when: str | None
    bound: str | None
    basis: str
    supersedes: list[str]
    superseded_by: list[str]
    remedies: list[RemedyDescription]
    file: str
    line: int
    source: str | None


def by_area(program: Program) -> list[Rule]:
    return sorted(program.rules.values(), key=lambda rule: (AREAS.index(rule.area), rule.name))


def list_rules(program: Program, settings: Settings) -> list[Listed]:
    chosen = {rule.name for rule in selected(program, settings)}
    return [
        Listed(
            rule=rule.name,
            area=rule.area,
            title=rule.title,
            pack=pack_of(rule, program.packs),
            file=rule.place.source.name,
            selected=rule.name in chosen,
        )
        for rule in by_area(program)
    ]


def describe_rule(rule: Rule, program: Program) -> RuleDescription:
    block, source = Block(rule.syntax, rule.scope), rule.place.source
    of_its_file = [
        each for each in program.parameters if "." not in each.name and each.place.source == source
    ]
    hiders = [other for other in by_area(program) if any(rule.name == each.rule for each in other.supersedes)]
    return RuleDescription(
        rule=rule.name,
        area=rule.area,
        title=rule.title,
        detects=rule.docs.detects or rule.place.comment,
        because=rule.docs.because,
        caveat=rule.docs.caveat,
        references=list(rule.docs.references),
        parameters=[
            ParameterDescription(name=p.name, default=p.default, value=p.given or p.default, doc=p.doc)
            for p in (*rule.parameters, *of_its_file)
        ],
        needs=sorted(rule.needs - {ALWAYS_NEEDED}),
        guards=[guard.text for guard in rule.guards],
        when=_written(block, "when"),
        bound=_written(block, "bound"),
        basis=rule.basis,
        supersedes=[each.rule for each in rule.supersedes],
        superseded_by=[other.name for other in hiders],
        remedies=[
            _describe_remedy(remedy, Block(clause, rule.scope))
            for remedy, clause in zip(rule.remedies, block.all("remedy"), strict=True)
        ],
        file=source.name,
        line=rule.place.line,
        source=source.place(rule.syntax).text,
    )


def _describe_remedy(remedy: Remedy, block: Block) -> RemedyDescription:
    clauses = block.all("set", "unset", "kernel")
    patches = [f"{patch.engine} patch {patch.file}" for patch in remedy.patches]
    reasons = [plain_text(text) for clause in block.all("cost") for text in subtrees(clause)]
    return RemedyDescription(
        name=remedy.name,
        when=_written(block, "when"),
        changes=[*(block.scope.source.place(clause).one_line for clause in clauses), *patches],
        advice=block.optional_text("advice"),
        watch=" ".join(remedy.watch) if remedy.watch else None,
        risk=block.optional_text("risk"),
        cost=": ".join([remedy.cost[0], *reasons]) if remedy.cost else None,
        rollback=block.optional_text("rollback"),
        answers=remedy.answers,
    )


def _written(block: Block, keyword: str) -> str | None:
    clause = block.optional(keyword)
    return block.written(clause) if clause else None
