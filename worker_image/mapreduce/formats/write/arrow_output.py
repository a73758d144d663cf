"""Arrow output, in the file format that is also called Feather. Its columns are as Parquet's."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, BinaryIO

import pyarrow as pa

from mapreduce.formats.left_open import LeftOpen
from mapreduce.formats.write.format import AddChunk
from mapreduce.formats.write.parquet_output import ParquetFormat
from mapreduce.formats.write.row_groups import RowGroups
from mapreduce.formats.write.schema import conform


class ArrowFormat(ParquetFormat):
    @contextmanager
    def open(self, file: BinaryIO, schema: bytes = b"") -> Iterator[AddChunk]:
        columns = self._columns(schema)
        options = pa.ipc.IpcWriteOptions(compression=None if self._codec == "none" else self._codec)
        with pa.ipc.new_file(LeftOpen(file), columns, options=options) as writer:
            target = SimpleNamespace(
                schema=columns, write_table=lambda group, **_: writer.write_table(group)
            )
            groups = RowGroups(target, columns)
            yield lambda batch: groups.add(batch, lambda rows: conform(rows, columns))
            groups.flush()

    def read_back(self, file: io.BufferedReader) -> Iterator[Any]:
        reader = pa.ipc.open_file(file)
        return map(reader.get_batch, range(reader.num_record_batches))
