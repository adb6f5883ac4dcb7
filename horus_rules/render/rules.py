"""Prints the list of rules, what a name stands for, and what the linter found."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from horus_rules.authoring.catalogue import Listed, RemedyDescription, RuleDescription
from horus_rules.authoring.explain import Description
from horus_rules.diagnose.selection import BUILT_IN
from horus_rules.render.layout import Code, Grid, Heading, Labelled, Paragraph, print_blocks
from horus_rules.render.terminal import inert
from horus_rules.units import counted

if TYPE_CHECKING:
    from horus_rules.authoring.lint import Linted

_KINDS = {"evidence": "kind of evidence", "node": "node type"}


def print_list(rules: list[Listed], console: Console) -> None:
    width, blocks = max(len(rule.rule) for rule in rules), list[RenderableType]()
    for area, members in groupby(rules, lambda rule: rule.area):
        rows = [(rule.rule.ljust(width), rule.title + _remarks(rule)) for rule in members]
        blocks += [Text("\n" * bool(blocks) + area, "bold"), _indented(Labelled(rows, "cyan"))]
    left_out = sum(not rule.selected for rule in rules)
    total = counted(len(rules), "rule") + f", {left_out} not selected" * bool(left_out)
    print_blocks([*blocks, Text(f"\n{total}. `horus-rules rules explain NAME` says more.", "dim")], console)


def print_descriptions(found: Sequence[RuleDescription | Description], console: Console) -> None:
    for position, each in enumerate(found):
        blocks = [*(_rule(each) if isinstance(each, RuleDescription) else _other(each))]
        text: list[Text | Code] = [Text(), Code(each.source.expandtabs(2))] if each.source else []
        print_blocks([*[Text()] * bool(position), *blocks, *text], console)


def print_linted(linted: "Linted", console: Console) -> None:
    problems = [("error", each) for each in linted.errors] + [("warning", each) for each in linted.warnings]
    for severity, problem in problems:
        *message, line, underline = map(inert, str(problem).split("\n"))
        colour, place = "red" if severity == "error" else "yellow", inert(f"{problem.place}: ")
        heading = (place, "bold"), (f"{severity}: ", f"bold {colour}"), " ".join(message).removeprefix(place)
        console.print(Text.assemble(*heading, f"\n{line}\n", (underline, colour)), soft_wrap=True)
    counts = f"{counted(len(linted.errors), 'error')} and {counted(len(linted.warnings), 'warning')}"
    console.print(f"{counts if problems else 'No problems'} in {counted(linted.files, 'file')}.")


def _remarks(rule: Listed) -> str:
    origin = [] if rule.pack == BUILT_IN else [f"pack {rule.pack}" if rule.pack else rule.file]
    remarks = origin + ["not selected"] * (not rule.selected)
    return f" ({', '.join(remarks)})" if remarks else ""


def _rule(rule: RuleDescription) -> Iterator[RenderableType]:
    yield Text.assemble((rule.rule, "bold"), f"  {inert(rule.title)}")
    yield Code(f"{rule.file}:{rule.line}")
    yield Text()
    yield _stated(
        ("Area", rule.area),
        ("Detects", rule.detects),
        ("Because", rule.because),
        ("Caveat", rule.caveat),
        ("Applies if", " and ".join(rule.guards)),
        ("Needs", ", ".join(rule.needs)),
        ("Fires when", rule.when),
        ("Bound", rule.bound and rule.bound + f" ({rule.basis})" * (rule.basis != "measured")),
        ("Supersedes", ", ".join(rule.supersedes)),
        ("Superseded by", ", ".join(rule.superseded_by)),
        *(("Reference", each) for each in rule.references),
    )
    if rule.parameters:
        yield Heading("Parameters", "change one with --set NAME=VALUE")
    for each in rule.parameters:
        default = f"  (default {each.default})" * (each.value != each.default)
        yield Text.assemble(inert(f"{each.name} = {each.value}"), (inert(default), "yellow"))
        yield from [_indented(Paragraph(each.doc))] * bool(each.doc)
    for remedy in rule.remedies:
        yield Heading(f"Remedy {remedy.name}")
        yield _remedy(remedy)


def _remedy(remedy: RemedyDescription) -> Labelled:
    return _stated(
        ("When", remedy.when),
        *(("Change", each) for each in remedy.changes),
        ("Advice", remedy.advice),
        ("Watch", remedy.watch),
        ("Risk", remedy.risk),
        ("Cost", remedy.cost),
        ("Rollback", remedy.rollback),
        ("Answers", remedy.answers),
    )


def _other(thing: Description) -> Iterator[RenderableType]:
    yield Text.assemble((inert(thing.usage), "bold"), (f"  {_KINDS.get(thing.kind, thing.kind)}", "dim"))
    if thing.file:
        yield Code(f"{thing.file}:{thing.line}")
    if thing.doc:
        yield Paragraph(thing.doc)
    if thing.details:
        yield _stated(*((label.capitalize(), text) for label, text in thing.details.items()))
    if thing.members:
        yield Text()
        yield Grid(("Name", "Type", "Meaning"), [(m.name, m.type, m.meaning) for m in thing.members], "<<<")


def _stated(*rows: tuple[str, str | None]) -> Labelled:
    return Labelled([(label, text) for label, text in rows if text])


def _indented(block: RenderableType) -> Padding:
    return Padding(block, (0, 0, 0, 2), expand=False)
