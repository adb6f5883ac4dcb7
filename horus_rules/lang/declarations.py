"""What a rule file declares, once checked."""

from dataclasses import dataclass
from typing import Literal

from horus_rules.lang.ir import Branch, Collection, Scalar, Value

AREAS = ("kernels", "speculation", "kv", "scheduling", "parallelism", "host", "graphs")
BASES = ("measured", "inferred", "estimated")

Message = tuple[str | Value, ...]


@dataclass(frozen=True)
class Sentence:
    message: Message
    guard: Scalar | None


@dataclass(frozen=True)
class Metric:
    name: str
    definition: str
    value: Scalar
    needs: frozenset[str]


@dataclass(frozen=True)
class Lack:
    """A condition on the whole input or, with a subject, on one device or host."""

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
    value: Scalar | None


@dataclass(frozen=True)
class KernelTemplate:
    name: str
    arguments: dict[str, Value]


@dataclass(frozen=True)
class Remedy:
    name: str
    when: Scalar | None
    changes: tuple[FlagChange, ...]
    kernel: KernelTemplate | None
    advice: Message | None
    watch: tuple[str, str] | None  # a metric, and which way it should move
    risk: Message | None


@dataclass(frozen=True)
class Rule:
    name: str
    area: str
    title: str
    needs: frozenset[str]
    subject: Branch  # its element is a device, a host or the run
    when: Scalar | None  # None for a rule that only asks for evidence
    bound: Scalar  # a share
    basis: str
    confidence: Scalar | None
    say: tuple[Sentence, ...]
    otherwise: tuple[Sentence, ...]
    evidence: tuple[Collection, ...]
    remedies: tuple[Remedy, ...]
