"""Fields and edges: what follows a dot."""

from dataclasses import replace

from horus_rules.errors import did_you_mean
from horus_rules.graph.members import Field, Many, One
from horus_rules.graph.schema import NODES
from horus_rules.lang.ir import Branch, Collection, Derived, Follow, Generator, Get, Record, Scan, Value, Var
from horus_rules.lang.operators import Mistake, element_type, scalar
from horus_rules.lang.traversal import fresh
from horus_rules.lang.types import Entity, type_of


def member(base: Value, name: str) -> Value:
    if isinstance(base, Collection):
        raise Mistake(f"a collection has no `{name}`; write `[x.{name} for x in ...]`")
    if isinstance(base, Record):
        return _field(base, name)
    if not isinstance(base.type, Entity):
        raise Mistake(f"{base.type} has no `{name}`")
    node = NODES[base.type.table]
    match node.members.get(name):
        case Field() as field:
            return Get(base, field.name, type_of(field))
        case One(column, target):
            return Get(base, column, Entity(target))
        case Many() as edge:
            (rows,) = Collection.of(Follow(base, edge)).branches
            return Collection((rows.giving(scalar(member(rows.element, edge.then))) if edge.then else rows,))
    raise Mistake(f"`{node.name}` has no `{name}`{did_you_mean(name, node.members)}")


def transitive(base: Value, name: str) -> Collection:
    """Every node that one or more steps along an edge lead to, each once."""
    first, kind = _targets(base, name), scalar(base).type
    if not isinstance(kind, Entity) or element_type(Collection((first,))) != kind:
        raise Mistake(f"`{name}` does not lead from {kind} to another, so it cannot be followed again")
    (nodes,) = Collection.of(Scan(kind.table, whole=True)).branches
    step = _targets(nodes.element, name)
    edges = replace(step, generators=nodes.generators + step.generators)
    source = Derived(
        "closure",
        Collection((first.giving(Record.of(node=first.element)),)),
        ("node",),
        lookup=Collection((edges.giving(Record.of(source=nodes.element, target=step.element)),)),
    )
    reached = Var(kind)
    return Collection((Branch(reached, (Generator((reached,), source),)),))


def _targets(base: Value, name: str) -> Branch:
    found = member(base, name)
    return found.branches[0] if isinstance(found, Collection) else Branch(found)


def _field(record: Record, name: str) -> Value:
    if name not in record.fields:
        raise Mistake(f"{record.type} has no `{name}`{did_you_mean(name, record.fields)}")
    if not isinstance(value := record.fields[name], Collection):
        return value
    tests = [record.exists] if record.exists else []
    return fresh(Collection(tuple(branch.giving(branch.element, *tests) for branch in value.branches)))
