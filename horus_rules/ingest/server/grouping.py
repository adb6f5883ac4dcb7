"""Decides which files are about the same server, and whose word counts where they differ."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from horus_rules.ingest.facts import Facts
from horus_rules.ingest.readers.recording import Recording

LOG, MANIFEST, DUMP = "log", "capture", "metrics"
_OF_A_CAPTURE = (MANIFEST, "client-timings")
# The rest are about a machine, a model or a load, which servers can share.
_OF_ONE_SERVER = (DUMP, "metrics_csv", "aiperf_metrics", "acceptance", "dcgm", "flags", "nvml", "gil")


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
    shared: list[Record] = field(default_factory=list)  # what holds for other servers too
    measured: tuple[int, int] | None = None  # a capture's load, without its warm-up
    paused: list[tuple[int, int]] = field(default_factory=list)  # by its profiler, starting and writing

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

    def __init__(self, records: Sequence[Record], others: Iterable[Path]) -> None:
        self._captures = [_full(record.path).parent for record in records if record.kind == MANIFEST]
        self.unplaced: list[Record] = []
        self._by_home: dict[Path | None, Server] = {}
        self._add_captures([*(record.path for record in records), *others])
        logs = [_full(record.path) for record in records if record.is_log]
        loose = [log for log in logs if not self._folder_of(log)]
        # A server that was captured where it ran may have no log, and then one given beside it is its own.
        if not (len(self._by_home) == len(loose) == len(logs) == 1):
            self._by_home |= {log: Server(log.name, log) for log in loose}
        for record in records:
            self._place(record)
        _tell_apart(self.all)

    @property
    def all(self) -> list[Server]:
        return list(self._by_home.values())

    def of(self, path: Path) -> Server:
        home = self._home(path)
        return self._by_home.setdefault(home, Server((home or path).name, home))

    def index_of(self, path: Path) -> int | None:
        """Of the server that a trace belongs to, if any other file speaks of it."""
        homes = list(self._by_home)
        return homes.index(self._home(path)) if self._home(path) in homes else None

    def _add_captures(self, paths: Sequence[Path]) -> None:
        folders = sorted(set(filter(None, map(self._folder_of, paths))))
        for capture in self._captures:
            for home in [folder for folder in folders if folder.parent == capture] or [capture]:
                self._by_home[home] = Server(home.name, home)

    def _place(self, record: Record) -> None:
        path = _full(record.path)
        if record.kind in _OF_A_CAPTURE and path.parent in self._captures:
            for server in self._near(path):
                server.shared.append(record)
        elif self._home(path) or set(self._by_home) <= {None}:
            self.of(record.path).records.append(record)
        elif record.kind in _OF_ONE_SERVER:
            self.unplaced.append(record)
        else:
            for server in self._near(path) or self.all:
                server.shared.append(record)

    def _folder_of(self, path: Path) -> Path | None:
        """The server folder of a capture that holds it."""
        folders = (each for each in _full(path).parents if each.parent in self._captures)
        return next((folder for folder in folders if re.fullmatch(r"server-\d+", folder.name)), None)

    def _near(self, path: Path) -> list[Server]:
        """Those in the nearest folder, going up from it, that has any."""
        for folder in path.parents:
            if found := [s for s in self.all if s.home and folder in (s.home, s.home.parent)]:
                return found
        return []

    def _home(self, path: Path) -> Path | None:
        path = _full(path)
        if path in self._by_home:
            return path
        choices = ([s for s in self.all if s.home], self._near(path))
        return self._folder_of(path) or next((each[0].home for each in choices if len(each) == 1), None)


def _full(path: Path) -> Path:
    """Links are not followed: a file belongs where the user put it."""
    return Path(os.path.normpath(path.absolute()))


def _tell_apart(servers: Sequence[Server]) -> None:
    names = Counter(server.name for server in servers)
    for server in servers:
        if server.home and names[server.name] > 1:
            server.name = f"{server.home.parent.name}/{server.name}"
