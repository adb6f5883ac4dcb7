"""Unrolls a description: gives each node its place in time and what it is inside.

Nodes with the same arguments share one row of values, so a repeat costs a few integers a node.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from horus_rules.authoring.testing.defaults import Values, with_defaults
from horus_rules.authoring.testing.description import OWNERS, Described, Item, Repeat
from horus_rules.graph.schema import NODES
from horus_rules.lang.ir import Var
from horus_rules.lang.operators import Mistake
from horus_rules.units import MS, SECOND, US

GPU_WORK = ("kernels", "copies", "replays")
_ON_DEVICE = frozenset((*GPU_WORK, "gaps"))
_USUAL = {"steps": 10 * MS, "batches": 10 * MS, "kv_allocations": 0}
_OWNER_EDGES = {
    table: next((name + "s" for name in ("device", "host", "server") if name in node.members), None)
    for table, node in NODES.items()
} | {"models": "servers"}

Around = dict[str, int]  # the id of the innermost node of each table
Extent = tuple[int, int]


@dataclass
class Unrolled:
    """One table. `values` and `described` have an entry for each distinct row, and the rest for each node."""

    values: list[Values] = field(default_factory=list)
    described: list[Described | None] = field(default_factory=list)
    row: list[int] = field(default_factory=list)
    around: list[int] = field(default_factory=list)
    extent: list[Extent] = field(default_factory=list)


@dataclass
class _Frame:
    """The inside of a pair of braces."""

    around: Around
    number: int
    start: int = 0
    clock: Hashable = None
    timed: bool = False  # whether the event around gave its own length
    extents: list[Extent] = field(default_factory=list)  # of the events directly inside
    own_extents: list[Extent] = field(default_factory=list)  # of those on its clock
    shadows: list[tuple[str, int]] = field(default_factory=list)  # events that last as long as it does

    def add(self, extent: Extent, is_own: bool) -> None:
        self.extents.append(extent)
        if is_own:
            self.own_extents.append(extent)


class Expansion:
    def __init__(self, items: Sequence[Item]) -> None:
        self.tables = {table: Unrolled() for table in NODES}
        self.arounds: list[Around] = []
        self._rows: dict[Hashable, int] = {}
        self._counters: dict[Var, int] = {}
        self._cursors: defaultdict[Hashable, int] = defaultdict(int)
        self._device_of: dict[int, int] = {}  # of each host, the latest
        self._frames: dict[Hashable, _Frame] = {}
        self._walk(items, self._frame({}))

    def _frame(self, around: Around) -> _Frame:
        self.arounds.append(around)
        return _Frame(around, len(self.arounds) - 1)

    def _walk(self, items: Sequence[Item], frame: _Frame) -> None:
        for item in items:
            if isinstance(item, Described):
                self._add(item, frame)
            elif _is_uniform(item):
                self._tile(item, frame)
            else:
                for turn in range(item.times):
                    self._counters[item.counter] = turn
                    self._walk(item.contents, frame)

    def _tile(self, repeat: Repeat, frame: _Frame) -> None:
        """Walks one turn, and shifts copies of it."""
        counts, first = {table: len(self.tables[table].row) for table in _ON_DEVICE}, len(frame.extents)
        self._walk(repeat.contents, frame)
        start, end = frame.extents[first][0], frame.extents[-1][1]
        shifts = [turn * (end - start) for turn in range(1, repeat.times)]
        for table, count in counts.items():
            unrolled = self.tables[table]
            if extents := unrolled.extent[count:]:
                clock = "devices", self.arounds[unrolled.around[-1]]["devices"]
                unrolled.row += unrolled.row[count:] * len(shifts)
                unrolled.around += unrolled.around[count:] * len(shifts)
                unrolled.extent += [(a + shift, b + shift) for shift in shifts for a, b in extents]
        self._cursors[clock] = end + shifts[-1]
        frame.add((start, end + shifts[-1]), is_own=clock == frame.clock)

    def _add(self, item: Described, frame: _Frame) -> None:
        table, row = item.node.table, self._row(item)
        owner = _OWNER_EDGES[table]
        if table == "steps" and "hosts" in frame.around and "devices" not in frame.around:
            owner = "devices" if item.holds & _ON_DEVICE else "hosts"
        owned = frame if owner is None or owner in frame.around else self._owned(frame, owner, table)
        number = self._append(table, row, owned.number)
        if item.node.is_event:
            assert owner
            self._place(item, number, self._clock(table, owner, owned.around, row), owned.around, frame)
        elif item.contents:
            inner = self._frame(owned.around | {table: number})
            inner.start = frame.start
            self._walk(item.contents, inner)
            frame.extents += inner.extents

    def _row(self, item: Described) -> int:
        key = (item, *map(self._counters.get, item.counters)) if item.counters else item
        if key not in self._rows:
            unrolled = self.tables[item.node.table]
            given = {name: each.worked_out(self._counters) for name, each in item.arguments.items()}
            try:
                unrolled.values.append(with_defaults(item.node.table, given))
            except Mistake as mistake:
                raise item.place.error(str(mistake)) from None
            unrolled.described.append(item)
            self._rows[key] = len(unrolled.values) - 1
        return self._rows[key]

    def _append(self, table: str, row: int, around: int) -> int:
        unrolled = self.tables[table]
        unrolled.row.append(row)
        unrolled.around.append(around)
        unrolled.extent.append((0, 0))
        if table == "devices":
            self._device_of[self.arounds[around]["hosts"]] = len(unrolled.row) - 1
        return len(unrolled.row) - 1

    def _implicit(self, table: str, around: Around) -> int:
        unrolled = self.tables[table]
        unrolled.values.append(with_defaults(table, {}))
        unrolled.described.append(None)
        return self._append(table, len(unrolled.values) - 1, self._frame(around).number)

    def _owned(self, frame: _Frame, owner: str, table: str) -> _Frame:
        """The frame with an owner added: the latest that fits, or else a new one."""
        if table == "hosts":  # which needs no server
            return frame
        around, latest = frame.around, len(self.tables[owner].row) - 1
        if owner == "devices" and "hosts" in around:
            latest = self._device_of.get(around["hosts"], -1)
        elif owner != "servers" and latest >= 0 and not self._is_within(owner, latest, around):
            latest = -1
        if latest < 0 or (table == "devices" and latest in self._device_of):  # each rank has its own process
            owners = {name: around[name] for name in OWNERS if name in around}
            if owner == "devices" and "hosts" not in owners:
                owners = self._owned(self._frame(owners), "hosts", "devices").around
            latest = self._implicit(owner, owners)
        if (key := (frame.number, owner, latest)) not in self._frames:
            above = self.arounds[self.tables[owner].around[latest]]
            self._frames[key] = self._frame(above | around | {owner: latest})
        return self._frames[key]

    def _is_within(self, owner: str, number: int, around: Around) -> bool:
        server = self.arounds[self.tables[owner].around[number]].get("servers")
        return around.get("servers", server) == server

    def _clock(self, table: str, owner: str, around: Around, row: int) -> Hashable:
        if owner == "devices":
            return owner, around[owner]
        values = self.tables[table].values[row]
        if owner == "hosts":
            return owner, around[owner], values.get("thread")
        series = [values.get(name) or 0 for name in NODES[table].series if name != "server"]
        return ("batches", around[owner], 0) if table == "kv_allocations" else (table, around[owner], *series)

    def _place(self, item: Described, number: int, clock: Hashable, around: Around, frame: _Frame) -> None:
        table, cursors = item.node.table, self._cursors
        unrolled = self.tables[table]
        values = unrolled.values[unrolled.row[number]]
        start, length, before = values.get("start"), values.get("duration"), cursors[clock]
        if values.get("offset") is not None:
            start = frame.start + values["offset"]
        placed = start is not None
        if start is None:
            start = max(before, frame.start)
            if _OWNER_EDGES[table] == "hosts":  # the host has got as far as its device
                start = max(start, cursors["devices", self._device_of.get(around["hosts"])])
        if values.get("end") is not None and (length := values["end"] - start) < 0:
            raise item.arguments["end"].place.error("this ends before it starts")
        if not (placed or item.contents or values.keys() & {"duration", "end"}) and _shadows(
            table, clock, frame
        ):
            frame.shadows.append((table, number))
            return
        end = start + (_usual_length(table) if length is None else length)
        if item.contents:
            inner = self._frame(around | {table: number})
            inner.start, inner.clock, inner.timed = start, clock, length is not None
            cursors[clock] = start
            self._walk(item.contents, inner)
            if length is None and (extents := inner.own_extents or inner.extents):
                start = start if placed else min(first for first, _ in extents)
                end = max(start, *(last for _, last in extents))
            for shadow, its_number in inner.shadows:
                self.tables[shadow].extent[its_number] = start, end
                if shadow == "gaps":
                    device = self.arounds[self.tables[shadow].around[its_number]]["devices"]
                    cursors["devices", device] = max(cursors["devices", device], end)
        unrolled.extent[number] = extent = start, end
        cursors[clock] = max(before, cursors[clock], end)
        frame.add(extent, is_own=clock == frame.clock or not item.holds.isdisjoint(_ON_DEVICE))


def _is_uniform(repeat: Repeat) -> bool:
    """Whether every turn is the same unbroken stretch of a device's time."""
    return repeat.times > 1 and all(
        isinstance(item, Described)
        and item.node.table in _ON_DEVICE
        and not item.contents
        and repeat.counter not in item.counters
        and item.arguments.keys().isdisjoint(("start", "offset", "end"))
        and (item.node.table != "gaps" or "duration" in item.arguments)
        for item in repeat.contents
    )


def _shadows(table: str, clock: Hashable, frame: _Frame) -> bool:
    """Whether an event with no times of its own takes those of the event around it."""
    if frame.clock in (None, clock) or _USUAL.get(table) == 0:
        return False
    return frame.timed if table == "gaps" else _OWNER_EDGES[table] != "devices"


def _usual_length(table: str) -> int:
    return _USUAL.get(table, SECOND if _OWNER_EDGES[table] == "servers" else 10 * US)
