"""Writes the reference pages from the schema and the rules. A test fails when they are stale."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path

from horus_rules.diagnose.pipeline import load_program
from horus_rules.graph.members import Field, Member, One
from horus_rules.graph.schema import NODES
from horus_rules.ingest.records.figures import FIGURES
from horus_rules.resources import RULES

DOCS = Path(__file__).parent.parent / "docs"
_GENERATED = "<!-- Written by `make docs`. Edit the source that it describes. -->"


def pages() -> dict[Path, str]:
    return {DOCS / "schema.md": _page(_schema()), DOCS / "rules.md": _page(_rules())}


def _page(blocks: Iterable[str]) -> str:
    return "\n\n".join([_GENERATED, *blocks]) + "\n"


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ("---",) * len(header), *rows))


def _schema() -> Iterator[str]:
    yield "# The graph"
    yield "Every collection, field and edge that a [rule or query](language.md) can read."
    for node in NODES.values():
        yield f"## `{node.table}`: {node.name}"
        yield node.doc
        rows = ((f"`{member.name}`", _type(member), _meaning(member)) for member in node.members.values())
        yield _table(("Name", "Type", "Meaning"), rows)


def _type(member: Member) -> str:
    if isinstance(member, Field):
        return "text" if member.choices else member.unit
    if isinstance(member, One):
        return NODES[member.target].name
    return (
        f"[{_type(NODES[member.target].members[member.then]) if member.then else NODES[member.target].name}]"
    )


def _meaning(member: Member) -> str:
    choices = member.choices if isinstance(member, Field) else ()
    return member.doc + (f" One of {', '.join(f'`{word}`' for word in choices)}." if choices else "")


def _rules() -> Iterator[str]:
    program = load_program([])
    yield "# Built-in rules and metrics"
    yield "Each rule's file holds its threshold, its bound and its remedies."
    yield "## Rules"
    files = {name: f"{rule.area}/{name}.horus" for name, rule in program.rules.items()}
    rows = (
        (
            f"[`{name}`](../rules/{files[name]})",
            rule.area,
            f"{rule.title}. {_leading_comment(RULES / files[name])}",
        )
        for name, rule in program.rules.items()
    )
    yield _table(("Rule", "Area", "What it finds"), rows)
    yield "## Metrics"
    yield _table(
        ("Metric", "Definition"), ((f"`{name}`", m.definition) for name, m in program.metrics.items())
    )
    yield "## Figures"
    yield 'What logs, metrics and results state. Rules read one as `figure(server, "name")`.'
    yield _figures()


def _figures() -> str:
    rows = (
        (f"`{name}`", kind.unit, kind.definition + (f" Label: {kind.label}." if kind.label else ""))
        for name, kind in FIGURES.items()
    )
    return _table(("Figure", "Unit", "Definition"), rows)


def _leading_comment(path: Path) -> str:
    lines = path.read_text(encoding="utf-8").splitlines()
    return " ".join(line.removeprefix("# ") for line in takewhile(lambda line: line.startswith("#"), lines))


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
