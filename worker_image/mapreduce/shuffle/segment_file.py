"""Writing partitions' segments one after another, with a checksum for each."""

from array import array
from collections.abc import Callable
from typing import BinaryIO

import numpy as np
import xxhash
from numpy.typing import NDArray


class SegmentWriter:
    """Takes partitions in increasing order. An empty partition costs nothing."""

    def __init__(self, file: BinaryIO, tick: Callable[[], None]) -> None:
        self._file = file
        self._tick = tick
        self._hash = xxhash.xxh3_64()
        self._partitions = array("Q")
        self._offsets = array("Q")
        self._checksums = array("Q")

    def write(self, partition: int, data: bytes) -> None:
        if not self._partitions or partition != self._partitions[-1]:
            self._end_segment()
            self._partitions.append(partition)
            self._offsets.append(self._file.tell())
        self._hash.update(data)
        self._file.write(data)
        self._tick()

    def finish(self) -> NDArray[np.uint64]:
        """A row for each segment: its partition, offset, length and checksum."""
        self._end_segment()
        self._offsets.append(self._file.tell())
        offsets = np.asarray(self._offsets)
        return np.column_stack([self._partitions, offsets[:-1], np.diff(offsets), self._checksums])

    def _end_segment(self) -> None:
        if self._partitions:
            self._checksums.append(self._hash.intdigest())
            self._hash.reset()
