"""Pairs in the order in which they came, as blocks of three strings of bytes.

    distances   For each pair, 16 bits: 0 for the next of `keys`, or else how many of those ago
    keys        A plain one as its sort key, after its length. Any other as a value, after a 0.
    values      One for each pair

Only plain keys are referred back to, since others may be equal and yet differ, as 1 and 1.0 do.
"""

import io
import struct
from collections.abc import Callable
from typing import Any

from mapreduce.shuffle.sort_keys import decode_plain, is_plain
from mapreduce.shuffle.value_codec import encode_value, read_value, read_varint, varint

FARTHEST = 0xFFFF
_BLOCK_BYTES = 1 << 14

WriteBlock = Callable[[bytes, bytes, bytes], None]


class Journal:
    def __init__(self, write: WriteBlock) -> None:
        self._write = write
        self._key_count = FARTHEST
        """So that 0 is too far back."""
        self._block = bytearray(), bytearray(), bytearray()

    def add(self, key: Any, sort_key: bytes, journaled_as: int, value: bytes) -> int:
        """Gives the next `journaled_as` for this sort key. The first is 0."""
        distances, keys, values = self._block
        distance = self._key_count + 1 - journaled_as
        if not is_plain(key):
            self._key_count, distance = self._key_count + 1, 0
            keys += b"\0" + encode_value(key)
        elif distance > FARTHEST:
            self._key_count, distance = self._key_count + 1, 0
            keys += varint(len(sort_key)) + sort_key
            journaled_as = self._key_count
        distances += distance.to_bytes(2, "little")
        values += value
        if len(distances) + len(keys) + len(values) >= _BLOCK_BYTES:
            self.write_block()
        return journaled_as

    def write_block(self) -> None:
        block, self._block = self._block, (bytearray(), bytearray(), bytearray())
        if block[0]:
            self._write(*map(bytes, block))


def journaled_pairs(
    distances: bytes, keys: bytes, values: bytes, known: list[Any]
) -> tuple[list[Any], list[Any]]:
    """`known` ends with the `keys` of earlier blocks, and gets those of this one."""
    in_keys, in_values, found = io.BytesIO(keys).read, io.BytesIO(values).read, []
    for (distance,) in struct.iter_unpack("<H", distances):
        if not distance:
            size = read_varint(in_keys)
            known.append(
                decode_plain(in_keys(size)) if size else read_value(in_keys(1)[0], in_keys)
            )
        found.append(known[-distance or -1])
    return found, [read_value(in_values(1)[0], in_values) for _ in found]
