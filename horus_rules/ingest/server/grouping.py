"""Decides which files are about the same server, and whose word counts where they differ."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from horus_rules.ingest.facts import Facts
from horus_rules.ingest.readers.recording import Recording

LOG = "log"


@dataclass(frozen=True)
class Record:
    path: Path
    kind: str
    facts: Facts

    @property
    def is_log(self) -> bool:
        return self.kind == LOG


@dataclass
class Server:
    name: str
    home: Path | None  # the folder or log that sets it apart from the others
    records: list[Record] = field(default_factory=list)
    recordings: list[Recording] = field(default_factory=list)
    shared: list[Record] = field(default_factory=list)  # what a capture says of all its servers
    measured: tuple[int, int] | None = None  # a capture's load, without its warm-up

    def first(self, attribute: str) -> Any:
        """The recorder's word, else a log's, else any file's."""
        own = sorted(self.records, key=lambda record: not record.is_log)
        sources = [*self.recordings, *(record.facts for record in own)]
        sources += [record.facts for record in self.shared if attribute != "gpus"]
        return next(
            (value for each in sources if (value := getattr(each, attribute, None)) is not None), None
        )


class Servers:
    """A capture has a folder for each. Elsewhere each log is one, and other files join the nearest."""

    def __init__(self, records: Sequence[Record], manifests: Sequence[Path], others: Iterable[Path]) -> None:
        self._captures = [manifest.parent for manifest in manifests]
        loose_logs = [record.path for record in records if record.is_log and not self.capture_of(record.path)]
        self._by_home: dict[Path | None, Server] = {log: Server(log.name, log) for log in loose_logs}
        self._logs = loose_logs
        for path in sorted(filter(self.capture_of, [*(record.path for record in records), *others])):
            if path.parent not in self._captures:
                self.of(path)
        for record in records:
            if record.path.parent not in self._captures:
                self.of(record.path).records.append(record)
        for capture in self._captures:
            own = [server for server in self.all if server.home and server.home.parent == capture]
            for server in own or [self._by_home.setdefault(capture, Server(capture.name, capture))]:
                server.shared = [record for record in records if record.path.parent == capture]

    @property
    def all(self) -> list[Server]:
        return list(self._by_home.values())

    def capture_of(self, path: Path) -> Path | None:
        return next((capture for capture in self._captures if capture in path.parents), None)

    def of(self, path: Path) -> Server:
        home = self._home(path)
        return self._by_home.setdefault(home, Server((home or path).name, home))

    def index_of(self, path: Path) -> int | None:
        """Of the server that a trace belongs to, if any other file speaks of it."""
        homes = list(self._by_home)
        return homes.index(self._home(path)) if self._home(path) in homes else None

    def _home(self, path: Path) -> Path | None:
        if capture := self.capture_of(path):
            return capture / path.relative_to(capture).parts[0]
        if path in self._logs:
            return path
        near = [log for log in self._logs if log.parent in path.parents]
        return next((logs[0] for logs in (self._logs, near) if len(logs) == 1), None)
