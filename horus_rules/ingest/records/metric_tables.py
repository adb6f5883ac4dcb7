"""Reads an engine's metrics from CSV: a row for each scrape, or AIPerf's summary of a run."""

import re
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

from horus_rules.errors import InputError
from horus_rules.ingest.facts import Facts
from horus_rules.ingest.records.figures import from_percent, stated
from horus_rules.ingest.records.scrapes import facts_from_scrapes
from horus_rules.ingest.records.series import METRIC, Series, scrape_of
from horus_rules.ingest.records.tables import EXPORT_AGAIN, Row, has_table, read_rows
from horus_rules.units import SECOND, US

_TIME = re.compile(
    r"(?:time(?:stamp)?|ts|date_?time|unix_time|(?:relative|elapsed)(?:_time)?)(?:_(s|sec|seconds|ms|ns))?"
)
_PER_SECOND = {"ms": 10**3, "ns": 10**9}
_PERCENT = re.compile(r"(?:kv|gpu)_cache_usage_(?:pct|percent)")
_ONLY_SGLANG = {"num_running_reqs", "num_queue_reqs", "token_usage"}
_LABELS = ("engine", "dp_rank", "tp_rank", "pp_rank", "model_name", "position", "priority", "engine_type")
_MORE_LABELS = (
    "endpoint",
    "finished_reason",
    "is_streaming",
    "cache_source",
    "mode",
    "phase",
    "category",
    "forward_overlap",
)


def recognises_series(head: str) -> bool:
    return has_table(head, _is_series_header)


def read_series(path: Path) -> list[Facts]:
    moments: dict[int, list[Series]] = defaultdict(list)
    for row in read_rows(path, _is_series_header):
        engine = "sglang" if _ONLY_SGLANG & row.cells.keys() else "vllm"
        labels = {label: row.text(label) for label in _LABELS if row.text(label)}
        series = moments[_time(row)]
        for column in row.cells:
            if (name := _metric(column, engine)) and (value := row.number(column)) is not None:
                value = from_percent(value) if _PERCENT.fullmatch(column) else value
                if "usage" in name and value > 1:
                    raise row.error(f"`{column}` is {row.text(column)}, which is more than all of the cache")
                series.append((name, labels, value))
    if not any(moments.values()):
        raise InputError(path, "the table has no rows", EXPORT_AGAIN)
    return [
        facts_from_scrapes([scrape_of(series, time) for time, series in sorted(moments.items()) if series])
    ]


def _metric(column: str, engine: str = "vllm") -> str | None:
    name = "kv_cache_usage_perc" if _PERCENT.fullmatch(column) else column
    return next((full for full in (name, f"{engine}:{name}") if METRIC.fullmatch(full)), None)


def _is_series_header(names: list[str]) -> bool:
    # A client's table may count prompt tokens too, so one column must be a gauge of the scheduler.
    gauges = ("num_requests_running", "num_running_reqs", "cache_usage", "token_usage")
    return any(map(_TIME.fullmatch, names)) and any(_metric(n) for n in names if any(g in n for g in gauges))


def _time(row: Row) -> int:
    columns = filter(None, map(_TIME.fullmatch, row.cells))
    column = min(columns, key=lambda found: found[0].startswith(("relative", "elapsed")), default=None)
    if column is None or not (text := row.text(column[0])):
        raise row.error("it has no time")
    if re.match(r"\d{4}-\d\d-\d\d", text):
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise row.error(f"`{text[:40]}` is not a time") from None
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6) * US
    if (value := row.number(column[0])) is None:
        raise row.error("it has no time")
    # With no unit in its name, a time since the epoch shows its unit by its size.
    scale = _PER_SECOND.get(column[1]) or next((n for n in (1, 10**3, 10**6) if value < 1e11 * n), SECOND)
    return round(value / scale * 1e6) * US


def recognises_summary(head: str) -> bool:
    return has_table(head, _is_summary_header) and bool(METRIC.search(head))


def read_summary(path: Path) -> list[Facts]:
    """One for each server that AIPerf scraped."""
    servers: dict[str, list[Series]] = defaultdict(list)
    caches: dict[str, dict[str, str]] = defaultdict(dict)
    for row in read_rows(path, _is_summary_header):
        server, name = row.text("endpoint"), row.text("metric")
        if name.endswith("cache_config_info"):
            caches[server][row.text("key")] = row.text("value")
        elif METRIC.fullmatch(name):
            value = row.number("total" if row.text("type") == "counter" else "avg")
            labels = {label: row.text(label) for label in (*_LABELS, *_MORE_LABELS) if row.text(label)}
            servers[server] += [] if value is None else [(name, labels, value)]
    if not servers:
        raise InputError(path, "the table has none of an engine's load or token metrics", EXPORT_AGAIN)
    return [_summarised(series, caches[server]) for server, series in servers.items()]


def _is_summary_header(names: list[str]) -> bool:
    return "endpoint" in names and "metric" in names and ("type" in names or "key" in names)


def _summarised(series: list[Series], cache: dict[str, str]) -> Facts:
    scrape = scrape_of([*series, ("vllm:cache_config_info", cache, 1)] if cache else series)
    # Means over the run are not the load at any moment, so they make no sample.
    means, scrape.gauges = list(scrape.gauges.values()), {}
    facts = facts_from_scrapes([scrape])
    for name in ("running", "waiting", "kv_usage"):
        if values := [levels[name] for levels in means if name in levels]:
            facts.figures += stated(**{f"mean_{name}": sum(values) / len(values)})
    return facts
