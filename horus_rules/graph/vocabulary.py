"""The closed sets of words in the graph. A column holds a word's position in its set."""

import tomllib
from enum import IntEnum
from typing import Any

from horus_rules.resources import LIBRARY


class Phase(IntEnum):
    PREFILL = 0
    DECODE = 1
    MIXED = 2
    IDLE = 3  # a forward pass with no requests, run to keep data-parallel ranks in step
    OTHER = 4  # an iteration of something that is not serving


SERVING_PHASES = (Phase.PREFILL, Phase.DECODE, Phase.MIXED)


class Stage(IntEnum):
    PREPARE = 0
    TARGET = 1  # the served model's forward pass, which with speculation verifies the drafts
    SAMPLER = 2
    DRAFT = 3


class Role(IntEnum):
    """What a matrix multiply computes. docs/numbers.md defines each."""

    QKV = 0
    QUERY = 1
    KEY = 2
    VALUE = 3
    OUTPUT = 4
    GATE_UP = 5
    GATE = 6
    UP = 7
    DOWN = 8
    HEAD = 9
    ROUTER = 10
    EXPERT_GATE_UP = 11
    EXPERT_DOWN = 12
    EXPERTS = 13
    SHARED_GATE_UP = 14
    SHARED_DOWN = 15
    QKV_DOWN = 16
    Q_UP = 17
    KV_UP = 18
    K_ABSORB = 19
    V_ABSORB = 20


class Cause(IntEnum):
    """Why a device had nothing to run. docs/numbers.md defines each."""

    QUEUED = 0
    LAUNCH = 1
    SCHEDULE = 2
    HOST = 3
    SYNC = 4
    STAGING = 5
    ALLOC = 6
    COMPILE = 7
    GC = 8
    GIL = 9
    PROFILER = 10
    NO_REQUESTS = 11
    SETUP = 12
    CUT = 13
    UNKNOWN = 14


class Direction(IntEnum):
    TO_DEVICE = 0
    TO_HOST = 1
    ON_DEVICE = 2
    PEER = 3
    SET = 4
    OTHER = 5


class CallKind(IntEnum):
    LAUNCH = 0
    GRAPH_LAUNCH = 1
    COPY = 2
    SYNC = 3
    ALLOC = 4
    LOAD = 5
    CAPTURE = 6
    OTHER = 7


class SpanKind(IntEnum):
    RANGE = 0
    OPERATOR = 1
    PYTHON = 2
    OVERHEAD = 3


class PauseKind(IntEnum):
    GC = 0
    GIL = 1
    COMPILE = 2
    PROFILER = 3
    NO_REQUESTS = 4


class KvAction(IntEnum):
    ALLOCATE = 0
    FREE = 1
    EVICT = 2
    PREEMPT = 3


class Owner(IntEnum):
    WEIGHTS = 0
    KV_CACHE = 1
    GRAPHS = 2
    ACTIVATIONS = 3
    UNATTRIBUTED = 4
    OTHER_PROCESSES = 5
    UNUSED = 6


def words(kind: type[IntEnum]) -> tuple[str, ...]:
    return tuple(member.name.lower() for member in kind)


def _library(name: str) -> dict[str, Any]:
    return tomllib.loads((LIBRARY / name).read_text(encoding="utf-8"))


KERNEL_PATTERNS: list[dict[str, Any]] = _library("kernel_families.toml")["kernel"]
TRAIT_PATTERNS: dict[str, dict[str, list[str]]] = _library("kernel_traits.toml")
HOST_PATTERNS: dict[str, dict[str, list[str]]] = _library("host_events.toml")

FAMILIES = (*dict.fromkeys(row["family"] for row in KERNEL_PATTERNS), "other")
OPS = tuple(dict.fromkeys(row["op"] for row in KERNEL_PATTERNS if "op" in row))
BACKENDS = tuple(TRAIT_PATTERNS["backend"])
ENGINE_NAMES = {"vllm": "vLLM", "sglang": "SGLang"}
ENGINES = tuple(ENGINE_NAMES)


def families(*names: str) -> list[int]:
    return [FAMILIES.index(name) for name in names]


def ops(*names: str) -> list[int]:
    return [OPS.index(name) for name in names]
