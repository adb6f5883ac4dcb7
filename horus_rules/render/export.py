"""Writes the answer to a query for other programs, in raw units, a batch of rows at a time."""

import json
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from horus_rules.diagnose.analysis import unit
from horus_rules.diagnose.query import Result, as_collection
from horus_rules.lang.ir import Collection, Record
from horus_rules.lang.types import Entity

_ROWS_IN_A_BATCH = 16_384


def write_csv(result: Result, file: IO[bytes]) -> None:
    from pyarrow import csv

    csv.write_csv(result.table, file)


def write_parquet(result: Result, file: IO[bytes]) -> None:
    """Each field's metadata has its `unit`."""
    from pyarrow import parquet

    fields = [
        field.with_metadata({"unit": result.units[field.name]}) if result.units[field.name] else field
        for field in result.table.schema
    ]
    parquet.write_table(pa.table(result.table.columns, schema=pa.schema(fields)), file, compression="zstd")


def write_json(result: Result, file: IO[bytes]) -> None:
    """One line. Where the elements have fields, `units` has the unit of each."""
    element = as_collection(result.value).branches[0].element
    has_fields = isinstance(element, Record) or isinstance(element.type, Entity)
    file.write(b'{"value": ')
    if isinstance(result.value, Collection):
        file.write(b"[")
        for position, batch in enumerate(filter(len, result.table.to_batches(_ROWS_IN_A_BATCH))):
            elements = _objects(batch) if has_fields else _values(batch["value"])
            joined = pc.binary_join(pa.ListArray.from_arrays([0, len(elements)], elements), ", ")
            file.write(b", " * bool(position) + joined[0].as_buffer().to_pybytes())
        file.write(b"]")
    else:
        file.write(json.dumps(result.answer().value).encode())
    rest = {"unit": unit(result.value), **({"units": result.units} if has_fields else {})}
    file.write(f", {json.dumps(rest)[1:]}\n".encode())


def _objects(batch: pa.RecordBatch) -> pa.Array:
    keys = (f"{', ' if n else '{'}{json.dumps(name)}: " for n, name in enumerate(batch.schema.names))
    pairs = zip(keys, map(_values, batch.columns), strict=True)
    return pc.binary_join_element_wise(*(part for pair in pairs for part in pair), "}", "")


def _values(column: pa.Array) -> pa.Array:
    """Each as JSON. A text is escaped once, however often it occurs."""
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        coded = column.dictionary_encode()
        column = pa.array(map(json.dumps, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)
    return column.cast(pa.string()).fill_null("null")
