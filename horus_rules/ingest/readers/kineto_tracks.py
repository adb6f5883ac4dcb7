"""Works out which processes, threads and GPUs Kineto's `pid` and `tid` stand for."""

import re
from typing import Any

import numpy as np

from horus_rules.graph.model import Numbering
from horus_rules.graph.table import MISSING, Table, follow, groups
from horus_rules.ingest.readers.kineto_chunk import TrackId
from horus_rules.ingest.trace import Device, Host, Trace

_LABELLED = re.compile(r"(.*?)\s*(-?\d{1,18})?", re.DOTALL)


def _split(track: TrackId) -> tuple[str, int | None]:
    """A merged trace puts the rank before each id: `[TP03] 65215`."""
    match = _LABELLED.fullmatch(str(track))
    assert match
    return match[1], None if match[2] is None else int(match[2])


class Tracks:
    def __init__(self) -> None:
        self.threads: Numbering[tuple[TrackId, TrackId]] = Numbering()
        self.gpus: Numbering[tuple[TrackId, int]] = Numbering()
        self.process_names: dict[TrackId, str] = {}

    def resolve(self, trace: Trace, header: dict[str, Any]) -> None:
        """Fills in the trace's hosts and devices, and each event's `host`, `thread` and `device`."""
        pids = self._resolve_hosts(trace)
        self._resolve_devices(trace, header, pids)

    def _resolve_hosts(self, trace: Trace) -> list[TrackId]:
        threads = self.threads.all()
        pids = list(dict.fromkeys(pid for pid, _ in threads if _split(pid)[1] != -1))
        trace.hosts = [Host(_split(pid)[1], self.process_names.get(pid)) for pid in pids]

        def host(pid: TrackId) -> int:
            if pid in pids:
                return pids.index(pid)
            # The profiler's overhead is filed under process -1, and belongs to the rank with that label.
            return next((i for i, other in enumerate(pids) if _split(other)[0] == _split(pid)[0]), MISSING)

        def thread(pid: TrackId, tid: TrackId, track: int) -> int:
            number = _split(tid)[1]
            return MISSING if pid not in pids else track if number is None else abs(number)

        host_of = np.array([host(pid) for pid, _ in threads], np.int32)
        thread_of = np.array([thread(pid, tid, track) for track, (pid, tid) in enumerate(threads)], np.int64)
        for table in (trace.calls, trace.spans):
            table.host, table.thread = host_of[table.thread], thread_of[table.thread]
        trace.calls, trace.spans = (table[table.host != MISSING] for table in (trace.calls, trace.spans))
        return pids

    def _resolve_devices(self, trace: Trace, header: dict[str, Any], pids: list[TrackId]) -> None:
        properties = header.get("deviceProperties")
        cards = (
            [card for card in properties if isinstance(card, dict)] if isinstance(properties, list) else []
        )
        names = {str(card.get("id")): str(card.get("name") or "") for card in cards}
        only_name = next(iter(names.values())) if len(set(names.values())) == 1 else None

        activities, calls = trace.activities, trace.calls
        gpus: Numbering[tuple[TrackId, int | None]] = Numbering()
        numbered = ((pid, _split(pid)[1] if index == MISSING else index) for pid, index in self.gpus.all())
        activities.device = follow(gpus.add_all(numbered), activities.device)
        calls_by_host = {host: calls.only("correlation", "start")[rows] for host, rows in groups(calls.host)}
        rows_by_device = dict(groups(activities.device))
        drivers: dict[int, int] = {}
        for device, (pid, _) in sorted(enumerate(gpus.all()), key=lambda gpu: gpu[1][1] or 0):
            label, rows = _split(pid)[0], rows_by_device[device]
            labelled = [host for host in range(len(pids)) if _split(pids[host])[0] == label] or [
                *range(len(pids))
            ]
            calling = sorted(
                (h for h in labelled if h in calls_by_host), key=lambda h: trace.hosts[h].pid or 0
            )
            if len(calling) > 1:
                mine = activities.only("correlation", "start")[rows]
                # Ranks use the same correlation ids, so among equal matches a free process wins.
                calling.sort(key=lambda h: (-_launched(calls_by_host[h], mine), h in drivers.values()))
            activities.host[rows] = drivers[device] = next(iter(calling or labelled), MISSING)
        trace.devices = [
            Device(index, names.get(str(index), only_name) or None, _split(pid)[0])
            for pid, index in gpus.all()
        ]


def _launched(calls: Table, activities: Table) -> float:
    """The share of the activities that these calls can have launched, in tenths."""
    calls = calls.sorted_by(calls.correlation)
    found = np.minimum(np.searchsorted(calls.correlation, activities.correlation), len(calls) - 1)
    launched = (calls.correlation[found] == activities.correlation) & (calls.start[found] <= activities.start)
    return round(float(launched.mean()), 1)
