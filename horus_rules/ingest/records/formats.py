"""The formats that are no trace, in the order in which a file is tried against them."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from horus_rules.errors import InputError
from horus_rules.graph.intervals import LATEST
from horus_rules.graph.vocabulary import ENGINES
from horus_rules.ingest.facts import Facts, Format
from horus_rules.ingest.records import (
    benchmarks,
    capture,
    client,
    dcgm,
    interconnect,
    metric_tables,
    models,
    nsight_tables,
    prometheus,
)
from horus_rules.ingest.records.documents import RUN_AGAIN
from horus_rules.ingest.records.logs import reader as logs

# A log comes first, since a job's output may hold a topology or a table as well.
FORMATS: tuple[Format, ...] = (
    Format("log", logs.recognises, logs.read),
    Format("metrics", prometheus.recognises, prometheus.read),
    Format("dcgm", dcgm.recognises, dcgm.read),
    Format("benchmark", benchmarks.recognises, benchmarks.read),
    Format("model_config", models.recognises_config, models.read_config),
    Format("acceptance", models.recognises_acceptance, models.read_acceptance),
    Format("topology", interconnect.recognises_topology, interconnect.read_topology),
    Format("nccl_tests", interconnect.recognises_nccl, interconnect.read_nccl),
    Format("metrics_csv", metric_tables.recognises_series, metric_tables.read_series),
    Format("aiperf_metrics", metric_tables.recognises_summary, metric_tables.read_summary),
    Format("nsys_stats", nsight_tables.recognises_stats, nsight_tables.read_stats),
    Format("ncu", nsight_tables.recognises_compute, nsight_tables.read_compute),
)


def format_of(head: str) -> Format | None:
    for known in (*capture.FORMATS, client.FORMAT, *FORMATS):
        if known.recognises(head):
            return replace(known, read=partial(_read, known))
    return None


def _read(form: Format, path: Path) -> list[Facts]:
    """What any reader may meet: more digits than a float, an integer or a clock holds, or another engine."""
    too_large = InputError(path, "a number in it is too large to be real", RUN_AGAIN)
    try:
        found = form.read(path)
    except (OverflowError, ValueError) as error:
        if isinstance(error, ValueError) and "integer string conversion" not in str(error):
            raise
        raise too_large from None
    for facts in found:
        times = [sample.time for sample in facts.samples] + [sample.time for sample in facts.gpu_samples]
        if max(map(abs, filter(None, times)), default=0) >= LATEST:
            raise too_large
        if facts.engine not in (None, *ENGINES):
            raise InputError(path, f"its engine, {facts.engine!r:.40}, is not vLLM or SGLang", RUN_AGAIN)
    return found
