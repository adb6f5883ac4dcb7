"""Reads the files that `capture` itself writes."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

from horus_rules.ingest.facts import Facts, Figure, Format
from horus_rules.ingest.records import capture_files as files
from horus_rules.ingest.records import capture_nvml
from horus_rules.ingest.records.prometheus import facts_from_dumps
from horus_rules.units import SECOND


class Periods(NamedTuple):
    """Starts and ends, in nanoseconds since the epoch."""

    measured: tuple[int, int] | None
    paused: list[tuple[int, int]]


def periods_of(manifest_path: Path) -> Periods:
    manifest = files.read_document(manifest_path, files.Manifest)
    load = manifest.measured
    return Periods(
        (load.start, load.end) if load else None, [(each.start, each.end) for each in manifest.paused]
    )


def warnings_of(manifest: files.Manifest) -> list[str]:
    of = {server.folder: f" for {server.folder}" for server in manifest.servers if len(manifest.servers) > 1}
    return [
        *([f"The capture is partial: {manifest.cause}."] if manifest.status == "partial" else []),
        *(
            f"The capture has no {gap.what}{of.get(gap.server or '', '')}: {gap.why}."
            for gap in manifest.missing
        ),
        *manifest.warnings,
    ]


def _read_manifest(path: Path) -> list[Facts]:
    manifest = files.read_document(path, files.Manifest)
    return [
        Facts(
            engine=manifest.engine,
            version=manifest.engine_version,
            model=manifest.model,
            gpus=manifest.gpus or None,
            requested=manifest.requested,
            warnings=warnings_of(manifest),
        )
    ]


def _read_flags(path: Path) -> list[Facts]:
    flags = files.read_document(path, files.Flags)
    return [
        Facts(engine=flags.engine, version=flags.engine_version, role=flags.role, effective=flags.effective)
    ]


def _read_metrics(path: Path) -> list[Facts]:
    _, dumps, warnings = files.read_lines(path, files.Header, files.Dump)
    # One dump alone would pass the warm-up's totals off as the load's.
    facts = facts_from_dumps([(dump.time, dump.text) for dump in dumps]) if len(dumps) > 1 else Facts()
    facts.warnings += warnings
    return [facts]


def _read_gil(path: Path) -> list[Facts]:
    """A main thread can wait for the GIL only while another thread of its process holds it."""
    gil = files.read_document(path, files.Gil)
    taken = max(gil.rate * (gil.period.end - gil.period.start) / SECOND, 1)
    held: Counter[str] = Counter()
    by_others: Counter[str] = Counter()
    for holder in gil.holders:
        process = f"{holder.process} ({holder.pid})"
        held[process] += holder.samples
        by_others[process] += 0 if holder.is_main else holder.samples
    figures = [
        Figure(name, min(samples / taken, 1), "share", process)
        for name, counts in (("gil_held", held), ("gil_wait_bound", by_others))
        for process, samples in counts.items()
    ]
    return [Facts(figures=figures)]


FORMATS: tuple[Format, ...] = (
    Format("capture", partial(files.names, files.MANIFEST), _read_manifest),
    Format("flags", partial(files.names, files.FLAGS), _read_flags),
    Format("metrics", partial(files.names, files.METRICS), _read_metrics),
    Format("nvml", partial(files.names, files.NVML), capture_nvml.read),
    Format("gil", partial(files.names, files.GIL), _read_gil),
)
