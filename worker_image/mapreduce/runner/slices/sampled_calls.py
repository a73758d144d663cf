"""Hands the outcomes of range sampling's calls to the map tasks, which would repeat them.

A task finds the few sampled records of a block by their positions, and takes an outcome only if the
record's checksum is the same too. Each file is named for the bytes of the input that it covers, so
a task reads few outcomes that are not its own. A store that fails costs only those calls.
"""

import re
import secrets
from bisect import bisect_left, bisect_right
from contextlib import suppress
from itertools import accumulate

import msgspec
import xxhash

from mapreduce.output.kept_slices import Outcomes, RemoteSliceFolder, SliceFolder
from mapreduce.output.stage_files import FAILURES
from mapreduce.protocol.plan import Piece, Split
from mapreduce.runner.calls.call import Call
from mapreduce.runner.calls.outcome import Outcome
from mapreduce.runner.map_blocks import Records
from mapreduce.runner.slices.packing import pack_outcome, record_checksum, unpack_outcome
from mapreduce.task_context import TaskContext

_NAME = re.compile(r"([0-9]+)-([0-9]+)-[0-9a-f]+")
_FILE_BYTES = 256 << 10
_POSITION_BYTES = 8


def _origin(block: Records) -> int:
    """What to add to a position in a file, so that it is not that of another file's record."""
    return xxhash.xxh3_64_intdigest(repr(block.path).encode()) >> 1


def _checksum(block: Records, index: int) -> int:
    position = block.records.position(index)
    return record_checksum((block.path, position, block.keys[index], block.values[index]))


class SampledCalls:
    """Sampling calls `drawn`, `add` and `write`. A map task calls `read` and `of_block`."""

    def __init__(self, context: TaskContext, folder: SliceFolder | RemoteSliceFolder) -> None:
        self._context, self._folder, self._plan = context, folder, context.plan
        self._starts: list[int] = []
        self._outcomes: Outcomes = {}
        """Each after its record's position, by the record's checksum."""
        self._drawn: dict[int, tuple[int, bytes, Piece]] = {}
        self._pieces: list[Piece] = []
        self._bytes = 0
        self._positions: list[int] = []

    def drawn(self, block: Records, piece: Piece) -> None:
        """Before the calls, which may change their records."""
        origin = _origin(block)
        for index, position in enumerate(block.records.positions):
            packed = (origin + int(position)).to_bytes(_POSITION_BYTES)
            self._drawn[block.first + index] = _checksum(block, index), packed, piece

    def add(self, call: Call, outcome: Outcome) -> None:
        """A record that fails is left to its map task."""
        checksum, position, piece = self._drawn.pop(call.number)
        if outcome.fault is None and (data := pack_outcome(outcome, self._context)):
            self._outcomes[checksum] = position + data
            self._pieces.append(piece)
            self._bytes += len(data)
        if self._bytes >= _FILE_BYTES and call.index + 1 == call.block.size:
            self.write()

    def write(self) -> None:
        if self._outcomes:
            starts, ends = zip(*map(self._span, self._pieces), strict=True)
            name = f"{min(starts)}-{max(ends)}-{secrets.token_hex(8)}"
            with suppress(*FAILURES):
                self._folder.write(name, self._outcomes)
        self._outcomes, self._pieces, self._bytes = {}, [], 0

    def read(self, split: Split) -> None:
        with suppress(*FAILURES, msgspec.DecodeError):
            spans = [self._span(piece) for piece in split.pieces]
            for name in filter(None, map(_NAME.fullmatch, sorted(self._folder.names()))):
                first, last = int(name[1]), int(name[2])
                if any(start < last and first < end for start, end in spans):
                    self._outcomes |= self._folder.read(name[0])
        positions = {int.from_bytes(data[:_POSITION_BYTES]) for data in self._outcomes.values()}
        self._positions = sorted(positions)

    def of_block(self, block: Records) -> dict[int, Outcome]:
        """By their records' index. Ask before the calls, which may change their records."""
        if not self._positions:
            return {}
        origin, positions, found = _origin(block), block.records.positions, {}
        first = bisect_left(self._positions, origin + int(positions[0]))
        last = bisect_right(self._positions, origin + int(positions[-1]))
        for position in self._positions[first:last]:
            index = bisect_left(positions, position - origin)
            data = self._outcomes.pop(_checksum(block, index), b"")[_POSITION_BYTES:]
            if data and (outcome := unpack_outcome(data, self._context, is_from_store=True)):
                found[index] = outcome
        return found

    def _span(self, piece: Piece) -> tuple[int, int]:
        """Among the bytes of all the stage's files."""
        self._starts = self._starts or [0, *accumulate(file.size for file in self._plan.files)]
        return self._starts[piece.file] + piece.start, self._starts[piece.file] + piece.end
