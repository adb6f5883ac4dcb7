"""The files that `capture` itself writes. Each opens with its format and its version."""

import re
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec

from horus_rules.errors import InputError
from horus_rules.ingest.files import COPY_AGAIN
from horus_rules.ingest.records.text import read_text

VERSION = 1
MANIFEST, FLAGS, METRICS, NVML, GIL = (
    "horus-capture",
    "horus-flags",
    "horus-metrics",
    "horus-nvml",
    "horus-gil",
)
T = TypeVar("T")
Row = TypeVar("Row")
Moment = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]


class Header(msgspec.Struct, kw_only=True):
    format: str
    version: int = VERSION


class Period(msgspec.Struct):
    start: Moment  # nanoseconds since the epoch, on the clock of the machine that ran `capture`
    end: Moment


class Gap(msgspec.Struct):
    what: str
    why: str
    server: str | None = None


class ServerEntry(msgspec.Struct, kw_only=True):
    folder: str
    address: str
    role: Literal["prefill", "decode"] | None = None
    gpus: int | None = None


class Manifest(Header, kw_only=True):
    format: str = MANIFEST
    status: Literal["complete", "partial"] = "partial"
    cause: str | None = "capture was ended before it could finish"
    engine: str | None = None
    engine_version: str | None = None
    source: str | None = None  # the engine's package, where it was indexed
    python: str | None = None  # and the interpreter that ran it
    model: str | None = None
    gpus: int | None = None  # of all servers; unknown if any server's count is
    profiler: str = "none"
    command: list[str] = []
    requested: dict[str, str] = {}
    added: list[str] = []  # the flags and variables that `capture` set
    servers: list[ServerEntry] = []
    workload: dict[str, bool | int | float | str] | None = None  # the options that were given for the load
    starting: Period | None = None
    measured: Period | None = None
    profiled: Period | None = None
    paused: list[Period] = []  # while the profiler started, and wrote
    missing: list[Gap] = []
    warnings: list[str] = []


class Flags(Header, kw_only=True):
    format: str = FLAGS
    engine: str
    engine_version: str | None
    role: Literal["prefill", "decode"] | None
    effective: dict[str, str]


class Dump(msgspec.Struct):
    time: int
    text: str


class GilHolder(msgspec.Struct):
    pid: int
    process: str
    thread: str
    is_main: bool
    samples: int


class Gil(Header, kw_only=True):
    format: str = GIL
    period: Period
    rate: int  # samples a second
    holders: list[GilHolder]


def names(format_name: str, head: str) -> bool:
    return bool(re.match(rf'\ufeff?\s*\{{\s*"format":\s*"{format_name}"', head))


def read_document(path: Path, kind: type[T]) -> T:
    return _decode_first(path, read_text(path), kind)


def read_lines(path: Path, header: type[T], row: type[Row]) -> tuple[T, list[Row], list[str]]:
    """The first line, the other lines, and a warning if some of those are damaged."""
    first, *lines = read_text(path).split("\n")
    opening, rows, damaged = _decode_first(path, first, header), [], 0
    for line in filter(None, lines):
        try:
            rows.append(msgspec.json.decode(line, type=row))
        except (msgspec.DecodeError, RecursionError):
            damaged += 1
    return opening, rows, [f"Damaged lines were skipped: {damaged} of {damaged + len(rows)}."] * bool(damaged)


def _decode_first(path: Path, text: str, kind: type[T]) -> T:
    try:
        if (version := msgspec.json.decode(text, type=Header).version) > VERSION:
            cause = f"this is version {version} of its format, and this release reads up to {VERSION}"
            raise InputError(path, cause, "Upgrade horus-rules.")
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(path, f"this part of a capture is damaged ({error})", COPY_AGAIN) from None
