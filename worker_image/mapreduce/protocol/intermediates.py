"""Map output as files on a worker's scratch volume, and as frames between workers."""

import os
import struct

from msgspec import Struct

from mapreduce.protocol.known_columns import KnownColumn
from mapreduce.protocol.work import Success


class MapOutput(Struct, frozen=True):
    """One map task's file: its partitions' segments, one after another."""

    path: str
    offsets: bytes
    """R + 1 little-endian 64-bit offsets."""
    checksums: bytes
    """R little-endian 64-bit checksums, one for each segment."""
    digest: int
    """Of the whole output: equal for two attempts only if they gave the same pairs."""
    skipped: bytes = b""
    """The records it skipped, as JSON Lines. They reach the output by way of partition 0."""
    columns: list[KnownColumn] = []
    """Of the batches that the mapper yielded. Every partition needs them."""

    @property
    def partitions(self) -> int:
        return len(self.checksums) // 8

    @property
    def size(self) -> int:
        return int.from_bytes(self.offsets[-8:], "little")

    def read(self, offset: int, length: int) -> bytes:
        """Less, or nothing, when the file is cut short or gone."""
        try:
            with open(self.path, "rb", buffering=0) as file:
                return os.pread(file.fileno(), length, offset)
        except OSError:
            return b""

    def locate(self, map_index: int, partition: int) -> tuple[int, "SegmentHeader"]:
        """Where a partition's segment starts in the file, and what it is."""
        at = 8 * partition
        start, end = struct.unpack("<QQ", self.offsets[at : at + 16])
        (checksum,) = struct.unpack("<Q", self.checksums[at : at + 8])
        skipped = self.skipped if partition == 0 else b""
        return start, SegmentHeader(
            map_index, end - start, checksum, self.digest, skipped, self.columns
        )

    def segment(self, partition: int) -> "Segment":
        start, header = self.locate(0, partition)
        return Segment(0, self.path, start, header.length, header.checksum)


class Segment(Struct, frozen=True, array_like=True, gc=False):
    """One map task's output for one partition, on the reducer's own disk."""

    map_index: int
    path: str
    offset: int
    length: int
    checksum: int


class ReduceInput(Struct, frozen=True):
    segments: list[Segment]
    """In map order, without the empty ones."""
    digest: int
    """The sum of the map outputs' digests, modulo 2 ** 64."""
    skipped: bytes = b""
    columns: list[KnownColumn] = []


TaskOutput = tuple[Success, MapOutput | None]


class FetchRequest(Struct, frozen=True):
    stage: int
    partition: int
    cursor: int
    """How many of the worker's winning map outputs the reducer already has."""
    link_bytes: int | None = None
    """The reducer can reach the worker's files, and will link segments of this size or more."""
    may_compress: bool = False


class SegmentHeader(Struct, frozen=True, array_like=True):
    map_index: int
    length: int
    checksum: int
    digest: int
    skipped: bytes = b""
    columns: list[KnownColumn] = []
    """Between workers, only those that the stream has not yet held."""


class LinkedSegment(Struct, frozen=True, array_like=True):
    """A segment that is not sent, and where it is on the worker's disk."""

    header: SegmentHeader
    path: str
    offset: int


class Frame(Struct, frozen=True, array_like=True):
    """The frames' data is one byte stream. Each header is in the frame where its segment ends."""

    data: memoryview
    headers: list[SegmentHeader]
    cursor: int
    damaged_map: int | None = None
    links: list[LinkedSegment] = []
    is_compressed: bool = False
    """With zstd."""


class PartitionSegments:
    """One partition's segments so far. The first copy of each map task's counts."""

    def __init__(self, map_tasks: int) -> None:
        self.bytes = 0
        self._missing = map_tasks
        self._have = bytearray(map_tasks)
        self._segments: list[Segment] = []
        self._skipped: dict[int, bytes] = {}
        self._columns: set[KnownColumn] = set()
        self._digest = 0

    @property
    def complete(self) -> bool:
        return self._missing == 0

    def has(self, map_index: int) -> bool:
        return bool(self._have[map_index])

    def add(self, header: SegmentHeader, path: str, offset: int) -> None:
        self._columns.update(header.columns)
        if self._have[header.map_index]:
            return
        self._have[header.map_index] = 1
        self._missing -= 1
        self._digest += header.digest
        self.bytes += header.length
        if header.skipped:
            self._skipped[header.map_index] = header.skipped
        if header.length:
            segment = Segment(header.map_index, path, offset, header.length, header.checksum)
            self._segments.append(segment)

    def result(self) -> ReduceInput:
        segments = sorted(self._segments, key=lambda segment: segment.map_index)
        skipped = b"".join(lines for _, lines in sorted(self._skipped.items()))
        return ReduceInput(segments, self._digest % 2**64, skipped, sorted(self._columns))
