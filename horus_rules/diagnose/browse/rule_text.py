"""A rule's source with the values that it had on this run."""

from collections import defaultdict
from dataclasses import dataclass

from horus_rules.diagnose.answers import SubjectWorking, Working
from horus_rules.lang.blocks import Block
from horus_rules.lang.declarations import Rule
from horus_rules.lang.source import Syntax

_PROSE = ("area", "title", "detects", "because", "caveat", "reference")


@dataclass(frozen=True)
class RuleLine:
    number: int
    text: str
    workings: list[Working]  # of the clause that ends on it


def rule_lines(rule: Rule, subject: SubjectWorking | None) -> list[RuleLine]:
    """Without the clauses that only describe it."""
    block, source = Block(rule.syntax, rule.scope), rule.scope.source

    def span(clause: Syntax) -> range:
        place = source.place(clause)
        return range(place.line, place.line + place.text.count("\n") + 1)

    guards = [each for remedy in block.all("remedy") for each in Block(remedy, rule.scope).all("when")]
    clauses = {"for ... if": block.all("subject"), "remedy": guards}
    clauses |= {word: block.all(word) for word in ("param", "applies", "let", "when", "bound")}
    on_line = defaultdict(list)
    for lead, own in clauses.items():
        workings = (each for each in (subject.workings if subject else ()) if each.text.startswith(lead))
        for clause, working in zip(own, workings, strict=False):
            on_line[span(clause)[-1]].append(working)

    whole, lines = span(rule.syntax), source.text.split("\n")
    described = {line for clause in block.all(*_PROSE) for line in span(clause)} - {whole[0], *on_line}
    return [RuleLine(n, lines[n - 1], on_line[n]) for n in whole if n not in described]
