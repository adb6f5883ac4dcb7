"""Reads Nsight's event tables. Each table that it gives has one more column, `process`: a global id."""

import re

import numpy as np
import pyarrow as pa

from horus_rules.graph.table import MISSING, Array, Table, concat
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

    def activities(self) -> Table:
        sets, name = self._gpu_rows("MEMSET", bytes="bytes"), self._trace.texts.add("Memset")
        return concat(
            [
                self._kernels(),
                self._copies(),
                _laid_out(ACTIVITY, sets, work=Work.COPY, direction=Direction.SET, name=name),
                _laid_out(ACTIVITY, self._gpu_rows("GRAPH_TRACE"), work=Work.REPLAY),
            ]
        )

    def calls(self) -> Table:
        rows = self._host_rows(CUPTI + "RUNTIME", correlation="correlationId")
        return _laid_out(CALL, rows, name=self._names(rows.name))

    def spans(self) -> Table:
        cupti, own = self._host_rows(CUPTI + "OVERHEAD"), self._host_rows("PROFILER_OVERHEAD")
        at_work = [n for n in factorise(own.name)[0] if _PROFILER_AT_WORK.match(self._strings.get(n, ""))]
        rows = concat([cupti, own[np.isin(own.name, at_work)]])
        return concat(
            [self._ranges(), _laid_out(SPAN, rows, name=self._names(rows.name), kind=SpanKind.OVERHEAD)]
        )

    def _kernels(self) -> Table:
        table = CUPTI + "KERNEL"
        packed = {
            part: " | ".join(
                f"({self._database.column(table, part + a)} << {s})" for a, (s, _) in _PACKING.items()
            )
            for part in ("grid", "block")
        }
        name = self._database.column(table, "demangledName", "shortName", "mangledName")
        rows = self._gpu_rows("KERNEL", name=name, **packed)
        geometry = {
            f"{part}_{axis.lower()}": np.where(
                sizes == MISSING, MISSING, (sizes >> shift) & ((1 << bits) - 1)
            )
            for part, sizes in (("grid", rows.grid), ("block", rows.block))
            for axis, (shift, bits) in _PACKING.items()
        }
        return _laid_out(ACTIVITY, rows, work=Work.KERNEL, name=self._names(rows.name), **geometry)

    def _copies(self) -> Table:
        table = CUPTI + "MEMCPY"
        source, target = (self._database.column(table, column) for column in ("srcKind", "dstKind"))
        rows = self._gpu_rows("MEMCPY", bytes="bytes", kind="copyKind", source=source, target=target)
        sorts, sort_of = factorise((rows.kind % 256) << 16 | (rows.source % 256) << 8 | rows.target % 256)
        names, directions = [], []
        for kind, *memories in (sort.to_bytes(3) for sort in sorts):
            word, direction = _COPY_KINDS.get(kind, ("Unknown", Direction.OTHER))
            names.append(f"Memcpy {word} ({' -> '.join(_MEMORY.get(each, 'Unknown') for each in memories)})")
            directions.append(direction)
        return _laid_out(
            ACTIVITY,
            rows,
            work=Work.COPY,
            name=self._trace.texts.add_all(names)[sort_of],
            direction=np.array(directions, np.int8)[sort_of],
            pageable=(rows.source == _PAGEABLE) | (rows.target == _PAGEABLE),
        )

    def _ranges(self) -> Table:
        database, table = self._database, "NVTX_EVENTS"
        rows = self._host_rows(table, _NVTX_RANGES, name=database.column(table, "textId"))
        name = self._names(rows.name)
        if len(rows) and database.has(table, "text"):
            (inline,) = database.select(
                table, ["CAST(coalesce(text, '') AS BLOB)"], _NVTX_RANGES, pa.large_binary()
            )
            encoded = inline.combine_chunks().dictionary_encode()
            texts = (raw.decode(errors="replace") or None for raw in encoded.dictionary.to_pylist())
            inline_name = self._trace.texts.add_all(texts)[encoded.indices.to_numpy()]
            name = np.where(inline_name == MISSING, name, inline_name)
        ended = rows.end != MISSING
        self._trace.warn_count((~ended).sum(), "NVTX range", "with no end skipped.")
        return _laid_out(SPAN, rows, name=name, kind=SpanKind.RANGE)[ended]

    def _gpu_rows(self, activity: str, **more: str) -> Table:
        table = CUPTI + activity
        optional = {"correlation": "correlationId", "process": "globalPid", "node": "graphNodeId"}
        more |= {name: self._database.column(table, column) for name, column in optional.items()}
        rows = self._database.integers(
            table, start="start", end="end", device="deviceId", stream="streamId", **more
        )
        rows.in_graph = rows.node > 0
        return rows

    def _host_rows(self, table: str, where: str = "1", name: str = "nameId", **more: str) -> Table:
        rows = self._database.integers(
            table, where, start="start", end="end", thread="globalTid", name=name, **more
        )
        rows.process = rows.thread >> THREAD_BITS << THREAD_BITS
        rows.thread = rows.thread - rows.process
        return rows

    def _names(self, string_ids: Array) -> Array:
        distinct, position = factorise(string_ids)
        names: Array = self._trace.texts.add_all(map(self._strings.get, distinct))[position]
        return names


def _laid_out(layout: dict[str, type], rows: Table, **columns: Array | int) -> Table:
    table = events(layout, len(rows), **(rows.columns | columns))
    table.process = rows.process
    return table
