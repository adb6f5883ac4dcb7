"""Reads what the recorder wrote in one engine process. docs/recorder.md has the format."""

import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from horus_rules import limits
from horus_rules.errors import CutShortError, InputError
from horus_rules.graph.table import MISSING, Table, count_by
from horus_rules.ingest.files import open_content
from horus_rules.text_files import too_large

FORMAT, VERSION = "horus-recorder", 1
ALLOCATE, FREE, EVICT, PREEMPT = range(4)

_STEPS = ("start", "end", "running", "waiting", "tokens", "prefill_tokens", "kv_used", "drafted", "accepted")
_REQUESTS = ("start", "end", "prompt_tokens", "output_tokens", "cached_tokens")
_KV = ("time", "step", "request", "action", "tokens")
_PAUSES = ("start", "end", "generation")
_NOT_A_RECORD = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
_COPY_AGAIN = "Copy it again from where it was made, or capture again."


@dataclass(frozen=True)
class Recording:
    """Times are nanoseconds since the epoch, and -1 is unknown. Only a scheduler's process has steps."""

    engine: str
    engine_version: str | None
    pid: int
    host: str | None
    rank: int | None
    replica: int  # the data-parallel rank
    kv_tokens: int | None
    effective: dict[str, str]
    warnings: list[str]
    request_ids: list[str]
    steps: Table  # start, end, running, waiting, tokens, prefill_tokens, kv_used, drafted, accepted
    batch: Table  # step, request, tokens
    requests: Table  # start, end, prompt_tokens, output_tokens, cached_tokens, preemptions
    kv: Table  # time, step, request, action, tokens
    pauses: Table  # start, end, generation
    cut: str | None = None  # if the file stops too soon, the warning that says so


class _Header(msgspec.Struct):
    engine: Literal["vllm", "sglang"]
    pid: int
    engine_version: str | None = None
    host: str | None = None
    rank: int | None = None
    replica: int | None = None


def recognises(head: str) -> bool:
    return re.match(rf'\s*\{{\s*"format":\s*"{FORMAT}"', head) is not None


def read_recording(path: Path) -> Recording:
    lines = _lines(path)
    header = _header(path, next(lines, b""))
    replay = _Replay()
    try:
        for number, line in enumerate(lines, 2):
            try:
                kind, *values = msgspec.json.decode(line)
                getattr(replay, f"on_{kind}")(*values)
            except _NOT_A_RECORD:
                raise InputError(
                    path, f"line {number} is not a record of the recorder", _COPY_AGAIN
                ) from None
    except CutShortError as error:
        recording = replace(replay.recording(header), cut=error.warning)
    else:
        recording = replay.recording(header)
    named = np.concatenate([recording.batch.request, recording.kv.request])
    if (recording.batch.request < 0).any() or ((named < MISSING) | (named >= len(recording.requests))).any():
        raise InputError(path, "it refers to requests that never arrived, so lines are missing", _COPY_AGAIN)
    preempted = recording.kv.request[recording.kv.action == PREEMPT]
    recording.requests.preemptions = count_by(preempted, len(recording.requests))
    return recording


def _lines(path: Path) -> Iterator[bytes]:
    """Whole lines only: a server that is killed can leave half of one."""
    rest = b""
    with open_content(path) as content:
        while chunk := content.read(1 << 22):
            *lines, rest = (rest + chunk).split(b"\n")
            yield from lines
            if len(rest) > limits.LINE_BYTES:
                raise too_large(path, limits.LINE_BYTES, "one line")


def _header(path: Path, line: bytes) -> _Header:
    try:
        fields = msgspec.json.decode(line, type=dict[str, Any])
        if fields["format"] == FORMAT and fields["version"] > VERSION:
            cause = f"the recording has version {fields['version']}, and this release reads {VERSION}"
            raise InputError(path, cause, "Upgrade horus-rules.")
        if fields["format"] == FORMAT:
            return msgspec.convert(fields, _Header)
    except _NOT_A_RECORD:
        pass
    raise InputError(path, "the first line is not the header of a recording", _COPY_AGAIN)


class _Replay:
    """Has a method for each kind of record. Rows are kept flat, since a long run has millions."""

    def __init__(self) -> None:
        self._steps, self._requests, self._kv, self._pauses = (array("q") for _ in range(4))
        self._members, self._member_tokens = array("q"), array("q")
        self._lanes: dict[int, dict[int, int]] = {}
        self._names: list[str] = []
        self._warnings: list[str] = []
        self._kv_tokens: int | None = None
        self._effective: dict[str, str] = {}

    def on_server(self, kv_tokens: int, effective: dict[str, str]) -> None:
        self._kv_tokens, self._effective = int(kv_tokens), msgspec.convert(effective, dict[str, str])

    def on_warning(self, text: str) -> None:
        self._warnings.append(str(text))

    def on_pause(self, start: int, end: int, generation: int) -> None:
        self._pauses.extend((start, end, generation))

    def on_request(self, time: int, name: str, prompt_tokens: int) -> None:
        self._names.append(str(name))
        self._requests.extend((time, MISSING, prompt_tokens, MISSING, MISSING))

    def on_finish(self, request: int, time: int, output_tokens: int, cached_tokens: int) -> None:
        _fill(self._requests, _REQUESTS, request, end=time, output_tokens=output_tokens)
        _fill(self._requests, _REQUESTS, request, cached_tokens=cached_tokens)

    def on_kv(self, time: int, step: int, request: int, action: int, tokens: int) -> None:
        self._kv.extend((time, step, request, action, tokens))

    def on_step(
        self,
        start: int,
        waiting: int,
        prefill_tokens: int,
        kv_used: int,
        lane: int,
        changes: list[int],
        allocations: list[int] | None,
    ) -> None:
        step = len(self._steps) // len(_STEPS)
        batch = self._lanes.setdefault(lane, {})
        for request, tokens in zip(changes[::2], changes[1::2], strict=True):
            if tokens:
                batch[request] = tokens
            else:
                del batch[request]
        self._members.extend(batch)
        self._member_tokens.extend(batch.values())
        load = (len(batch), waiting, sum(batch.values()), prefill_tokens, kv_used)
        self._steps.extend((start, MISSING, *load, MISSING, MISSING))
        if allocations is None:
            for request, tokens in batch.items():
                self._kv.extend((start, step, request, ALLOCATE, tokens))
            return
        for request, allocated, evicted in zip(*(allocations[i::3] for i in range(3)), strict=True):
            if evicted:
                self._kv.extend((start, step, request, EVICT, evicted))
            self._kv.extend((start, step, request, ALLOCATE, allocated))

    def on_done(self, step: int, time: int, drafted: int, accepted: int) -> None:
        _fill(self._steps, _STEPS, step, end=time, drafted=drafted, accepted=accepted)

    def recording(self, header: _Header) -> Recording:
        steps, kv = _table(self._steps, _STEPS), _table(self._kv, _KV)
        kv.step[kv.step >= len(steps)] = MISSING  # the file ends while that step was being scheduled
        batch = Table(
            step=np.repeat(np.arange(len(steps)), steps.running),
            request=np.array(self._members, np.int64),
            tokens=np.array(self._member_tokens, np.int64),
        )
        return Recording(
            engine=header.engine,
            engine_version=header.engine_version,
            pid=header.pid,
            host=header.host,
            rank=header.rank,
            replica=header.replica or 0,
            kv_tokens=self._kv_tokens,
            effective=self._effective,
            warnings=self._warnings,
            request_ids=self._names,
            steps=steps,
            batch=batch,
            requests=_table(self._requests, _REQUESTS),
            kv=kv,
            pauses=_table(self._pauses, _PAUSES),
        )


def _fill(rows: "array[int]", columns: tuple[str, ...], row: int, **values: int) -> None:
    if row < 0:
        raise IndexError(row)
    for name, value in values.items():
        rows[row * len(columns) + columns.index(name)] = value


def _table(rows: "array[int]", columns: tuple[str, ...]) -> Table:
    matrix = np.frombuffer(rows, np.int64).reshape(-1, len(columns))
    return Table(**{name: matrix[:, index].copy() for index, name in enumerate(columns)})
