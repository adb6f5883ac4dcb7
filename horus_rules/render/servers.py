"""The lines of the text report that come from logs, metrics and results."""

import re
from collections.abc import Iterator
from itertools import groupby, islice

from horus_rules.diagnose.measures import Benchmark, Figure, Server
from horus_rules.diagnose.report import Report
from horus_rules.render.names import short_name
from horus_rules.units import (
    counted,
    format_bytes,
    format_duration,
    format_number,
    format_share,
    format_value,
)

_MOST = 6
_DETAILS = re.compile(r"_(size|heads|ttft|itl)$|vocabulary|prefill|stage_time|cached|(median|p99)_queue")
_LOAD = {
    "median_running": "running",
    "median_waiting": "waiting",
    "median_kv_usage": "of the KV cache in use",
}


def server_facts(report: Report, verbose: bool) -> Iterator[tuple[str, str]]:
    most = None if verbose else _MOST
    several = len(report.servers) > 1
    for server in report.servers[:most]:
        if text := _server(server, several):
            yield "Server", f"{server.name}: {text}" if several else text
    yield from _left_out(len(report.servers), most)
    load = ((report.metrics.get(name), words) for name, words in _LOAD.items())
    if figures := [f"{format_value(metric.value, metric.unit)} {words}" for metric, words in load if metric]:
        yield "Load", "typically " + ", ".join(figures)
    for server in report.servers[:most]:
        if server.memory_bytes:
            owners = (
                f"{owner.replace('_', ' ')} {format_bytes(size)}"
                for owner, size in server.memory_bytes.items()
            )
            yield "GPU memory", f"{server.name}: " * several + ", ".join(owners)
        if server.links:
            yield "GPU links", ", ".join(server.links)
    yield from (
        ("Benchmark", _benchmark(each, len(report.benchmarks) > 1)) for each in report.benchmarks[:most]
    )
    yield from _left_out(len(report.benchmarks), most)
    stated = [figure for figure in report.figures if verbose or not _DETAILS.search(figure.name)]
    stated = [figure for figure in stated if several or figure.name != "prefix_hit_rate"]  # in the headline
    for name, own in islice(groupby(stated, lambda figure: figure.server), most):
        yield "Stated", f"{name}: " * several + "; ".join(_figures(list(own), most))
    for kind, totals in groupby(report.totals, lambda total: total.kind):
        yield (
            f"Top {kind}s",
            ", ".join(f"{short_name(t.name)} {format_share(t.share)}" for t in list(totals)[:3]),
        )
    for rewrite in report.rewrites[:most]:
        yield "Rewritten", f"{rewrite.flag}, at {rewrite.file}:{rewrite.line}"


def _left_out(count: int, most: int | None) -> Iterator[tuple[str, str]]:
    if most and count > most:
        yield "", f"{count - most} more; --verbose shows them."


def _server(server: Server, several: bool) -> str:
    """The headline has the cache of a server that is alone."""
    parts = [
        server.model,
        server.role and f"{server.role} side",
        server.gpus and counted(server.gpus, "GPU"),
        several and server.kv_tokens and f"a KV cache of {server.kv_tokens:,} tokens",
        server.window_ns and f"{format_duration(server.window_ns)} of serving",
    ]
    return ", ".join(str(part) for part in parts if part)


def _benchmark(run: Benchmark, several: bool) -> str:
    """The headline has the speeds of a run that is alone."""
    latencies = {"to the first token": run.median_ttft_ns, "for each after": run.median_tpot_ns}
    parts = [
        several and run.output_rate is not None and f"{format_number(run.output_rate)} output tokens/s",
        run.completed is not None and counted(run.completed, "request"),
        run.failed and f"{run.failed:,} failed",
        run.concurrency and f"{run.concurrency:,} at a time",
        *(
            several and time is not None and f"median {format_duration(time)} {name}"
            for name, time in latencies.items()
        ),
    ]
    return f"{run.file}: " * several + ", ".join(str(part) for part in parts if part)


def _figures(figures: list[Figure], most: int | None) -> Iterator[str]:
    for name, group in groupby(figures, lambda figure: figure.name):
        own = list(group)
        if name == "acceptance" or own[0].label is None:  # positions speak for themselves
            values = ", ".join(format_value(figure.value, figure.unit) for figure in own)
        elif most and len(own) > 2:
            values = f"up to {format_value(max(figure.value for figure in own), own[0].unit)}"
        else:
            values = ", ".join(f"{format_value(f.value, f.unit)} ({short_name(f.label or '')})" for f in own)
        yield f"{name.replace('_', ' ')} {values}"
