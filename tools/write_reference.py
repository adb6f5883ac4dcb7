"""Writes the reference pages from the schema, rules and functions. A test fails when they are stale."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from horus_rules.authoring.catalogue import RemedyDescription, RuleDescription, by_area, describe_rule
from horus_rules.authoring.explain import (
    Description,
    declarations,
    describe_definition,
    describe_evidence,
    describe_node,
)
from horus_rules.diagnose.pipeline import load_program
from horus_rules.graph.figures import FIGURES
from horus_rules.graph.schema import NODES
from horus_rules.lang.functions import TOPICS
from horus_rules.lang.program import Program
from horus_rules.resources import LIBRARY, RULES

DOCS = Path(__file__).parent.parent / "docs"
_GENERATED = "<!-- Written by `make docs`. Edit the source that it describes. -->"


def pages() -> dict[Path, str]:
    written = {"schema.md": _schema(), "rules.md": _rules(load_program([])), "functions.md": _functions()}
    return {DOCS / name: "\n\n".join([_GENERATED, *blocks]) + "\n" for name, blocks in written.items()}


def _schema() -> Iterator[str]:
    yield "# The graph"
    yield "Every collection, field and edge that a [rule or query](language.md) can read."
    for node in NODES.values():
        yield f"## `{node.table}`: {node.name}"
        yield node.doc
        rows = ((f"`{each.name}`", each.type, each.meaning) for each in describe_node(node).members)
        yield _table(("Name", "Type", "Meaning"), rows)


def _functions() -> Iterator[str]:
    yield "# Functions"
    yield (
        "What [rules and queries](language.md) can call, beside "
        "[the library's definitions](rules.md#definitions). "
        "`xs` is a collection, and `events` one of events or intervals."
    )
    for topic, functions in TOPICS.items():
        yield f"## {topic}"
        rows = ((re.sub(r"\w+\(.*?\)", r"`\g<0>`", each.usage), each.doc) for each in functions)
        yield _table(("Function", "Gives"), rows)


def _rules(program: Program) -> Iterator[str]:
    yield "# Built-in rules"
    yield (
        "The rules by area, then the [metrics](#metrics), [definitions](#definitions), "
        "[kinds of evidence](#evidence) and [figures](#figures) that any rule can use. "
        "`horus-rules rules explain NAME` prints one in full, with its remedies' values and risks. "
        "[Settings](settings.md#thresholds) change a parameter."
    )
    rules = [describe_rule(rule, program) for rule in by_area(program)]
    areas = {area: list(members) for area, members in groupby(rules, lambda rule: rule.area)}
    rows = ((area, ", ".join(_link(rule.rule) for rule in members)) for area, members in areas.items())
    yield _table(("Area", "Rules"), rows)
    for area, members in areas.items():
        yield f"## Area `{area}`"
        yield from (block for rule in members for block in _rule(rule))
    yield "## Metrics"
    yield _table(("Metric", "Definition"), ((f"`{n}`", m.definition) for n, m in program.metrics.items()))
    yield "## Definitions"
    yield from _definitions(program)
    yield "## Evidence"
    yield "What an input can lack. A rule that needs several kinds asks for the first that is lacking."
    kinds = map(describe_evidence, declarations(program, "evidence"))
    yield _table(
        ("Kind", "What is missing", "How to get it"),
        (
            (f"`{kind.name}`", *(_unfilled(kind.details[part]) for part in ("missing", "how")))
            for kind in kinds
        ),
    )
    yield "## Figures"
    yield 'What logs, metrics and results state. Rules read one as `figure(server, "name")`.'
    yield _table(
        ("Figure", "Unit", "Definition"),
        (
            (f"`{name}`", kind.unit, kind.definition + (f" Label: {kind.label}." if kind.label else ""))
            for name, kind in FIGURES.items()
        ),
    )


def _rule(rule: RuleDescription) -> Iterator[str]:
    yield f"### `{rule.rule}`"
    yield " ".join(filter(None, [f"[{rule.title}]({_source(rule.file)}).", rule.detects, rule.because]))
    parameters = (
        f"`{each.name.removeprefix(f'{rule.rule}.')} = {each.default}` {each.doc}".strip()
        for each in rule.parameters
    )
    facts = {
        "Caveat": rule.caveat,
        "Parameters": " ".join(parameters),
        "Supersedes": ", ".join(map(_link, rule.supersedes)),
        "Remedies": "; ".join(map(_remedy, rule.remedies)),
        "References": "; ".join(rule.references),
    }
    if listed := [f"- **{label}:** {text}" for label, text in facts.items() if text]:
        yield "\n".join(listed)


def _remedy(remedy: RemedyDescription) -> str:
    """Its name, and the flags, files or kernel that it touches."""
    touched = dict.fromkeys(
        re.sub(r"^(\w+ (set|unset|patch)|kernel) ([^ (=]+).*", r"`\3`", c) for c in remedy.changes
    )
    return remedy.name.replace("_", " ") + f" ({', '.join(touched)})" * bool(touched)


def _definitions(program: Program) -> Iterator[str]:
    shared = (describe_definition(block) for block in declarations(program, "definition"))
    for file, definitions in groupby(shared, lambda each: each.file or ""):
        if Path(file).parent == LIBRARY.resolve():
            yield f"From [`{Path(file).name}`]({_source(file)}):"
            yield "\n".join(map(_definition, definitions))


def _definition(each: Description) -> str:
    """With no comment, a one-line body says what it is."""
    if each.source and not each.doc and "\n" not in each.source:
        return f"- `{each.source.removeprefix('def ')}`"
    return f"- `{each.usage}` {each.doc}".strip()


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    cells = ([cell.replace("|", r"\|") for cell in row] for row in (header, ("---",) * len(header), *rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def _link(rule: str) -> str:
    return f"[`{rule}`](#{rule})"


def _source(file: str) -> str:
    return f"../rules/{Path(file).relative_to(RULES.resolve()).as_posix()}"


def _unfilled(message: str) -> str:
    return re.sub(r"\{\{|\}\}|\{[^{}]*\}", lambda found: {"{{": "{", "}}": "}"}.get(found[0], "N"), message)


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
