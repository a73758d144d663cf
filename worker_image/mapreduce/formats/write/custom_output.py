"""`writer: NAME`: whatever the job's own function writes."""

import gc
import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import TYPE_CHECKING, Any, BinaryIO

from mapreduce.errors import JobError
from mapreduce.formats.compression import compressing
from mapreduce.formats.write.format import OutputFormat, Sink, Writer

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

Block = tuple[Sequence[Any], Sequence[Any]]


class _ClosableFile(io.RawIOBase):
    """A file that a job's writer may close, as `io.TextIOWrapper` does, without ending the part."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: "ReadableBuffer", /) -> int:
        chunk = bytes(data)
        self._file.write(chunk)
        self._size += len(chunk)
        return len(chunk)


def _flush_wrappers(file: io.IOBase) -> None:
    """A wrapper that outlives the call drops what it holds, silently, once `file` is closed."""
    for holder in gc.get_referrers(file):
        if isinstance(holder, io.TextIOWrapper) and holder.buffer is file:
            holder.flush()


class CustomFormat(OutputFormat):
    streams = False

    def __init__(self, extension: str, compression: str, writer: Writer | None) -> None:
        super().__init__(extension, compression)
        self._writer = writer

    def encode(self, keys: Sequence[Any], values: Sequence[Any]) -> Block:
        return keys, values

    @contextmanager
    def open(self, file: BinaryIO, schema: bytes = b"") -> Iterator[Sink]:
        blocks: list[Block] = []
        yield blocks.append
        self.write(file, blocks)

    def write(self, file: BinaryIO, chunks: Iterable[Block], schema: bytes = b"") -> None:
        assert self._writer is not None
        pairs = chain.from_iterable(zip(*block, strict=True) for block in chunks)
        with (
            compressing(file, self.compression) as packed,
            io.BufferedWriter(_ClosableFile(packed), 1 << 20) as closable,
        ):
            holders = sys.getrefcount(closable)
            self._writer(closable, pairs)
            if sys.getrefcount(closable) > holders and not closable.closed:
                _flush_wrappers(closable)
        if next(pairs, None) is not None:
            raise JobError("output.writer returned before it had read all of its pairs")
