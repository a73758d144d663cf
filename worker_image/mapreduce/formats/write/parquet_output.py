"""Parquet output.

Arrow takes a seventh of a second to import, so that waits for the first rows. The slots then import
it side by side, and while their calls are in flight, and planning does not hold them all up.
"""

import copy
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO

from mapreduce.formats.write.format import AddChunk, OutputFormat
from mapreduce.formats.write.pairs_as_rows import as_columns
from mapreduce.protocol.known_columns import KnownColumn

if TYPE_CHECKING:
    from mapreduce.arrow.known_types import KnownTypes
    from mapreduce.formats.write.declared_schema import DeclaredSchema


class ParquetFormat(OutputFormat):
    is_columnar = True

    def __init__(
        self, extension: str, codec: str, declared: "DeclaredSchema | None", *, omits_columns: bool
    ) -> None:
        super().__init__(extension)
        self._codec = codec
        self._declared = declared
        self._omits_columns = omits_columns
        self._known_columns: Sequence[KnownColumn] = ()
        self._known: KnownTypes | None = None
        self._folder = ""
        self._warn: Callable[[str], object] = lambda _: None
        self.unifies = declared is None
        self.streams = not self.unifies

    def encode(self, keys: Sequence[Any], values: Sequence[Any]) -> Any:
        from mapreduce.arrow.known_types import KnownTypes
        from mapreduce.formats.write.schema import infer

        columns = as_columns(keys, values)
        if self._declared:
            return self._declared.from_columns(columns, len(keys))
        if self._known is None:
            self._known = KnownTypes(self._known_columns)
        return infer(columns, len(keys), self._known)

    def know(self, columns: Sequence[KnownColumn]) -> None:
        self._known_columns, self._known = columns, None

    def encode_batch(self, batch: Any) -> Any:
        from mapreduce.formats.write.parquet_files import plain_copy

        return self._declared.from_batch(batch) if self._declared else plain_copy(batch)

    def in_folder(self, folder: str, warn: Callable[[str], object]) -> OutputFormat:
        form = copy.copy(self)
        form._folder, form._warn = folder, warn
        return form

    def _columns(self, schema: bytes) -> Any:
        from mapreduce.formats.write.parquet_files import storable_columns

        return self._declared.arrow if self._declared else storable_columns(schema)

    @contextmanager
    def open(self, file: BinaryIO, schema: bytes = b"") -> Iterator[AddChunk]:
        from mapreduce.formats.write.parquet_files import writing

        how = self._codec, self._folder, self._warn
        with writing(
            file, self._columns(schema), *how, omits_columns=self._omits_columns
        ) as add_chunk:
            yield add_chunk

    def schema_of(self, chunk: Any) -> bytes:
        from mapreduce.formats.write.parquet_files import checked_depth

        return bytes(checked_depth(chunk.schema).serialize())

    def unify(self, schemas: Iterable[bytes]) -> bytes:
        from mapreduce.arrow.types import load_schema
        from mapreduce.formats.write.schema import unify

        return bytes(unify(map(load_schema, schemas)).serialize())

    def same_columns(self, schema: bytes, unified: bytes) -> bool:
        from mapreduce.formats.write.parquet_files import storable_columns

        return schema == unified or bool(storable_columns(schema).equals(storable_columns(unified)))

    def read_back(self, file: io.BufferedReader) -> Iterator[Any]:
        from mapreduce.formats.write.parquet_files import batches_of

        return batches_of(file)
