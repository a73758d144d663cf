"""Arrow output, in the file format that is also called Feather. Its columns are as Parquet's."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, BinaryIO

import pyarrow as pa

from mapreduce.arrow.types import list_like
from mapreduce.formats.left_open import LeftOpen
from mapreduce.formats.write.format import Sink
from mapreduce.formats.write.parquet_output import ParquetFormat
from mapreduce.formats.write.row_groups import RowGroups
from mapreduce.formats.write.schema import conform


def _without_dictionaries(kind: Any) -> Any:
    """The format allows a column one dictionary, and each batch brings its own."""
    if "dictionary<" not in str(kind) or isinstance(kind, pa.BaseExtensionType):
        return kind
    if pa.types.is_dictionary(kind):
        return kind.value_type
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_dictionaries(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(*map(_without_dictionaries, (kind.key_type, kind.item_type)))
    return list_like(kind, _without_dictionaries(kind.value_type))


class ArrowFormat(ParquetFormat):
    @contextmanager
    def open(self, file: BinaryIO, schema: bytes = b"") -> Iterator[Sink]:
        columns = self._columns(schema)
        stored = pa.schema(field.with_type(_without_dictionaries(field.type)) for field in columns)
        options = pa.ipc.IpcWriteOptions(compression=None if self._codec == "none" else self._codec)
        with pa.ipc.new_file(LeftOpen(file), stored, options=options) as writer:
            target = SimpleNamespace(
                schema=stored, write_table=lambda group, **_: writer.write_table(group)
            )
            groups = RowGroups(target, columns)
            yield lambda batch: groups.add(batch, lambda rows: conform(rows, columns))
            groups.flush()

    def read_back(self, file: io.BufferedReader) -> Iterator[Any]:
        reader = pa.ipc.open_file(file)
        return map(reader.get_batch, range(reader.num_record_batches))
