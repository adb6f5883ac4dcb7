"""Reads Nsight Systems' SQLite export, schemas 2.9 to 3.25."""

import re
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import numpy as np
import pyarrow as pa

from horus_rules.graph.table import MISSING, Array, Table, concat, follow
from horus_rules.graph.vocabulary import Direction, SpanKind
from horus_rules.ingest.files import Advance, Kind
from horus_rules.ingest.readers.nsight_database import Database, open_database
from horus_rules.ingest.trace import ACTIVITY, CALL, SPAN, Device, Host, Trace, Work, events

_CUPTI = "CUPTI_ACTIVITY_KIND_"
_TESTED_SCHEMAS = ((2, 9), (3, 25))
_NVTX_RANGES = "eventType IN (59, 60, 70, 71)"  # push-pop and start-end, live or imported
_THREAD_BITS = 24  # a global id packs machine, process and thread; the thread is lowest
_PAGEABLE = 0
_MEMORY = {
    _PAGEABLE: "Pageable",
    1: "Pinned",
    2: "Device",
    3: "Array",
    4: "Managed",
    5: "Device",
    6: "Managed",
}
_COPY_KINDS = {
    **dict.fromkeys((1, 3, 11), ("HtoD", Direction.TO_DEVICE)),
    **dict.fromkeys((2, 4, 12), ("DtoH", Direction.TO_HOST)),
    **dict.fromkeys((5, 6, 7, 8, 13), ("DtoD", Direction.ON_DEVICE)),
    9: ("HtoH", Direction.OTHER),
    10: ("PtoP", Direction.PEER),
}
# Most of this table is time that the program would have spent anyway, such as in `dlopen`.
_PROFILER_AT_WORK = re.compile(r"CUPTI|CUDA profiling")


def read_nsight(path: Path, kind: Kind, advance: Advance) -> Trace:
    trace = Trace(path)
    with open_database(path, kind, lambda share: advance(0.2 * share)) as database:
        reader = _Reader(database, trace)
        reader.read_events(lambda share: advance(0.2 + 0.8 * share))
        reader.read_machines()
        reader.read_metadata()
    return trace


class _Reader:
    def __init__(self, database: Database, trace: Trace) -> None:
        self._database, self._trace = database, trace
        self._strings: dict[int, str] = {}

    def read_events(self, advance: Advance) -> None:
        """Until `read_machines`, the extra column `process` holds Nsight's global process id."""
        database, trace = self._database, self._trace
        with ThreadPoolExecutor(4) as pool:
            jobs = kernels, calls, copies, sets, replays = [
                pool.submit(self._kernel_rows),
                pool.submit(self._host_rows, _CUPTI + "RUNTIME", correlation="correlationId"),
                pool.submit(
                    self._gpu_rows,
                    "MEMCPY",
                    bytes="bytes",
                    kind="copyKind",
                    source="srcKind",
                    target="dstKind",
                ),
                pool.submit(self._gpu_rows, "MEMSET", bytes="bytes"),
                pool.submit(self._gpu_rows, "GRAPH_TRACE"),
            ]
            self._strings = {number: str(text) for number, text in database.rows("StringIds", "id", "value")}
            trace.spans = concat(
                [self._ranges(), *map(self._overhead, (_CUPTI + "OVERHEAD", "PROFILER_OVERHEAD"))]
            )
            for done, _ in enumerate(as_completed(jobs)):
                advance(done / len(jobs))

        trace.calls = _laid_out(CALL, calls.result(), name=self._names(calls.result().name))
        trace.activities = concat(
            [
                self._kernels(kernels.result()),
                self._copies(copies.result()),
                _laid_out(
                    ACTIVITY,
                    sets.result(),
                    work=Work.COPY,
                    direction=Direction.SET,
                    name=trace.texts.add("Memset"),
                ),
                _laid_out(ACTIVITY, replays.result(), work=Work.REPLAY),
            ]
        )

    def _gpu_rows(self, kind: str, /, **more: str) -> Table:
        table = _CUPTI + kind
        rows = self._database.integers(
            table,
            start="start",
            end="end",
            device="deviceId",
            stream="streamId",
            correlation="correlationId",
            process="globalPid",
            node=self._database.column(table, "graphNodeId"),
            **more,
        )
        rows.in_graph = rows.node > 0
        return rows

    def _kernel_rows(self) -> Table:
        table = _CUPTI + "KERNEL"
        # Each column costs a call into SQLite for each row, so the small ones travel packed.
        has_geometry = self._database.has(table, "gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ")
        return self._gpu_rows(
            "KERNEL",
            name=self._database.column(table, "demangledName", "shortName", "mangledName"),
            grid="gridX | gridY << 31 | gridZ << 47" if has_geometry else "NULL",
            block="blockX | blockY << 31 | blockZ << 47" if has_geometry else "NULL",
        )

    def _host_rows(self, table: str, where: str = "1", name: str = "nameId", **more: str) -> Table:
        rows = self._database.integers(
            table, where, start="start", end="end", thread="globalTid", name=name, **more
        )
        rows.process = rows.thread >> _THREAD_BITS << _THREAD_BITS
        rows.thread = rows.thread - rows.process
        return rows

    def _kernels(self, rows: Table) -> Table:
        geometry = {
            f"{part}_{axis}": np.where(packed == MISSING, MISSING, packed >> shift & (1 << bits) - 1)
            for part, packed in (("grid", rows.grid), ("block", rows.block))
            for axis, shift, bits in (("x", 0, 31), ("y", 31, 16), ("z", 47, 16))
        }
        return _laid_out(ACTIVITY, rows, work=Work.KERNEL, name=self._names(rows.name), **geometry)

    def _copies(self, rows: Table) -> Table:
        packed = (rows.kind & 0xFF) << 16 | (rows.source & 0xFF) << 8 | rows.target & 0xFF
        sorts, sort_of = np.unique(packed, return_inverse=True)
        names, directions = [], []
        for sort in sorts.tolist():
            word, direction = _COPY_KINDS.get(sort >> 16, ("Unknown", Direction.OTHER))
            source, target = (_MEMORY.get(memory & 0xFF, "Unknown") for memory in (sort >> 8, sort))
            names.append(f"Memcpy {word} ({source} -> {target})")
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
            select = f"SELECT CAST(coalesce(text, '') AS BLOB) FROM {table} WHERE {_NVTX_RANGES}"
            inline = (
                database.arrow(select).column(0).cast(pa.large_binary()).combine_chunks().dictionary_encode()
            )
            texts = (raw.decode(errors="replace") or None for raw in inline.dictionary.to_pylist())
            inline_name = self._trace.texts.add_all(texts)[inline.indices.to_numpy()]
            name = np.where(inline_name == MISSING, name, inline_name)
        ended = rows.end != MISSING
        self._trace.warn_count((~ended).sum(), "NVTX range", "with no end skipped.")
        return _laid_out(SPAN, rows, name=name, kind=SpanKind.RANGE)[ended]

    def _overhead(self, table: str) -> Table:
        rows = self._host_rows(table)
        if table == "PROFILER_OVERHEAD":
            wanted = [
                n for n in np.unique(rows.name).tolist() if _PROFILER_AT_WORK.match(self._strings.get(n, ""))
            ]
            rows = rows[np.isin(rows.name, wanted)]
        return _laid_out(SPAN, rows, name=self._names(rows.name), kind=SpanKind.OVERHEAD)

    def _names(self, string_ids: Array) -> Array:
        distinct, position = _factorise(string_ids)
        names: Array = self._trace.texts.add_all(map(self._strings.get, distinct))[position]
        return names

    def read_machines(self) -> None:
        database, trace = self._database, self._trace
        process_names = dict(database.rows("PROCESSES", "globalPid", "name"))
        thread_names = dict(database.rows("ThreadNames", "globalTid", "nameId"))
        tables = (trace.activities, trace.calls, trace.spans)
        processes, host = _factorise(np.concatenate([table.columns.pop("process") for table in tables]))
        for table, hosts in zip(tables, np.split(host, np.cumsum([len(t) for t in tables])), strict=False):
            table.host = hosts
        for process in processes:
            pid = process >> _THREAD_BITS & (1 << _THREAD_BITS) - 1
            # The engines rename their workers after starting them, which shows on the main thread.
            name = self._strings.get(thread_names.get(process + pid, MISSING)) or process_names.get(process)
            trace.hosts.append(Host(pid, None if name is None else str(name)))

        # A device id counts the GPUs visible to one process, so each rank may call its own GPU 0.
        physical = {
            (pid, own): gpu
            for pid, own, gpu in database.rows("TARGET_INFO_CUDA_DEVICE", "pid", "cudaId", "gpuId")
        }
        gpu_names = {gpu: str(name or "") for gpu, name in database.rows("TARGET_INFO_GPU", "id", "name")}
        pairs, pair_of = _factorise(
            trace.activities.host.astype(np.int64) << 32 | trace.activities.device & 0xFFFF
        )
        gpus = [
            (
                processes[pair >> 32] >> 48,
                physical.get((trace.hosts[pair >> 32].pid, pair & 0xFFFF)),
                pair & 0xFFFF,
            )
            for pair in pairs
        ]
        keys = [(machine, own if gpu is None else gpu) for machine, gpu, own in gpus]
        distinct = sorted(set(keys))
        trace.devices = [Device(gpu, gpu_names.get(gpu) or None) for _, gpu in distinct]
        trace.activities.device = follow(np.array([distinct.index(key) for key in keys], np.int32), pair_of)

    def read_metadata(self) -> None:
        database, trace = self._database, self._trace
        export = dict(
            database.rows("META_DATA_EXPORT", "name", "value")
            + database.rows("EXPORT_META_DATA", "name", "value")
        )
        trace.synthetic = export.get("SYNTHETIC") == "true"
        version = re.match(r"(\d+)\.(\d+)", str(export.get("EXPORT_SCHEMA_VERSION")))
        if version and not _TESTED_SCHEMAS[0] <= (int(version[1]), int(version[2])) <= _TESTED_SCHEMAS[1]:
            trace.warnings.append(f"Export schema {version[0]} is outside the tested range, 2.9 to 3.25.")

        capture = database.rows("META_DATA_CAPTURE", "name", "value")
        trace.command = " ".join(
            str(value) for name, value in capture if re.search(":(COMMAND|ARGUMENT_)", str(name))
        )
        trace.diagnostics = [
            str(text) for severity, text in database.rows("DIAGNOSTIC_EVENT", "severity", "text")
            if severity != 1 and "CUDA" in str(text)
        ]  # fmt: skip

        # Times count from the session's start; the epoch lines up reports from several sessions.
        for (epoch,) in database.rows("TARGET_INFO_SESSION_START_TIME", "utcEpochNs")[:1]:
            for table in (trace.activities, trace.calls, trace.spans):
                if isinstance(epoch, int) and 0 < epoch < 2**62:
                    table.start, table.end = table.start + epoch, table.end + epoch


def _laid_out(layout: dict[str, type], rows: Table, **columns: Array | int) -> Table:
    table = events(layout, len(rows), **(rows.columns | columns))
    table.process = rows.process
    return table


def _factorise(values: Array) -> tuple[list[int], Array]:
    """The distinct values, and each one's place among them. Hashing beats `np.unique`'s sort here."""
    encoded = pa.array(values).dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy(zero_copy_only=False, writable=True)
