"""Records as the rows of tables and of output files."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from typing import Any, cast

from pydantic import BaseModel

from mapreduce.errors import JobError
from mapreduce.formats.read.dict_rows import batch_rows
from mapreduce.formats.write.pairs_as_rows import as_columns
from mapreduce.pipeline.operation import WITHOUT_ROWS
from mapreduce.pipeline.records import SCALARS
from mapreduce.runner.yielded_batches import is_table, record_batches


def plain(value: Any) -> Any:
    """With dicts in place of dataclasses, named tuples and pydantic models."""
    kind = type(value)
    if kind in SCALARS:
        return value
    if isinstance(value, dict):
        return {name: v if type(v) in SCALARS else plain(v) for name, v in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, map(plain, value), strict=True))
    if isinstance(value, tuple | list):
        items = value if set(map(type, value)) <= SCALARS else list(map(plain, value))
        return tuple(items) if isinstance(value, tuple) else items
    if dataclasses.is_dataclass(value):
        return {each.name: plain(getattr(value, each.name)) for each in dataclasses.fields(value)}
    if isinstance(value, BaseModel):
        return plain(value.model_dump())
    return plain(value.value) if isinstance(value, Enum) else value


def as_row(record: Any) -> Any:
    if type(record) is not tuple:
        return plain(record)
    names = ("key", "value") if len(record) == 2 else [f"column{n + 1}" for n in range(len(record))]
    return dict(zip(names, map(plain, record), strict=True))


def as_pair(format: str, record: Any) -> tuple[Any, Any]:
    """What the output's format is given for a record."""
    if format == "writer":
        return None, plain(record)
    if format not in WITHOUT_ROWS:
        return None, as_row(record)
    if type(record) is tuple and len(record) == 2:
        key, value = record
        if format != "text":
            return plain(key), plain(value)
        if type(key) is str and value is not None:  # The same line, by a faster way.
            return record
    value = record if type(record) is tuple else plain(record)
    if format == "text" and isinstance(value, dict):
        raise JobError('text cannot hold a row: write with format="jsonl", "csv" or "parquet"')
    return None, value


def as_batch(records: Sequence[Any]) -> Any:
    """A `pyarrow.RecordBatch`, with the columns that Parquet output would have."""
    import pyarrow as pa

    from mapreduce.arrow.known_types import KnownTypes

    rows = list(map(as_row, records))
    columns = as_columns([None] * len(rows), rows) if rows else {}
    return pa.record_batch({name: KnownTypes().column(name, c)[0] for name, c in columns.items()})


def records_in(results: Iterable[Any]) -> Iterator[Any]:
    """A table among a batch function's results stands for its rows."""
    for result in results:
        if is_table(cast(type, type(result))):
            for batch in record_batches([result]):
                yield from batch_rows(batch)
        else:
            yield result


def read_records(reader: Any, file: Any) -> Iterator[tuple[None, Any]]:
    return ((None, record) for record in reader(file))


def write_records(writer: Any, file: Any, pairs: Iterable[Any]) -> Any:
    return writer(file, (row for _, row in pairs))


def folder_of_record(folder: Any, _: Any, row: Any) -> Any:
    return folder(row)
