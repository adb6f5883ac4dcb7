"""What a rule file declares, once checked."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from horus_rules.lang.ir import Branch, Collection, Scalar, Value
from horus_rules.lang.reads import evidence_read
from horus_rules.lang.scope import Scope
from horus_rules.lang.source import Place, Syntax

AREAS = ("kernels", "speculation", "kv", "scheduling", "parallelism", "host", "graphs")
BASES = ("measured", "inferred", "estimated")
COSTS = ("low", "medium", "high")
ANSWERS = ("same", "rounding", "changed")
# A rule about a trace that shows no serving at all has nothing to clear.
ALWAYS_NEEDED = "serving"

Message = tuple[str | Value, ...]


@dataclass(frozen=True)
class Sentence:
    message: Message
    guard: Scalar | None


@dataclass(frozen=True)
class Parameter:
    name: str  # as the settings spell it: `rule.name`, or alone outside a rule
    place: Place
    doc: str
    default: str
    given: str | None  # what the settings or a test put in its place
    value: Value


@dataclass(frozen=True)
class Metric:
    name: str
    definition: str
    value: Scalar
    needs: frozenset[str]


@dataclass(frozen=True)
class Lack:
    """A condition on the whole input or, with a subject, on one device, host or server."""

    subject: Branch
    test: Scalar


@dataclass(frozen=True)
class EvidenceKind:
    name: str
    lacks: tuple[Lack, ...]
    missing: Message
    how: Message


@dataclass(frozen=True)
class FlagChange:
    engine: str
    action: Literal["set", "unset"]
    flag: str
    place: Place
    value: Scalar | None
    search: tuple[Scalar, Scalar] | Collection | None  # a range, or the values, to try


@dataclass(frozen=True)
class Patch:
    engine: str
    file: str  # within the engine's package
    place: Place
    old: str
    new: str


@dataclass(frozen=True)
class KernelTemplate:
    name: str
    arguments: dict[str, Value]


@dataclass(frozen=True)
class Remedy:
    name: str
    place: Place
    when: Scalar | None
    changes: tuple[FlagChange, ...]
    patches: tuple[Patch, ...]
    kernel: KernelTemplate | None
    advice: Message | None
    watch: tuple[str, str] | None  # a metric, and which way it should move
    risk: Message | None
    cost: tuple[str, Message | None] | None  # one of COSTS, and why
    rollback: Message | None
    answers: str | None  # one of ANSWERS


@dataclass(frozen=True)
class Docs:
    detects: str | None
    because: str | None
    caveat: str | None
    references: tuple[str, ...]


@dataclass(frozen=True)
class Guard:
    """One of the conditions that `applies if` joins with `and`."""

    text: str
    test: Scalar


@dataclass(frozen=True)
class Supersession:
    rule: str
    place: Place
    guard: Scalar | None


@dataclass(frozen=True)
class Rule:
    name: str
    place: Place
    area: str
    title: str
    docs: Docs
    parameters: tuple[Parameter, ...]
    declared_needs: frozenset[str]
    guards: tuple[Guard, ...]
    supersedes: tuple[Supersession, ...]
    subject: Branch  # its element is a device, a host, a server or the run
    when: Scalar | None  # None for a rule that only asks for evidence
    bound: Scalar  # a share
    basis: str
    confidence: Scalar | None
    say: tuple[Sentence, ...]
    otherwise: tuple[Sentence, ...]
    warn: tuple[Sentence, ...]
    evidence: tuple[Collection, ...]
    remedies: tuple[Remedy, ...]
    syntax: Syntax
    scope: Scope  # with its parameters, subject and lets

    @cached_property
    def needs(self) -> frozenset[str]:
        read = (self.when, self.bound, *self.subject.generators, *(guard.test for guard in self.guards))
        return self.declared_needs.union({ALWAYS_NEEDED}, *(evidence_read(part) for part in read if part))


@dataclass(frozen=True)
class Test:
    """Its body is read only when it is run or linted."""

    name: str
    rule: str
    syntax: Syntax
    scope: Scope
