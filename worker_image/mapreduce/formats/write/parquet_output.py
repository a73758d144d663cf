"""Parquet output."""

import copy
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from mapreduce.arrow.from_python import convert
from mapreduce.arrow.known_types import KnownTypes
from mapreduce.arrow.types import family, has_encodings, load_schema, storable, without_encodings
from mapreduce.errors import JobError
from mapreduce.formats.omitted_columns import FolderColumns, OmittedColumns, named_by
from mapreduce.formats.read.parquet_input import PLAIN_TYPE
from mapreduce.formats.write.declared_schema import DeclaredSchema
from mapreduce.formats.write.format import OutputFormat, Sink
from mapreduce.formats.write.row_groups import RowGroups
from mapreduce.formats.write.rows import as_columns
from mapreduce.formats.write.schema import batch_of, conform, infer, unify
from mapreduce.protocol.known_columns import KnownColumn

# Readers stop at about 100 levels of a Parquet schema.
_MOST_LEVELS = 96


def _levels(kind: Any) -> int:
    """As Parquet counts them: one for a struct, and two for a list or a map."""
    kind = getattr(kind, "storage_type", kind)
    if not kind.num_fields:
        return 0
    own = 1 if pa.types.is_struct(kind) or pa.types.is_map(kind) else 2  # A map holds a struct.
    return own + max(_levels(kind.field(number).type) for number in range(kind.num_fields))


def _checked_depth(schema: Any) -> Any:
    for name, kind in zip(schema.names, schema.types, strict=True):
        if _levels(kind) > _MOST_LEVELS:
            raise JobError(
                f"the column {name!r} is nested more deeply than Parquet's readers allow, which is "
                f"{_MOST_LEVELS // 2} lists or {_MOST_LEVELS} dicts: set output.format to jsonl"
            )
    return schema


def _storable_schema(schema: Any) -> Any:
    """Readers refuse a file with no columns, and some a column with no type."""
    kinds = {f.name: pa.string() if pa.types.is_null(f.type) else storable(f.type) for f in schema}
    return pa.schema(kinds or {"key": pa.string(), "value": pa.string()})


class ParquetFormat(OutputFormat):
    is_columnar = True

    def __init__(
        self, extension: str, codec: str, declared: DeclaredSchema | None, *, omits_columns: bool
    ) -> None:
        super().__init__(extension)
        self._codec = codec
        self._declared = declared
        self._omits_columns = omits_columns
        self._known = KnownTypes()
        self._folder = ""
        self._warn: Callable[[str], object] = lambda _: None
        self.unifies = declared is None
        self.streams = not self.unifies

    def encode(self, keys: Sequence[Any], values: Sequence[Any]) -> Any:
        columns = as_columns(keys, values)
        if self._declared:
            return self._declared.from_columns(columns, len(keys))
        return infer(columns, len(keys), self._known)

    def know(self, columns: Sequence[KnownColumn]) -> None:
        self._known = KnownTypes(columns)

    def encode_batch(self, batch: Any) -> Any:
        if self._declared:
            return self._declared.from_batch(batch)
        # Copied, since a slice would take its whole parent to the scratch disk.
        arrays = {
            name: convert(name, column, without_encodings(column.type))
            if has_encodings(column.type)
            else pa.concat_arrays([column])
            for name, column in zip(batch.schema.names, batch.columns, strict=True)
        }
        return batch_of(arrays, batch.num_rows)

    def in_folder(self, folder: str, warn: Callable[[str], object]) -> OutputFormat:
        form = copy.copy(self)
        form._folder, form._warn = folder, warn
        return form

    def _as_pandas_needs(self, schema: Any) -> Any:
        """pandas makes a dictionary of a name such as `day=2025-03-01`, or of ints if it can, and
        refuses a column `day` of any other type. Only Arrow's metadata shows the difference."""
        named = named_by(self._folder)
        for index, field in enumerate(schema):
            if field.name not in named:
                continue
            is_text = family(field.type) == "text"
            if is_text:
                marked = field.with_metadata({PLAIN_TYPE: str(field.type)})
                schema = schema.set(index, marked.with_type(pa.dictionary(pa.int32(), pa.string())))
            if not is_text or named[field.name].lstrip("-").isdigit():
                self._warn(
                    f"the column {field.name!r} also names subfolders, so pandas may refuse the "
                    "output: set output.folder.omitColumns, or read it with partitioning=None"
                )
        return schema

    def _columns(self, schema: bytes) -> Any:
        return self._declared.arrow if self._declared else _storable_schema(load_schema(schema))

    @contextmanager
    def open(self, file: BinaryIO, schema: bytes = b"") -> Iterator[Sink]:
        columns = self._columns(schema)
        named = FolderColumns(self._folder, _checked_depth(columns), omits=self._omits_columns)
        try:
            writer = pq.ParquetWriter(
                file, self._as_pandas_needs(named.kept), compression=self._codec
            )
        except pa.ArrowNotImplementedError as error:
            raise JobError(f"Parquet cannot hold the output's columns: {error}") from None
        with writer:
            groups = RowGroups(writer, named.kept)
            yield lambda batch: groups.add(
                batch, lambda rows: named.take_from(conform(rows, columns))
            )
            groups.flush()
            if footer := named.footer():
                writer.add_key_value_metadata(footer)

    def schema_of(self, chunk: Any) -> bytes:
        return bytes(_checked_depth(chunk.schema).serialize())

    def unify(self, schemas: Iterable[bytes]) -> bytes:
        return bytes(unify(map(load_schema, schemas)).serialize())

    def same_columns(self, schema: bytes, unified: bytes) -> bool:
        return schema == unified or bool(
            _storable_schema(load_schema(schema)).equals(_storable_schema(load_schema(unified)))
        )

    def read_back(self, file: io.BufferedReader) -> Iterator[Any]:
        parquet = pq.ParquetFile(file, pre_buffer=False)
        omitted = OmittedColumns(parquet)
        for group in range(parquet.num_row_groups):
            batches = parquet.read_row_group(group, use_threads=False).to_batches()
            yield from map(omitted.restored, batches)
