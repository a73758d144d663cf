"""An output's columns as its rows show them, and rows made to fit given columns."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import pyarrow as pa

from mapreduce.arrow.from_python import convert
from mapreduce.arrow.known_types import KnownTypes, TypeChoice
from mapreduce.formats.write.pairs_as_rows import Columns


def infer(columns: Columns, rows: int, known: KnownTypes) -> Any:
    """A batch whose schema also says which other types it could have, for `unify`."""
    built = {name: known.column(name, values) for name, values in columns.items()}
    if not built:
        return batch_of({}, rows)
    schema = pa.schema([choice.field(name) for name, (_, choice) in built.items()])
    return pa.RecordBatch.from_arrays([array for array, _ in built.values()], schema=schema)


def unify(schemas: Iterable[Any]) -> Any:
    """Every column, in the order of first appearance, with a type that holds all its values."""
    fields: dict[str, Any] = {}
    for field in chain.from_iterable(schemas):
        name = field.name
        if not field.equals(before := fields.setdefault(name, field), check_metadata=True):
            fields[name] = TypeChoice.of(before).combined(name, TypeChoice.of(field)).field(name)
    return pa.schema(fields.values())


def conform(batch: Any, schema: Any) -> Any:
    """The batch with the schema's columns. Those that it lacks are null."""
    if batch.schema.equals(schema):
        return batch
    present = dict(zip(batch.schema.names, batch.columns, strict=True))
    nothing = pa.nulls(batch.num_rows)
    arrays = [convert(f.name, present.get(f.name, nothing), f.type) for f in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def batch_of(arrays: dict[str, Any], rows: int) -> Any:
    if arrays:
        return pa.record_batch(arrays)
    return pa.record_batch({"": pa.nulls(rows)}).select([])
