"""Sorts the input files by kind, and reads all but the traces, which are large and come last."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from horus_rules.engines.source import SourceIndex, build_index, read_index
from horus_rules.errors import ForeignFileError, HorusError
from horus_rules.ingest.facts import Facts, Format
from horus_rules.ingest.files import Kind, kind_of
from horus_rules.ingest.in_place import read_each, read_one
from horus_rules.ingest.inputs import InputFile
from horus_rules.ingest.readers import recording
from horus_rules.ingest.records.text import read_head
from horus_rules.ingest.server.grouping import LOG, Record
from horus_rules.units import counted

_INDEX = "source-index"


@dataclass(frozen=True)
class _Content:
    """What one file turns out to be."""

    kind: str
    trace: Kind | None = None
    recorded: recording.Recording | None = None
    starts: list[Facts] = field(default_factory=list)


@dataclass
class Survey:
    files: dict[Path, InputFile]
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
    found = Survey({file.path: file for file in files})
    for file, content in zip(files, read_each([(file, _look_into) for file in files]), strict=True):
        if content:
            _sort(file, content, found, run)
        else:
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


def _look_into(path: Path) -> _Content:
    kind = kind_of(path)
    head = read_head(path) if kind in ("kineto", None) else ""
    if recording.recognises(head):
        return _Content("recorder", recorded=recording.read_recording(path))
    if _is_index(head):
        return _Content(_INDEX)
    if head and not (kind and '"traceEvents"' in head) and (form := _format_of(head)):
        return _Content(form.kind, starts=form.read(path))
    if kind:
        return _Content(kind, trace=kind)
    raise ForeignFileError(path, "this is not a trace, log, metrics dump or benchmark result")


def _sort(file: InputFile, content: _Content, found: Survey, run: int | None) -> None:
    path = file.path
    found.kinds[path] = content.kind
    if content.trace == "nsys-rep" and file.folder and path.with_suffix(".sqlite") in found.files:
        found.skip(path, "its export is beside it")
    elif content.trace:
        found.traces.append((file, content.trace))
    elif content.recorded:
        found.recordings[path] = content.recorded
        if content.recorded.cut:
            found.partial[path] = content.recorded.cut
    elif content.kind == _INDEX:
        found.index = found.index or read_one(file, read_index)
    else:
        found.records += (
            Record(path, content.kind, facts) for facts in _one_start(path, content, found, run)
        )


def _format_of(head: str) -> Format | None:
    # Imported late: a run of traces alone needs none of them.
    from horus_rules.ingest.records.formats import format_of

    return format_of(head)


def _one_start(path: Path, content: _Content, found: Survey, run: int | None) -> list[Facts]:
    starts = content.starts
    if starts and starts[-1].cut:
        found.partial[path] = starts[-1].cut
    if len(starts) < 2 or content.kind != LOG:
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
