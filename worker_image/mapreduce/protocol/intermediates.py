"""Map output as files on a worker's scratch volume, and as frames between workers."""

from msgspec import Struct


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


class Segment(Struct, frozen=True, array_like=True):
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
