"""Lines as pairs of bytes, for commands. Each line of `data` ends with LF."""

from collections.abc import Iterator
from itertools import chain

LINE_HASH_PARTITIONER = "hadoop"
"""For keys that are bytes: the partitions that Hadoop gives them."""


def line_pairs(data: bytes, separator: bytes, key_fields: int) -> Iterator[tuple[bytes, bytes]]:
    for line in data.split(b"\n")[:-1]:
        fields = line.split(separator, key_fields)
        if len(fields) > key_fields:
            yield line[: len(line) - len(fields[-1]) - len(separator)], fields[-1]
        else:
            yield line, b""


def rejoin_lines(data: bytes, separator: bytes, key_fields: int, joint: bytes) -> bytes:
    """The lines with `joint` after each key."""
    pairs = line_pairs(data, separator, key_fields)
    return b"".join(chain.from_iterable((key, joint, value, b"\n") for key, value in pairs))


def line_hash(data: bytes, start: int) -> int:
    """Java's hash of signed bytes, as 32 unsigned bits."""
    for byte in memoryview(data).cast("b"):
        start = (31 * start + byte) & 0xFFFFFFFF
    return start


def line_partition(hashed: int, partitions: int) -> int:
    return (hashed & 0x7FFFFFFF) % partitions
