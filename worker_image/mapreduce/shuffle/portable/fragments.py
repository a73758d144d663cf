"""A section is a series of fragments, each a sort key with some of its values.

A fragment is four varints and then three strings of bytes:

    len(sort key), len(sort key) - len(group key), len(stored key), len(values)
    sort key, stored key, values

The stored key is the group's key as a value. Only the first fragment of a group has one, and only
if the group key cannot be decoded into it.
"""

from collections.abc import Iterator
from mmap import mmap
from typing import Any

from mapreduce.shuffle.value_codec import Read, read_value, read_varint, varint

WRITE_BYTES = 1 << 18


def fragment_head(
    sort_key: bytes, group_length: int, stored_key: bytes, values_length: int
) -> bytes:
    lengths = (len(sort_key), len(sort_key) - group_length, len(stored_key), values_length)
    encoded = bytes(lengths) if max(lengths) < 128 else b"".join(map(varint, lengths))
    return encoded + sort_key + stored_key


def read_fragment(section: mmap, at: int) -> tuple[bytes, int]:
    """Its group key, and where it ends."""
    section.seek(at)
    key, tail, stored, values = [read_varint(section.read) for _ in range(4)]
    start = section.tell()
    return section[start : start + key - tail], start + key + stored + values


def fragment_holding(section: mmap, at: int, byte: int) -> int:
    """Where the fragment with that byte starts. A fragment starts at `at`, which is no later."""
    while (end := read_fragment(section, at)[1]) <= byte:
        at = end
    return at


def read_values(read: Read) -> Iterator[Any]:
    while tag := read(1):
        yield read_value(tag[0], read)
