"""Reads dumps of an engine's `/metrics`: one, a pair, or a series."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from horus_rules.errors import InputError
from horus_rules.ingest.facts import Facts
from horus_rules.ingest.records.scrapes import facts_from_scrapes, was_reset
from horus_rules.ingest.records.series import METRIC, Scrape, Series, added, scrape_of
from horus_rules.ingest.records.text import is_json, plain, read_head, read_text
from horus_rules.units import SECOND, counted

_WANTED = re.compile(rf"^(?:{METRIC.pattern}|process_start_time_seconds\b).*", re.MULTILINE)
_ANY = re.compile(
    r"^(?:# TYPE (?:vllm|sglang):|(?:ray_)?(?:vllm|sglang)[:_]\w+\{\w+=\".*\} [-+\dNI])", re.MULTILINE
)


def recognises(head: str) -> bool:
    return not is_json(head) and bool(_ANY.search(plain(head)))


def read(path: Path) -> list[Facts]:
    if not (scrapes := _scrapes(read_text(path))):
        next_step = "Save the whole of it again, as with `curl -o metrics.txt SERVER/metrics`."
        raise InputError(path, "this dump has none of an engine's load or token metrics", next_step)
    return [facts_from_scrapes(scrapes)]


def facts_from_dumps(dumps: Sequence[tuple[int | None, str]]) -> Facts:
    """Each is a time since the epoch, if known, and a dump's text. Several give the stretch between them."""
    return facts_from_scrapes(_in_order([scrape for time, text in dumps for scrape in _scrapes(text, time)]))


def read_dump(path: Path) -> str:
    """Empty for a file of another kind."""
    return read_text(path) if recognises(read_head(path)) else ""


def combine_dumps(texts: Sequence[str]) -> Facts | None:
    """The stretch between several files, or None unless they are of one start of one server."""
    files = [_scrapes(text) for text in texts]
    if not all(files):
        return None
    scrapes = _in_order([scrape for file in files for scrape in file])
    servers = {(s.facts.engine, s.facts.model, s.facts.role, s.facts.kv_tokens) for s in scrapes}
    if len(servers) != 1 or any(_other_server(*pair) for pair in pairwise(scrapes)):
        return None
    return facts_from_scrapes(scrapes)


def parse(lines: Sequence[str]) -> tuple[list[list[tuple[Series, int | None]]], list[str]]:
    """The series of each dump with their own times, and warnings. A series that repeats opens a new dump."""
    from prometheus_client.parser import text_string_to_metric_families

    dumps: list[dict[object, tuple[Series, int | None]]] = [{}]
    unreadable = 0
    for line in lines:
        try:
            (sample,) = next(iter(text_string_to_metric_families(line))).samples
        except (ValueError, IndexError, StopIteration):
            unreadable += 1
            continue
        key = (sample.name, frozenset(sample.labels.items()))
        if key in dumps[-1]:
            dumps.append({})
        time = None if sample.timestamp is None else round(float(sample.timestamp) * 1000) * (SECOND // 1000)
        dumps[-1][key] = ((sample.name, sample.labels, float(sample.value)), time)
    warning = f"{counted(unreadable, 'line')} of metrics could not be read, so totals may be too low."
    return [list(dump.values()) for dump in dumps], [warning] if unreadable else []


def _scrapes(text: str, time: int | None = None) -> list[Scrape]:
    # A dump is mostly histogram buckets, which would take most of the parser's time.
    dumps, warnings = parse([line[0] for line in _WANTED.finditer(plain(text))])
    if _WANTED.match(text, text.rfind("\n") + 1):
        warnings.append("The last line has no end, so the dump may be cut short and its totals too low.")
    scrapes = []
    for dump in filter(None, dumps):
        scrape = scrape_of((series for series, _ in dump), dump[-1][1] if time is None else time)
        scrape.facts.warnings += warnings
        if scrape.facts.engine:
            scrapes.append(scrape)
    return scrapes


def _in_order(scrapes: list[Scrape]) -> list[Scrape]:
    if all(scrape.time is not None for scrape in scrapes):
        return sorted(scrapes, key=lambda scrape: scrape.time or 0)
    return sorted(
        scrapes, key=lambda scrape: (scrape.started or 0, sum(added(scrape.counters.values()).values()))
    )


def _other_server(before: Scrape, after: Scrape) -> bool:
    # Replicas that were launched together start within a second, so here the times must be equal.
    return before.started != after.started or was_reset(before, after)
