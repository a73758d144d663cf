"""Writes Arrow's batches to a Parquet file that every reader opens, and reads them back."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from mapreduce.arrow.from_python import convert
from mapreduce.arrow.types import family, has_encodings, load_schema, storable, without_encodings
from mapreduce.errors import JobError
from mapreduce.formats.omitted_columns import FolderColumns, OmittedColumns, named_by
from mapreduce.formats.read.parquet_input import PLAIN_TYPE
from mapreduce.formats.write.format import AddChunk
from mapreduce.formats.write.row_groups import RowGroups
from mapreduce.formats.write.schema import batch_of, conform

# Readers stop at about 100 levels of a Parquet schema.
_MOST_LEVELS = 96


def _levels(kind: Any) -> int:
    """As Parquet counts them: one for a struct, and two for a list or a map."""
    kind = getattr(kind, "storage_type", kind)
    if not kind.num_fields:
        return 0
    own = 1 if pa.types.is_struct(kind) or pa.types.is_map(kind) else 2  # A map holds a struct.
    return own + max(_levels(kind.field(number).type) for number in range(kind.num_fields))


def checked_depth(schema: Any) -> Any:
    for name, kind in zip(schema.names, schema.types, strict=True):
        if _levels(kind) > _MOST_LEVELS:
            raise JobError(
                f"the column {name!r} is nested more deeply than Parquet's readers allow, which is "
                f"{_MOST_LEVELS // 2} lists or {_MOST_LEVELS} dicts: set output.format to jsonl"
            )
    return schema


def storable_columns(stored: bytes) -> Any:
    """Readers refuse a file with no columns, and some a column with no type."""
    schema = load_schema(stored)
    kinds = {f.name: pa.string() if pa.types.is_null(f.type) else storable(f.type) for f in schema}
    return pa.schema(kinds or {"key": pa.string(), "value": pa.string()})


def plain_copy(batch: Any) -> Any:
    """Copied, since a slice would take its whole parent to the scratch disk."""
    arrays = {
        name: convert(name, column, without_encodings(column.type))
        if has_encodings(column.type)
        else pa.concat_arrays([column])
        for name, column in zip(batch.schema.names, batch.columns, strict=True)
    }
    return batch_of(arrays, batch.num_rows)


def _as_pandas_needs(schema: Any, folder: str, warn: Callable[[str], object]) -> Any:
    """pandas makes a dictionary of a name such as `day=2025-03-01`, or of ints if it can, and
    refuses a column `day` of any other type. Only Arrow's metadata shows the difference."""
    named = named_by(folder)
    for index, field in enumerate(schema):
        if field.name not in named:
            continue
        is_text = family(field.type) == "text"
        if is_text:
            marked = field.with_metadata({PLAIN_TYPE: str(field.type)})
            schema = schema.set(index, marked.with_type(pa.dictionary(pa.int32(), pa.string())))
        if not is_text or named[field.name].lstrip("-").isdigit():
            warn(
                f"the column {field.name!r} also names subfolders, so pandas may refuse the "
                "output: set output.folder.omitColumns, or read it with partitioning=None"
            )
    return schema


@contextmanager
def writing(
    file: BinaryIO,
    columns: Any,
    codec: str,
    folder: str,
    warn: Callable[[str], object],
    *,
    omits_columns: bool,
) -> Iterator[AddChunk]:
    named = FolderColumns(folder, checked_depth(columns), omits=omits_columns)
    try:
        schema = _as_pandas_needs(named.written, folder, warn)
        writer = pq.ParquetWriter(file, schema, compression=codec)
    except pa.ArrowNotImplementedError as error:
        raise JobError(f"Parquet cannot hold the output's columns: {error}") from None
    with writer:
        groups = RowGroups(writer, named.written)
        yield lambda batch: groups.add(batch, lambda rows: named.take_from(conform(rows, columns)))
        groups.flush()
        if footer := named.footer():
            writer.add_key_value_metadata(footer)


def batches_of(file: io.BufferedReader) -> Iterator[Any]:
    parquet = pq.ParquetFile(file, pre_buffer=False)
    omitted = OmittedColumns(parquet)
    for group in range(parquet.num_row_groups):
        batches = parquet.read_row_group(group, use_threads=False).to_batches()
        yield from map(omitted.restored, batches)
