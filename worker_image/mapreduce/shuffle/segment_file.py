"""Writing partitions' segments one after another, with a checksum for each."""

import struct
from collections.abc import Callable
from typing import BinaryIO

import xxhash

INDEX_ROW = struct.Struct("<4Q")
"""Its partition, offset, length and checksum."""


class SegmentWriter:
    """Takes partitions in increasing order. An empty partition costs nothing."""

    def __init__(self, file: BinaryIO, tick: Callable[[], None]) -> None:
        self._file = file
        self._tick = tick
        self._hash = xxhash.xxh3_64()
        self._segments = bytearray()
        self._partition = -1
        self._start = self._end = file.tell()

    def write(self, partition: int, data: bytes) -> None:
        if partition != self._partition:
            self._end_segment()
            self._partition, self._start = partition, self._end
        self._hash.update(data)
        self._end += self._file.write(data)
        self._tick()

    def finish(self) -> bytearray:
        """A `INDEX_ROW` for each."""
        self._end_segment()
        return self._segments

    def _end_segment(self) -> None:
        if self._partition >= 0:
            length, checksum = self._end - self._start, self._hash.intdigest()
            self._segments += INDEX_ROW.pack(self._partition, self._start, length, checksum)
            self._hash.reset()
