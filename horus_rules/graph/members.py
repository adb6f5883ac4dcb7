"""The parts that the schema is declared with."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

Unit = Literal["duration", "bytes", "count", "bool", "text", "choice"]


@dataclass(frozen=True)
class Field:
    name: str
    unit: Unit
    doc: str
    _: KW_ONLY
    choices: tuple[str, ...] = ()
    optional: bool = False  # a quantity whose column holds -1 when it is unknown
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
    others: bool = False  # leave the node itself out
    evidence: str | None = None


Member = Field | One | Many


class Node:
    def __init__(
        self, name: str, table: str, doc: str, *members: Member, label: str, evidence: str | None = None
    ) -> None:
        self.name, self.table, self.doc, self.evidence = name, table, doc, evidence
        self.label = label  # the field that evidence is grouped and named by
        self.members = {member.name: member for member in members}
        self.fields = [member for member in members if isinstance(member, Field)]
        self.edges = [member for member in members if isinstance(member, One)]
        self.is_event = "start" in self.members
