"""What an agent's tool `schema` can be asked about."""

from collections.abc import Callable, Iterable

from horus_rules.agents.runbooks import without_links
from horus_rules.authoring.catalogue import by_area
from horus_rules.authoring.explain import declarations, describe_definition, describe_node
from horus_rules.authoring.new import new_rule
from horus_rules.errors import HorusError, did_you_mean
from horus_rules.graph.figures import FIGURES
from horus_rules.graph.members import Node
from horus_rules.graph.schema import NODES
from horus_rules.lang.functions import FUNCTIONS
from horus_rules.lang.program import Program
from horus_rules.resources import DOCS

EXAMPLES = (
    'covered(k for k in kernels if k.family == "attention") / run.window',
    'percentile(s.duration for s in steps if s.phase == "decode", 99%)',
    "[(cause: g.key, time: covered(g.items)) for g in group(x for x in gaps by x.cause)]",
    "top(5, (name: g.key, calls: g.count) for g in group(k for k in kernels by k.name) by covered(g.items))",
    "[(at: g.start, time: g.duration, during: g.span.name) for g in gaps if g.duration > 1ms]",
    '[(name: f.name, asked: f.requested, got: f.effective) for f in flags if "graph" in f.name]',
)
_IN_BRIEF = """\
Expressions are Python's comprehensions, with units (5us, 1.5ms, 2GiB, 3%) that must agree.
Edges are attributes, `(name: value, ...)` is a record, and `by KEY` orders or groups a comprehension.
There is no indexing, slicing or len: use top and count.
`covered(events)` is the length of their union, where a sum of durations counts overlaps twice.
Collections hold what is in the focus window. A comparison with a missing value is false."""
_MANUALS: dict[str, Callable[[], str]] = {
    "language": lambda: (DOCS / "language.md").read_text(encoding="utf-8"),
    "tests": lambda: (DOCS / "testing.md").read_text(encoding="utf-8"),
    "template": lambda: new_rule("my_rule"),
}


def look_up(program: Program, topic: str | None, containing: str | None) -> str:
    if topic in _MANUALS:
        return _MANUALS[topic]()
    if not topic and not containing:
        return _overview()
    lists = _lists(program)
    name = next((node.table for node in NODES.values() if node.name == topic), topic)
    if name and name not in lists:
        raise HorusError(f"There is no topic `{name}`{did_you_mean(name, [*lists, *_MANUALS])}")
    found = []
    for each in [name] if name else lists:
        heading, entries = lists[each]
        if kept := [entry for entry in entries if (containing or "").lower() in entry.lower()]:
            found.append("\n".join([heading, *kept]))
    return "\n\n".join(found) or f"No entry has `{containing}` in it."


def _overview() -> str:
    collections = (f"{node.table}: {without_links(node.doc)}" for node in NODES.values())
    parts = [
        _IN_BRIEF,
        "\n".join(["## Examples", *EXAMPLES]),
        "## Functions\n" + ", ".join(FUNCTIONS),
        "\n".join(["## Collections; `topic` gives one's fields", *collections]),
    ]
    return "\n\n".join(parts)


def _lists(program: Program) -> dict[str, tuple[str, Iterable[str]]]:
    """Each one's heading and entries."""
    definitions = map(describe_definition, declarations(program, "definition"))
    figures = (f"{name} ({kind.unit}): {kind.definition}" for name, kind in FIGURES.items())
    return {node.table: _fields(node) for node in NODES.values()} | {
        "functions": ("## Functions", (f"{each.usage}: {each.doc}" for each in FUNCTIONS.values())),
        "metrics": ("## Metrics", (f"{name}: {each.definition}" for name, each in program.metrics.items())),
        "definitions": (
            "## Definitions",
            (f"{each.usage} {each.doc}".strip() for each in definitions if each.name in program.shared),
        ),
        "figure_names": ('## Figures, read as `figure(server, "name")`', figures),
        "rules": ("## Rules", (f"{each.name} ({each.area}): {each.title}" for each in by_area(program))),
    }


def _fields(node: Node) -> tuple[str, Iterable[str]]:
    members = describe_node(node).members
    return f"## {node.table}: {without_links(node.doc)}", (
        f"{each.name} ({each.type}): {without_links(each.meaning)}" for each in members
    )
