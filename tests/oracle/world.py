"""A graph as plain Python objects, and what the language says of the window and of intervals."""

from dataclasses import dataclass

from horus_rules.graph.members import Field, Many, One
from horus_rules.graph.rows import rows
from horus_rules.graph.schema import NODES, id_columns

from .graphs import OWNERS

# What reading these from a missing value gives is empty, and not missing.
COLLECTIONS = {"items", "xs"} | {
    name for node in NODES.values() for name, member in node.members.items() if isinstance(member, Many)
}
_WINDOW = {"opens": "focus_start", "closes": "focus_end", "last": "last"}


@dataclass(eq=False)
class Node:
    world: "World"
    table: str
    id: int
    row: dict

    def __getitem__(self, name):
        nodes = self.world.nodes
        match NODES[self.table].members[name]:
            case Field():
                return self.row[name]
            case One(target=target):
                return None if self.row[name] is None else nodes[target][self.row[name]]
            case Many() as edge:
                key = self.id if edge.key == "id" else self.row[edge.key]
                found = [n for n in nodes[edge.target] if key is not None and n.row[edge.via] == key]
                found = [n for n in found if n.in_focus or not edge.in_focus]
                found = [n for n in found if n is not self or not edge.others]
                return [n[edge.then] for n in found if n[edge.then]] if edge.then else found

    @property
    def owner(self):
        edges = NODES[self.table].members
        return next(self[each[:-1]] for each in OWNERS if each[:-1] in edges and self[each[:-1]])

    @property
    def in_focus(self):
        if not NODES[self.table].is_event:
            return True
        start, end, owner = self["start"], self["end"], self.owner.row
        if start == end:
            return owner["opens"] <= start < owner["closes"] or start == owner["closes"] == owner["last"]
        return bool(moments(self))


class Interval(dict):
    def __init__(self, owner, start, end, **more):
        super().__init__(**more, start=start, end=end, duration=end - start)
        self.owner, self.clipped = owner, False


class World:
    def __init__(self, graph):
        self.nodes = {}
        for name in NODES:
            found = rows(graph, name)
            for column in id_columns(name):
                for row, target in zip(found, graph[name].columns[column].tolist(), strict=True):
                    is_text = id_columns(name)[column] == "texts"
                    row[column] = graph.text(target) if is_text else None if target < 0 else target
            for key, column in _WINDOW.items() if name in OWNERS else ():
                for row, time in zip(found, graph[name].columns[column].tolist(), strict=True):
                    row[key] = time
            self.nodes[name] = [Node(self, name, number, row) for number, row in enumerate(found)]

    def counterpart(self, node):
        if node.table == "devices":
            return next((each for each in self.nodes["devices"] if each["rank"] == node["rank"]), None)
        return next((each for each in self.nodes[node.table] if each.id == node.id), None)


def moments(event):
    """Each nanosecond of it that lies in the window."""
    whole, owner = range(event["start"], event["end"]), event.owner.row
    return {t for t in whole if getattr(event, "clipped", False) or owner["opens"] <= t < owner["closes"]}


def covered(events):
    return sum(len(times) for _, times in _lanes(events))


def overlaid(events, others, combine):
    pieces = []
    for owner, times in _lanes(events):
        theirs = {t for other in others if _meet(owner, other.owner) for t in moments(other)}
        kept = combine(times, theirs)
        starts, ends = (sorted(t for t in kept if t + side not in kept) for side in (-1, 1))
        pieces += [Interval(owner, start, end + 1) for start, end in zip(starts, ends, strict=True)]
    for piece in pieces:
        piece.clipped = True
    return pieces


def place(owner):
    return OWNERS.index(owner.table), owner.id


def _lanes(events):
    """A host's events unite with its first device's, and then count as that device's."""
    lanes = {}
    for event in filter(moments, events):
        owner = event.owner
        lanes.setdefault((owner.table == "hosts" and [*owner["devices"], owner][0]) or owner, []).append(
            event
        )
    return [
        (min((event.owner for event in lanes[lane]), key=place), set().union(*map(moments, lanes[lane])))
        for lane in sorted(lanes, key=place)
    ]


def _meet(one, other):
    return one in _wholes(other) or other in _wholes(one)


def _wholes(owner):
    whole = {"devices": "host", "hosts": "server"}.get(owner.table)
    return [owner, *(_wholes(owner[whole]) if whole and owner[whole] else [])]
