"""Draws records at one point of the input, for the range partitioner's sample."""

import heapq
import math
import random
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from mapreduce.protocol.plan import Piece, Split
from mapreduce.runner.split_reader import SplitReader
from mapreduce.storage import Storage
from mapreduce.task_context import TaskContext

_FEWEST_PER_PARTITION = 64
WINDOW_BYTES = 8192
_MAX_SCANNED_RECORDS = 4_000_000
"""Over all points. It binds only for input that must be read from its start."""


class Extent(Enum):
    """How much of its piece a point's reader takes."""

    WINDOW = auto()
    """A little, from anywhere."""
    FIRST_BLOCK = auto()
    """And the next ones, while it has too few records."""
    WHOLE = auto()


@dataclass(frozen=True)
class SamplePoint:
    input: int
    piece: Piece
    share: float
    """The part of the whole input that this point stands for."""
    extent: Extent = Extent.WHOLE


@dataclass
class Draw:
    records: list[Any]
    """Keys with their values, in random order."""
    seen: int
    positions: list[tuple[tuple[str, str], int]]
    """Each record's path and unit, and its position there."""

    def some(self, partitions: float) -> list[Any]:
        """The mapper may be slow, and a small input must not be mapped twice over."""
        return self.records[: max(math.ceil(_FEWEST_PER_PARTITION * partitions), self.seen // 4)]


class SampleReader:
    def __init__(self, context: TaskContext) -> None:
        self._context = context
        self._storage = Storage(context.settings.mounts, context.node, context.remote)

    def draw(self, point: SamplePoint, count: int, chance: random.Random) -> Draw:
        """At most `count` records. Bad ones are left for the map task to report."""
        piece = point.piece
        if point.extent is Extent.WINDOW:
            start = chance.randint(piece.start, max(piece.start, piece.end - WINDOW_BYTES))
            window = Piece(piece.file, start, min(start + WINDOW_BYTES, piece.end), piece.context)
            # Where records are long, none may start in the window.
            if (drawn := self._scan(point, window, count, chance)).seen:
                return drawn
        return self._scan(point, piece, count, chance)

    def _scan(self, point: SamplePoint, piece: Piece, count: int, chance: random.Random) -> Draw:
        split = Split(point.input, [piece])
        reader = SplitReader(self._context, split, self._storage, None)
        kept: list[tuple[float, int, Any, Any]] = []
        seen = 0
        for block in reader.blocks(lambda *_: None):
            self._context.progress.tick()
            for index in range(len(block)):
                ticket = chance.random()
                if len(kept) < count or ticket > kept[0][0]:
                    add = heapq.heappush if len(kept) < count else heapq.heapreplace
                    record = block.keys[index], block.values[index]
                    position = (block.path, block.unit), block.positions[index]
                    add(kept, (ticket, seen + index, record, position))
            seen += len(block)
            has_enough = point.extent is Extent.FIRST_BLOCK and seen >= count
            if has_enough or seen > _MAX_SCANNED_RECORDS * point.share:
                break
        kept.sort()
        return Draw([each[2] for each in kept], seen, [each[3] for each in kept])
