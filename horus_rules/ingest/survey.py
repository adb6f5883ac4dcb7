"""Sorts the input files by kind, and reads all but the traces, which are large and come last."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from horus_rules.engines.source import SourceIndex, build_index, read_index
from horus_rules.errors import ForeignFileError, HorusError
from horus_rules.ingest.facts import Facts, Format
from horus_rules.ingest.files import Kind, kind_of
from horus_rules.ingest.inputs import InputFile
from horus_rules.ingest.readers import recording
from horus_rules.ingest.records.text import read_head
from horus_rules.ingest.server.grouping import LOG, Record
from horus_rules.units import counted


@dataclass
class Survey:
    traces: list[tuple[InputFile, Kind]] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    recordings: dict[Path, recording.Recording] = field(default_factory=dict)
    index: SourceIndex | None = None
    kinds: dict[Path, str] = field(default_factory=dict)  # of each file that was used
    starts: list[Facts] = field(default_factory=list)  # of a log that has several
    chosen_start: int | None = None
    warnings: list[str] = field(default_factory=list)
    partial: dict[Path, str] = field(default_factory=dict)  # files that were cut short, and what was read
    _skipped: defaultdict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))

    def skip(self, path: Path, reason: str) -> None:
        self._skipped[reason].append(path)
        self.kinds.pop(path, None)
        self.partial.pop(path, None)
        self.records = [record for record in self.records if record.path != path]

    def skipped(self) -> list[str]:
        return [
            f"Skipped {counted(len(paths), 'file')} ({reason}): {', '.join(path.name for path in paths[:3])}"
            + (", ..." if len(paths) > 3 else ".")
            for reason, paths in self._skipped.items()
        ]


def survey(files: Sequence[InputFile], engine_source: Path | None, run: int | None) -> Survey:
    found, paths = Survey(), {file.path for file in files}
    for file in files:
        try:
            _sort(file, found, paths, run)
        except ForeignFileError:
            if not file.folder:
                raise
            found.skip(file.path, "not a kind that is read")
    if run not in (None, 1) and not found.starts:
        raise HorusError(f"There is no run {run}: no input is a log with several server starts.")
    if engine_source:
        found.index = build_index(engine_source)
    return found


def stored_index(files: Sequence[InputFile]) -> SourceIndex | None:
    return next((read_index(file.path) for file in files if _is_index(read_head(file.path))), None)


def _is_index(head: str) -> bool:
    return '"horus-source-index"' in head[:64]


def _sort(file: InputFile, found: Survey, paths: set[Path], run: int | None) -> None:
    path, kind = file.path, kind_of(file.path)
    head = read_head(path) if kind in ("kineto", None) else ""
    if kind == "nsys-rep" and file.folder and path.with_suffix(".sqlite") in paths:
        found.skip(file.path, "its export is beside it")
    elif recording.recognises(head):
        found.recordings[path], found.kinds[path] = recording.read_recording(path), "recorder"
        if cut := found.recordings[path].cut:
            found.partial[path] = cut
    elif _is_index(head):
        found.index, found.kinds[path] = found.index or read_index(path), "source-index"
    elif head and not (kind and '"traceEvents"' in head) and (form := _format_of(head)):
        found.records += (Record(path, form.kind, facts) for facts in _one_start(path, form, found, run))
        found.kinds[path] = form.kind
    elif kind:
        found.traces.append((file, kind))
        found.kinds[path] = kind
    else:
        raise ForeignFileError(path, "this is not a trace, log, metrics dump or benchmark result")


def _format_of(head: str) -> Format | None:
    # Imported late: a run of traces alone needs none of them.
    from horus_rules.ingest.records.formats import format_of

    return format_of(head)


def _one_start(path: Path, form: Format, found: Survey, run: int | None) -> list[Facts]:
    starts = form.read(path)
    if starts and starts[-1].cut:
        found.partial[path] = starts[-1].cut
    if len(starts) < 2 or form.kind != LOG:
        return starts
    if run is not None and not 1 <= run <= len(starts):
        raise HorusError(f"{path}: there is no run {run}. The log has {len(starts)} server starts.")
    served = [number for number, start in enumerate(starts, 1) if any(s.running for s in start.samples)]
    found.starts, found.chosen_start = starts, run or max(served, default=len(starts))
    found.warnings.append(
        f"{path.name} has {len(starts)} server starts, which are separate runs. This is run "
        f"{found.chosen_start}; choose another with --run."
    )
    return [starts[found.chosen_start - 1]]
