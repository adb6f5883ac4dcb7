"""Reads Nsight's event tables, a slice at a time."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from horus_rules.graph.model import Numbering
from horus_rules.graph.table import MISSING, Array, Table, concat, drained
from horus_rules.graph.vocabulary import Direction, SpanKind
from horus_rules.ingest.readers.nsight_database import Database, factorise
from horus_rules.ingest.readers.nsight_machines import THREAD_BITS
from horus_rules.ingest.trace import ACTIVITY, CALL, SPAN, Trace, Work, events

CUPTI = "CUPTI_ACTIVITY_KIND_"
_NVTX_RANGES = "eventType IN (59, 60, 70, 71)"  # push-pop and start-end, live or imported
_MEMORY = dict(enumerate(("Pageable", "Pinned", "Device", "Array", "Managed", "Device", "Managed")))
_PAGEABLE = 0
_COPY_KINDS = {
    **dict.fromkeys((1, 3, 11), ("HtoD", Direction.TO_DEVICE)),
    **dict.fromkeys((2, 4, 12), ("DtoH", Direction.TO_HOST)),
    **dict.fromkeys((5, 6, 7, 8, 13), ("DtoD", Direction.ON_DEVICE)),
    9: ("HtoH", Direction.OTHER),
    10: ("PtoP", Direction.PEER),
}
# Each column costs a call into SQLite for each row, so a launch's three sizes travel as one integer.
_PACKING = {"X": (0, 31), "Y": (31, 16), "Z": (47, 16)}  # shift and bits
# The rest of that table is time that the program would have spent anyway, such as in `dlopen`.
_PROFILER_AT_WORK = re.compile(r"CUPTI|CUDA profiling")


class EventReader:
    def __init__(self, database: Database, trace: Trace, strings: dict[int, str]) -> None:
        self._database, self._trace, self._strings = database, trace, strings
        self.processes: Numbering[int] = Numbering()  # the global id of each `host`
        # Times count from the session's start; the epoch lines up reports from several sessions.
        match database.rows("TARGET_INFO_SESSION_START_TIME", "utcEpochNs"):
            case [(int(epoch),), *_] if 0 < epoch < 2**62:
                self._epoch = epoch
            case _:
                self._epoch = 0

    def activities(self) -> Table:
        name = self._trace.texts.add("Memset")
        sets = (
            self._laid_out(ACTIVITY, rows, work=Work.COPY, direction=Direction.SET, name=name)
            for rows in self._gpu_rows("MEMSET", bytes="bytes")
        )
        replays = (self._laid_out(ACTIVITY, rows, work=Work.REPLAY) for rows in self._gpu_rows("GRAPH_TRACE"))
        return drained([*self._kernels(), *self._copies(), *sets, *replays])

    def calls(self) -> Table:
        slices = self._host_rows(CUPTI + "RUNTIME", correlation="correlationId")
        return drained([self._laid_out(CALL, rows, name=self._names(rows.name)) for rows in slices])

    def spans(self) -> Table:
        own = concat([*self._host_rows("PROFILER_OVERHEAD")])
        at_work = [n for n in factorise(own.name)[0] if _PROFILER_AT_WORK.match(self._strings.get(n, ""))]
        overhead = (
            self._laid_out(SPAN, rows, name=self._names(rows.name), kind=SpanKind.OVERHEAD)
            for rows in (*self._host_rows(CUPTI + "OVERHEAD"), own[np.isin(own.name, at_work)])
        )
        return drained([self._ranges(), *overhead])

    def _kernels(self) -> Iterator[Table]:
        table = CUPTI + "KERNEL"
        packed = {
            part: " | ".join(
                f"({self._database.column(table, part + a)} << {s})" for a, (s, _) in _PACKING.items()
            )
            for part in ("grid", "block")
        }
        name = self._database.column(table, "demangledName", "shortName", "mangledName")
        for rows in self._gpu_rows("KERNEL", name=name, **packed):
            geometry = {
                f"{part}_{axis.lower()}": np.where(
                    sizes == MISSING, MISSING, (sizes >> shift) & ((1 << bits) - 1)
                )
                for part, sizes in (("grid", rows.grid), ("block", rows.block))
                for axis, (shift, bits) in _PACKING.items()
            }
            yield self._laid_out(ACTIVITY, rows, work=Work.KERNEL, name=self._names(rows.name), **geometry)

    def _copies(self) -> Iterator[Table]:
        table = CUPTI + "MEMCPY"
        source, target = (self._database.column(table, column) for column in ("srcKind", "dstKind"))
        slices = self._gpu_rows("MEMCPY", bytes="bytes", kind="copyKind", source=source, target=target)
        return map(self._described, slices)

    def _described(self, copies: Table) -> Table:
        kinds = (copies.kind % 256) << 16 | (copies.source % 256) << 8 | copies.target % 256
        sorts, sort_of = factorise(kinds)
        names, directions = [], []
        for kind, *memories in (sort.to_bytes(3) for sort in sorts):
            word, direction = _COPY_KINDS.get(kind, ("Unknown", Direction.OTHER))
            names.append(f"Memcpy {word} ({' -> '.join(_MEMORY.get(each, 'Unknown') for each in memories)})")
            directions.append(direction)
        return self._laid_out(
            ACTIVITY,
            copies,
            work=Work.COPY,
            name=self._trace.texts.add_all(names)[sort_of],
            direction=np.array(directions, np.int8)[sort_of],
            pageable=(copies.source == _PAGEABLE) | (copies.target == _PAGEABLE),
        )

    def _ranges(self) -> Table:
        database, table = self._database, "NVTX_EVENTS"
        rows = drained([*self._host_rows(table, _NVTX_RANGES, name=database.column(table, "textId"))])
        name = self._names(rows.name)
        if len(rows) and database.has(table, "text"):
            slices = database.select(table, ["CAST(coalesce(text, '') AS BLOB)"], _NVTX_RANGES)
            inline_name = np.concatenate([self._inline_names(part.column(0)) for part in slices])
            name = np.where(inline_name == MISSING, name, inline_name)
        ended = rows.end != MISSING
        self._trace.warn_count((~ended).sum(), "NVTX range", "with no end skipped.")
        return self._laid_out(SPAN, rows[ended], name=name[ended], kind=SpanKind.RANGE)

    def _gpu_rows(self, activity: str, **more: str) -> Iterator[Table]:
        table = CUPTI + activity
        # With the last column first, SQLite goes through a row's header once, and is a fifth quicker.
        optional = {"node": "graphNodeId", "correlation": "correlationId", "process": "globalPid"}
        more = {name: self._database.column(table, column) for name, column in optional.items()} | more
        for rows in self._database.integers(
            table, **more, start="start", end="end", device="deviceId", stream="streamId"
        ):
            rows.in_graph = rows.node > 0
            yield rows

    def _host_rows(self, table: str, where: str = "1", name: str = "nameId", **more: str) -> Iterator[Table]:
        for rows in self._database.integers(
            table, where, name=name, start="start", end="end", thread="globalTid", **more
        ):
            rows.process = rows.thread >> THREAD_BITS << THREAD_BITS
            rows.thread = rows.thread - rows.process
            yield rows

    def _names(self, string_ids: Array) -> Array:
        distinct, position = factorise(string_ids)
        return self._trace.texts.add_all(map(self._strings.get, distinct)).take(position)

    def _inline_names(self, raw: pa.ChunkedArray) -> Array:
        encoded = raw.cast(pa.large_binary()).combine_chunks().dictionary_encode()
        texts = (each.decode(errors="replace") or None for each in encoded.dictionary.to_pylist())
        names: Array = self._trace.texts.add_all(texts).take(encoded.indices.to_numpy())
        return names

    def _laid_out(self, layout: dict[str, type], rows: Table, **columns: Array | int) -> Table:
        distinct, position = factorise(rows.process)
        host = self.processes.add_all(distinct).take(position)
        columns |= {"start": rows.start + self._epoch, "end": rows.end + self._epoch, "host": host}
        return events(layout, len(rows), **(rows.columns | columns))
