"""The parts that the schema is declared with."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

Unit = Literal[
    "duration",
    "bytes",
    "bandwidth",  # bytes a nanosecond, which is GB/s
    "rate",  # a count a nanosecond
    "count",
    "share",
    "number",
    "bool",
    "text",
    "setting",
    "version",
    "choice",
]
TEXT_UNITS = ("text", "setting", "version")


@dataclass(frozen=True)
class Field:
    name: str
    unit: Unit
    doc: str
    _: KW_ONLY
    choices: tuple[str, ...] = ()
    known: tuple[str, ...] = ()  # the words that a text can be, so that a misspelt one is refused
    optional: bool = False  # a quantity whose column holds -1, or NaN, when it is unknown
    inferred: bool = False  # worked out by a heuristic, so a bound that reads it is inferred too
    evidence: str | None = None  # what the input must hold for this to be known; see rules/lib/evidence.horus


@dataclass(frozen=True)
class One:
    """An edge to at most one node, stored as a column of ids."""

    name: str
    target: str
    doc: str
    _: KW_ONLY
    evidence: str | None = None


@dataclass(frozen=True)
class Many:
    """An edge to the rows of `target` whose column `via` equals this node's column `key`."""

    name: str
    target: str
    via: str
    doc: str
    _: KW_ONLY
    key: str = "id"
    in_focus: bool = False  # only what overlaps the focus window
    then: str | None = None  # an edge of each row, where the rows only link two nodes
    others: bool = False  # leave the node itself out
    evidence: str | None = None


Member = Field | One | Many


class Node:
    def __init__(
        self,
        name: str,
        table: str,
        doc: str,
        *members: Member,
        label: str,
        evidence: str | None = None,
        series: tuple[str, ...] = (),
    ) -> None:
        self.name, self.table, self.doc, self.evidence = name, table, doc, evidence
        self.label = label  # the field that evidence is grouped and named by
        self.series = series  # the columns that rows linked by `next` share; ids rise along `next`
        self.members = {member.name: member for member in members}
        self.fields = [member for member in members if isinstance(member, Field)]
        self.edges = [member for member in members if isinstance(member, One)]
        self.is_event = "start" in self.members


INTERVAL = (
    Field("start", "duration", "When it began, counted from the first GPU activity, else the first event."),
    Field("end", "duration", "When it ended."),
    Field("duration", "duration", "Its whole length, also outside the focus window."),
)


def in_focus(via: str, tables: tuple[str, ...], whose: str = "Its", key: str = "id") -> list[Many]:
    return [Many(t, t, via, f"{whose} {t} in the focus window.", key=key, in_focus=True) for t in tables]


def owned(via: str, tables: tuple[str, ...], doc: str) -> list[Many]:
    return [Many(table, table, via, doc.format(table)) for table in tables]
