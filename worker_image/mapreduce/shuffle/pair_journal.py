"""What a mapper gave, in order and uncombined, so that it can be given to any shuffle again.

The file is a series of blocks, each three lengths and three strings of bytes, which
`portable/pair_journal.py` defines. Values that are all the same byte, as counts of 1 are, stand
once. What a command printed stands in the place of the values, with no distances.
"""

import struct
from collections.abc import Iterator
from typing import IO, Any

from mapreduce.shuffle import loops
from mapreduce.shuffle.collecting import PairBlock
from mapreduce.shuffle.portable.pair_journal import FARTHEST

_LENGTHS = struct.Struct("<3Q")


class PairJournal:
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.counters: dict[str, int] = {}
        """What had been counted when the journal ended."""
        self._known: list[Any] = []

    def write_block(self, distances: bytes, keys: bytes, values: bytes) -> None:
        if values == values[:1] * (len(distances) // 2):
            values = values[:1]
        block = distances, keys, values
        self.file.write(b"".join((_LENGTHS.pack(*map(len, block)), *block)))

    def write_lines(self, data: bytes) -> None:
        self.write_block(b"", b"", data)

    def decode(self, distances: bytes, keys: bytes, values: bytes) -> PairBlock:
        """Needs every block, in order."""
        if len(self._known) > 2 * FARTHEST:
            del self._known[:-FARTHEST]
        values *= len(distances) // 2 if len(values) == 1 else 1
        return loops.journaled_pairs(distances, keys, values, self._known)

    def read(self) -> Iterator[PairBlock | bytes]:
        self.file.seek(0)
        while lengths := self.file.read(_LENGTHS.size):
            distances, keys, values = map(self.file.read, _LENGTHS.unpack(lengths))
            yield self.decode(distances, keys, values) if distances else values
