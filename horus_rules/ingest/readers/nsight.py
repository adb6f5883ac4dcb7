"""Reads Nsight Systems' SQLite export, schemas 2.9 to 3.25."""

import re
from pathlib import Path

from horus_rules.ingest.files import Advance, Kind
from horus_rules.ingest.readers.nsight_database import Database, open_database
from horus_rules.ingest.readers.nsight_events import CUPTI, EventReader
from horus_rules.ingest.readers.nsight_machines import resolve_machines
from horus_rules.ingest.trace import Trace

_OLDEST_SCHEMA, _NEWEST_SCHEMA = (2, 9), (3, 25)
_TROUBLE = (2, 3)  # of the severities of a diagnostic: warning and error
_UNPACKING = 0.2  # of the progress


def read_nsight(path: Path, kind: Kind, advance: Advance) -> Trace:
    trace = Trace(path)
    with open_database(path, kind, lambda share: advance(_UNPACKING * share)) as database:
        large_tables = (CUPTI + "KERNEL", CUPTI + "RUNTIME", "NVTX_EVENTS")
        database.track(large_tables, lambda share: advance(_UNPACKING + (1 - _UNPACKING) * share))
        strings = {number: str(text) for number, text in database.rows("StringIds", "id", "value")}
        reader = EventReader(database, trace, strings)
        trace.activities, trace.calls, trace.spans = reader.activities(), reader.calls(), reader.spans()
        resolve_machines(trace, database, strings, reader.processes.all())
        _read_metadata(trace, database)
    return trace


def _read_metadata(trace: Trace, database: Database) -> None:
    export = dict(
        row
        for table in ("META_DATA_EXPORT", "EXPORT_META_DATA")
        for row in database.rows(table, "name", "value")
    )
    trace.synthetic = export.get("SYNTHETIC") == "true"
    version = re.match(r"(\d+)\.(\d+)", str(export.get("EXPORT_SCHEMA_VERSION")))
    if version and not _OLDEST_SCHEMA <= (int(version[1]), int(version[2])) <= _NEWEST_SCHEMA:
        trace.warnings.append(f"Export schema {version[0]} is outside the tested range, 2.9 to 3.25.")

    settings = database.rows("META_DATA_CAPTURE", "name", "value")
    trace.command = " ".join(
        str(value) for name, value in settings if re.search(":COMMAND|:ARGUMENT_", str(name))
    )
    diagnostics = database.rows("DIAGNOSTIC_EVENT", "severity", "text")
    trace.diagnostics = [
        str(text) for level, text in diagnostics if level in _TROUBLE and "CUDA" in str(text)
    ]
