"""`pairs` output."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from mapreduce.formats.compression import compressing
from mapreduce.formats.pairs import PairsWriter
from mapreduce.formats.write.format import AddChunk, OutputFormat


class PairsFormat(OutputFormat):
    def encode_batch(self, batch: Any) -> Any:
        return batch

    @contextmanager
    def open(self, file: BinaryIO, schema: bytes = b"") -> Iterator[AddChunk]:
        with compressing(file, self.compression) as packed:
            writer = PairsWriter(packed)
            yield lambda c: writer.write(*c) if isinstance(c, tuple) else writer.write_batch(c)
            writer.close()
