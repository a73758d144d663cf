"""A file for a library, or a job's writer, that may close what it is given."""

import io
from typing import Any, BinaryIO

from mapreduce.raw_files import Writable


class LeftOpen(Writable):
    """Closing it leaves `file` open."""

    def __init__(self, file: BinaryIO | io.RawIOBase) -> None:
        self._file, self._size = file, 0

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        self._file.write(data)
        self._size += (size := memoryview(data).nbytes)
        return size
