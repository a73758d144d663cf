"""A file for a library, or a job's writer, that may close what it is given."""

import io
from typing import Any, BinaryIO


class LeftOpen(io.RawIOBase):
    """Writes the same bytes to each of `files`. Closing it leaves them open."""

    def __init__(self, *files: BinaryIO | io.RawIOBase) -> None:
        self._files, self._size = files, 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        for file in self._files:
            file.write(data)
        self._size += (size := memoryview(data).nbytes)
        return size
