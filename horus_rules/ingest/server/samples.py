"""Gives each sample the stretch of time that it stands for."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from operator import attrgetter, itemgetter
from statistics import median
from typing import Any

from horus_rules.ingest.facts import GpuSample, Sample
from horus_rules.ingest.server.grouping import Server


def load_rows(server: Server, origin: int) -> list[dict[str, Any]]:
    """From one file, so that no time counts twice: timed metrics if there are any, else the log."""

    def worth(samples: list[Sample], is_log: bool) -> tuple[bool, bool]:
        return sum(sample.time is not None for sample in samples) > 1, not is_log

    sources = [(record.facts.samples, record.is_log) for record in server.records if record.facts.samples]
    samples, is_log = max(sources, key=lambda source: worth(*source), default=([], False))
    rows = list(_rows(samples, "replica", None if is_log else origin))
    for row in rows:
        row["mode"] = {True: "graph", False: "eager"}.get(row["in_graph"])
    return rows


def are_scraped(server: Server) -> bool:
    """Whether its samples come from timed metrics, and so have a real clock."""
    scraped = (record.facts.samples for record in server.records if not record.is_log)
    return any(sum(sample.time is not None for sample in samples) > 1 for samples in scraped)


def gpu_rows(server: Server, origin: int) -> list[dict[str, Any]]:
    rows = (row for record in server.records for row in _rows(record.facts.gpu_samples, "gpu", origin))
    return sorted(rows, key=itemgetter("gpu", "end"))


def is_busy(row: dict[str, Any]) -> bool:
    return any(row[name] for name in ("running", "waiting", "prompt_rate", "generation_rate"))


def _rows(samples: Sequence[Sample | GpuSample], series: str, origin: int | None) -> Iterator[dict[str, Any]]:
    rows = []
    for _, group in groupby(sorted(samples, key=attrgetter(series)), attrgetter(series)):
        own = list(group)
        times = [sample.time for sample in own if sample.time is not None]
        usual = round(median([b - a for a, b in pairwise(times) if b > a] or [0]))
        previous = None
        for sample in own:
            # An idle engine logs nothing, so a sample after a long silence stands for the usual time only.
            since = usual if previous is None or sample.time is None else sample.time - previous
            length = max(since, 0) if since <= 3 * usual else usual
            previous = previous if sample.time is None else max(sample.time, previous or sample.time)
            rows.append(vars(sample) | {"length": length if sample.time is not None else 0})
    if origin is None:
        origin = min((row["time"] - row["length"] for row in rows if row["time"] is not None), default=0)
    for row in rows:
        end = 0 if row["time"] is None else row["time"] - origin
        yield row | {"start": end - row["length"], "end": end}
