"""The formats that are no trace, in the order in which a file is tried against them."""

from horus_rules.ingest.facts import Format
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
    return next(
        (known for known in (*capture.FORMATS, client.FORMAT, *FORMATS) if known.recognises(head)), None
    )
