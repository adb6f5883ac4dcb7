"""The load client's timings: their records, their summary, and the reader of their file.

The file is JSON Lines: a `Run`, then a `Timing` for each request. Times are nanoseconds since the epoch.
"""

import codecs
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from horus_rules.errors import InputError
from horus_rules.ingest.facts import Benchmark, Facts, Format
from horus_rules.ingest.files import COPY_AGAIN, open_content
from horus_rules.units import MS, SECOND, counted, format_duration, format_share

NAME = "horus-client"
VERSION = 1
CANCELLED = "cancelled"  # by us, so neither a success nor the server's failure
LATE = 10 * MS  # a send or a wake-up that is later than this counts against the client


def request_id(run: str, number: int) -> str:
    """Of one width, because SGLang aborts every request whose id starts with the one it is given."""
    return f"horus-{run}-{number:07}"


class Timing(msgspec.Struct, kw_only=True):
    id: str
    conversation: int
    turn: int
    replica: int
    model: str
    sent: int  # just before the POST
    due: int | None = None  # under open arrivals, for a conversation's first turn
    end: int = 0
    gaps: list[int] = []  # from `sent` to the first chunk with choices, then between such chunks
    input_tokens: int | None = None  # as the server counted them
    output_tokens: int | None = None
    cached_tokens: int | None = None
    fixed_tokens: int | None = None  # the output length that was demanded
    error: str | None = None  # the kind of failure, never the server's words, which may quote a prompt

    def set_chunks(self, times: Sequence[int]) -> None:
        self.gaps = [after - before for before, after in pairwise([self.sent, *times])]

    @property
    def ttft_from_due(self) -> int:
        """With the client's own lateness, which would otherwise flatter the server."""
        return (0 if self.due is None else self.sent - self.due) + self.gaps[0]

    @property
    def tpot(self) -> float | None:
        tokens = self.output_tokens or 0
        return sum(self.gaps[1:]) / (tokens - 1) if tokens > 1 else None


class Run(msgspec.Struct, kw_only=True):
    format: str = NAME
    version: int = VERSION
    start: int
    end: int
    planned: int = 0  # requests
    recorded: int = 0
    replicas: int = 1
    concurrency: int | None = None
    rate: float | None = None
    stalled: int = 0  # the time for which the client's event loop ran late
    saturated: int = 0  # the time for which the client used nearly a whole core
    cpu: int = 0
    notes: list[str] = []  # about the workload
    shared_prefix_share: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None  # of the planned prompts


@dataclass(frozen=True)
class Latency:
    mean: int
    median: int
    p90: int
    p99: int

    @classmethod
    def of(cls, values: Sequence[float]) -> "Latency | None":
        if not values:
            return None
        array = np.asarray(values)
        return cls(*(round(value) for value in (array.mean(), *np.percentile(array, [50, 90, 99]))))


@dataclass(frozen=True)
class Summary:
    """By the definitions of `vllm bench serve`. Only completed requests enter tokens and latencies."""

    duration: int
    completed: int
    failed: int
    cancelled: int
    failures: dict[str, int]  # by cause
    input_tokens: int | None  # None if the server did not count them
    output_tokens: int | None
    request_rate: float  # a second
    output_rate: float | None
    ttft: Latency | None
    tpot: Latency | None
    itl: Latency | None
    end_to_end: Latency | None
    ttft_from_due: Latency | None  # under open arrivals: TTFT plus the client's own lateness
    warnings: list[str]


def summarise(run: Run, timings: Sequence[Timing]) -> Summary:
    done = [timing for timing in timings if timing.error is None]
    failures = Counter(timing.error for timing in timings if timing.error)
    cancelled = failures.pop(CANCELLED, 0)
    seconds = max(run.end - run.start, 1) / SECOND
    output_tokens = _total([timing.output_tokens for timing in done])
    return Summary(
        duration=run.end - run.start,
        completed=len(done),
        failed=failures.total(),
        cancelled=cancelled,
        failures=dict(failures.most_common()),
        input_tokens=_total([timing.input_tokens for timing in done]),
        output_tokens=output_tokens,
        request_rate=len(done) / seconds,
        output_rate=None if output_tokens is None else output_tokens / seconds,
        ttft=Latency.of([t.gaps[0] for t in done]),
        tpot=Latency.of([tpot for t in done if (tpot := t.tpot) is not None]),
        itl=Latency.of([gap for t in done for gap in t.gaps[1:]]),
        end_to_end=Latency.of([sum(t.gaps) for t in done]),
        ttft_from_due=Latency.of([t.ttft_from_due for t in done if t.due is not None]),
        warnings=[*run.notes, *_about_the_work(run, done, failures), *_about_the_client(run, timings)],
    )


def _total(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(count or 0 for count in counts)


def _about_the_work(run: Run, done: list[Timing], failures: Counter[str]) -> list[str]:
    warnings = []
    ended = len(done) + failures.total()
    if failures:
        causes = ", ".join(f"{cause}: {count:,}" for cause, count in failures.most_common())
        warnings.append(
            f"{failures.total():,} of {counted(ended, 'request')} failed ({causes}). "
            "They are in no latency or throughput."
        )
    if ended < run.planned:
        warnings.append(
            f"The load was stopped after {ended:,} of {counted(run.planned, 'request')}. The figures leave "
            "out those still in flight, so they understate throughput and favour short requests."
        )
    if uncounted := sum(t.output_tokens is None for t in done):
        warnings.append(
            f"The server gave no token counts for {counted(uncounted, 'request')}, so token throughput is "
            "unknown and TPOT leaves them out."
        )
    if off := sum(t.fixed_tokens is not None and t.output_tokens not in (None, t.fixed_tokens) for t in done):
        warnings.append(
            f"{counted(off, 'reply', 'replies')} did not have the fixed length: a stop string or the context "
            "limit ended them, or the server does not honour `ignore_eos`."
        )
    return warnings


def _about_the_client(run: Run, timings: Sequence[Timing]) -> list[str]:
    duration = max(run.end - run.start, 1)
    delays = [timing.sent - timing.due for timing in timings if timing.due is not None]
    signs = []
    if (late := sum(delay > LATE for delay in delays)) > 0.01 * len(delays):
        signs.append(f"it sent {counted(late, 'request')} late, by up to {format_duration(max(delays))}")
    if run.stalled > 0.02 * duration:
        signs.append(f"its event loop ran late for {format_share(run.stalled / duration)} of the run")
    if run.saturated > 0.1 * duration:
        signs.append(f"it used a whole core for {format_share(run.saturated / duration)} of the run")
    if not signs:
        return []
    return [
        f"The load client did not keep up: {'; '.join(signs)}. The figures include its delays. "
        "Give it an idle core, or lower the load."
    ]


def read_timings(path: Path) -> tuple[Run, list[Timing]]:
    with open_content(path) as content:
        lines = content.whole().removeprefix(codecs.BOM_UTF8).splitlines()
    rows = [(number, line) for number, line in enumerate(lines, start=1) if line.strip()] or [(1, b"")]
    number, header = rows[0]
    timings = []
    try:
        _check_version(path, msgspec.json.decode(header, type=dict).get("version"))
        run = msgspec.json.decode(header, type=Run)
        for number, line in rows[1:]:  # noqa: B007 - the handler names the line
            timings.append(timing := msgspec.json.decode(line, type=Timing))
            if timing.error is None and not timing.gaps:
                raise ValueError("a completed request has no chunk")
    except (ValueError, RecursionError) as error:
        raise InputError(path, f"line {number} is damaged ({error})", COPY_AGAIN) from None
    # Throughput from some of the requests over all of the time would be wrong.
    if len(timings) != run.recorded:
        cause = f"it holds {counted(len(timings), 'request')} where its first line says {run.recorded:,}"
        raise InputError(path, cause, COPY_AGAIN)
    return run, timings


def _check_version(path: Path, version: object) -> None:
    if version != VERSION:
        cause = f"these client timings have version {version}, and this release reads version {VERSION}"
        raise InputError(path, cause, "Upgrade horus-rules.")


def _read(path: Path) -> list[Facts]:
    run, timings = read_timings(path)
    summary = summarise(run, timings)
    ttft, tpot, itl = summary.ttft, summary.tpot, summary.itl
    benchmark = Benchmark(
        tool="horus-rules",
        duration=summary.duration,
        completed=summary.completed,
        failed=summary.failed,
        concurrency=run.concurrency,
        input_tokens=summary.input_tokens,
        output_tokens=summary.output_tokens,
        output_rate=summary.output_rate,
        median_ttft=ttft.median if ttft else None,
        p99_ttft=ttft.p99 if ttft else None,
        median_tpot=tpot.median if tpot else None,
        p99_tpot=tpot.p99 if tpot else None,
        median_itl=itl.median if itl else None,
        p99_itl=itl.p99 if itl else None,
        shared_prefix_share=run.shared_prefix_share,
        prompts=run.planned or None,
        request_rate=run.rate,
        model=", ".join(sorted({timing.model for timing in timings})) or None,
    )
    return [Facts(benchmarks=[benchmark], warnings=summary.warnings)]


def _recognises(head: str) -> bool:
    return bool(re.match(rf'\ufeff?\s*\{{[^\n]*"format":\s*"{NAME}"', head))


FORMAT = Format("client-timings", _recognises, _read)
