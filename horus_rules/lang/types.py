"""The types of values, and how units combine."""

from dataclasses import dataclass, field
from typing import Literal

from horus_rules.graph.members import Field
from horus_rules.graph.schema import NODES


@dataclass(frozen=True)
class Quantity:
    """A number of nanoseconds^time * bytes^size. `flavour` says how one with no dimension is shown."""

    time: int = 0
    size: int = 0
    flavour: Literal["count", "number", "share"] = "number"
    counts: str | None = field(default=None, compare=False)  # the collection that a count is of

    @property
    def dimensions(self) -> tuple[int, int]:
        return self.time, self.size

    @property
    def unit(self) -> str:
        powers = {"bytes": self.size, "ns": self.time}
        above, below = (
            "*".join(
                name + (f"^{abs(power)}" if abs(power) > 1 else "")
                for name, power in powers.items()
                if power * sign > 0
            )
            for sign in (1, -1)
        )
        return f"{above or 1}/{below}" if below else above or self.flavour

    def __str__(self) -> str:
        named = {
            "ns": "a duration",
            "bytes": "bytes",
            "count": "a count",
            "number": "a number",
            "share": "a share",
            "bytes/ns": "a bandwidth",
            "1/ns": "a rate",
        }
        return named.get(self.unit, f"a quantity in {self.unit}")


@dataclass(frozen=True)
class Text:
    choices: tuple[str, ...] = ()
    is_setting: bool = False  # a flag's value, which can also stand as a condition
    known: tuple[str, ...] = ()  # the words that it can be, where it is still stored as text
    is_version: bool = False  # compared number by number

    def __str__(self) -> str:
        return "text"


@dataclass(frozen=True)
class Entity:
    table: str

    def __str__(self) -> str:
        return f"a {NODES[self.table].name}"


@dataclass(frozen=True)
class Plain:
    description: str

    def __str__(self) -> str:
        return self.description


Type = Quantity | Text | Entity | Plain

DURATION, SIZE = Quantity(time=1), Quantity(size=1)
BANDWIDTH, RATE = Quantity(time=-1, size=1), Quantity(time=-1)
COUNT, NUMBER, SHARE = Quantity(flavour="count"), Quantity(), Quantity(flavour="share")
BOOL, NOTHING = Plain("a condition"), Plain("None")
RECORD, GROUP, INTERVAL, STRETCH = map(Plain, ("a record", "a group", "an interval", "a stretch"))
TEXT = Text()

NAMED_TYPES: dict[str, Type] = {
    "Duration": DURATION,
    "Bytes": SIZE,
    "Bandwidth": BANDWIDTH,
    "Rate": RATE,
    "Count": COUNT,
    "Number": NUMBER,
    "Share": SHARE,
    "Bool": BOOL,
    "Text": TEXT,
    "Interval": INTERVAL,
    **{node.name: Entity(table) for table, node in NODES.items()},
}


def type_of(member: Field) -> Type:
    quantities: dict[str, Type] = {
        "duration": DURATION,
        "bytes": SIZE,
        "bandwidth": BANDWIDTH,
        "rate": RATE,
        "count": COUNT,
        "share": SHARE,
        "number": NUMBER,
        "bool": BOOL,
    }
    text = Text(member.choices, member.unit == "setting", member.known, member.unit == "version")
    return quantities.get(member.unit, text)


def unit_of(kind: Type) -> str | None:
    return kind.unit if isinstance(kind, Quantity) else None


def common(left: Type, right: Type) -> Type | None:
    """The type of a value that may be either, or None if they cannot stand for each other."""
    if left == right or NOTHING in (left, right):
        return right if left == NOTHING else left
    if isinstance(left, Text) and isinstance(right, Text):
        return TEXT
    if isinstance(left, Quantity) and isinstance(right, Quantity) and left.dimensions == right.dimensions:
        flavours = {left.flavour, right.flavour}
        return None if flavours == {"count", "share"} else SHARE if "share" in flavours else NUMBER
    return None


def product(left: Quantity, right: Quantity) -> Quantity:
    if (left.time + right.time, left.size + right.size) != (0, 0):
        return Quantity(left.time + right.time, left.size + right.size)
    flavours = {left.flavour, right.flavour}
    return (
        COUNT
        if flavours == {"count"}
        else SHARE
        if "share" in flavours and "count" not in flavours
        else NUMBER
    )


def quotient(left: Quantity, right: Quantity) -> Quantity:
    if left.dimensions != right.dimensions:
        return Quantity(left.time - right.time, left.size - right.size)
    # Steps over steps is a share of them, where kernels over steps is a number for each.
    like_over_like = left.dimensions != (0, 0) or (left.counts is not None and left.counts == right.counts)
    return SHARE if like_over_like or (left == SHARE and right != SHARE) else NUMBER
