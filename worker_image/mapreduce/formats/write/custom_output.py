"""`writer: NAME`: whatever the job's own function writes."""

import gc
import io
import sys
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, BinaryIO

from mapreduce.errors import JobError
from mapreduce.formats.compression import compressing
from mapreduce.formats.left_open import LeftOpen
from mapreduce.formats.write.format import OutputFormat, Writer

_PairColumns = tuple[Sequence[Any], Sequence[Any]]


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

    def write(self, file: BinaryIO, chunks: Iterable[_PairColumns], schema: bytes = b"") -> None:
        assert self._writer is not None
        pairs = chain.from_iterable(zip(*block, strict=True) for block in chunks)
        with (
            compressing(file, self.compression) as packed,
            io.BufferedWriter(LeftOpen(packed), 1 << 20) as closable,
        ):
            holders = sys.getrefcount(closable)
            self._writer(closable, pairs)
            if sys.getrefcount(closable) > holders and not closable.closed:
                _flush_wrappers(closable)
        if next(pairs, None) is not None:
            raise JobError("output.writer returned before it had read all of its pairs")
