"""Chooses where the range partitioner's sample comes from, and draws records there.

Input is often sorted, so the starts of a few splits say little. The input is cut into many strata
of equal size instead, and each is sampled at one place.
"""

import heapq
import math
import random
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from mapreduce.formats.read.input_formats import FileFormat, FileFormats, needs_aligning
from mapreduce.planning.splitting import cut_file
from mapreduce.protocol.plan import Piece, Split
from mapreduce.spec import Input
from mapreduce.storage import Storage
from mapreduce.task_context import TaskContext
from mapreduce.tasks.split_reader import SplitReader
from mapreduce.usercode.calling import UserFunction

_STRATA_PER_PARTITION = 32
_MIN_STRATA, _MAX_STRATA = 128, 16_384
_WINDOW = 8192
_MAX_SCANNED_RECORDS = 4_000_000
"""Over all points. It binds only for input that must be read from its start."""


class Extent(Enum):
    """How much of its piece a point's reader takes."""

    WINDOW = auto()
    """A little, from anywhere."""
    FIRST_BLOCK = auto()
    WHOLE = auto()


@dataclass(frozen=True)
class SamplePoint:
    input: int
    piece: Piece
    share: float
    """The part of the whole input that this point stands for."""
    extent: Extent = Extent.WHOLE


def choose_points(context: TaskContext, chance: random.Random) -> Iterator[SamplePoint]:
    plan = context.stage_plan
    assert plan is not None
    input_of = {piece.file: split.input for split in plan.splits for piece in split.pieces}
    total = sum(file.size for file in plan.files) or 1
    strata = max(_MIN_STRATA, min(_STRATA_PER_PARTITION * plan.partitions, _MAX_STRATA))
    marks = [(stratum + chance.random()) * total / strata for stratum in range(strata)]
    formats = [FileFormats(Input.model_validate(source)) for source in plan.inputs]
    passed = 0
    for index, number in input_of.items():
        file = plan.files[index]
        whole = Piece(index, 0, file.size)
        passed += file.size
        if file.size * strata < total and len(input_of) > strata:
            # Of many small files, read those in which a mark falls.
            if hits := bisect_left(marks, passed) - bisect_left(marks, passed - file.size):
                yield SamplePoint(number, whole, hits / strata)
        elif file.size:
            parts = min(file.size * strata // total, file.size // _WINDOW)
            for piece, extent in _strata(context, formats[number].of(file.path), whole, parts):
                yield SamplePoint(number, piece, (piece.end - piece.start) / total, extent)


def _strata(
    context: TaskContext, format: FileFormat, whole: Piece, parts: int
) -> Iterator[tuple[Piece, Extent]]:
    if parts < 2 or not format.splittable:
        yield whole, Extent.WHOLE
        return
    assert context.stage_plan is not None
    size = math.ceil(whole.end / parts)
    storage = Storage(context.settings.mounts, context.node, context.remote)
    file, starts = context.stage_plan.files[whole.file], [range(0, whole.end, size)]
    for piece in cut_file(whole.file, file, format, starts, storage, context.progress.tick):
        if not needs_aligning(format):
            yield piece, Extent.WINDOW
        else:
            # A row group may span many strata, and then its start cannot stand for it.
            yield piece, Extent.FIRST_BLOCK if piece.end - piece.start <= 2 * size else Extent.WHOLE


@dataclass
class Draw:
    records: list[Any]
    """Keys with their values, or batches of one row, in random order."""
    seen: int


class SampleReader:
    def __init__(self, context: TaskContext, reader: UserFunction | None, rows: int | None) -> None:
        self._context = context
        self._storage = Storage(context.settings.mounts, context.node, context.remote)
        self._reader = reader
        self._rows = rows

    def draw(self, point: SamplePoint, count: int, chance: random.Random) -> Draw:
        """At most `count` records. Bad ones are left for the map task to report."""
        piece = point.piece
        if point.extent is Extent.WINDOW:
            start = chance.randint(piece.start, max(piece.start, piece.end - _WINDOW))
            window = Piece(piece.file, start, min(start + _WINDOW, piece.end), piece.context)
            # Where records are long, none may start in the window.
            if (drawn := self._scan(point, window, count, chance)).seen:
                return drawn
        return self._scan(point, piece, count, chance)

    def _scan(self, point: SamplePoint, piece: Piece, count: int, chance: random.Random) -> Draw:
        reader = SplitReader(
            self._context, Split(point.input, [piece]), self._storage, self._reader
        )
        blocks: Iterator[Any] = (
            (batch for _, batch in reader.batches(1 << 14, _ignore))
            if self._rows
            else reader.blocks(_ignore)
        )
        kept: list[tuple[float, int, Any]] = []
        seen = 0
        for block in blocks:
            self._context.progress.tick()
            for index in range(len(block)):
                ticket = chance.random()
                if len(kept) < count or ticket > kept[0][0]:
                    add = heapq.heappush if len(kept) < count else heapq.heapreplace
                    add(kept, (ticket, seen + index, self._record(block, index)))
            seen += len(block)
            if point.extent is Extent.FIRST_BLOCK or seen > _MAX_SCANNED_RECORDS * point.share:
                break
        return Draw([record for _, _, record in sorted(kept)], seen)

    def _record(self, block: Any, index: int) -> Any:
        return block.take([index]) if self._rows else (block.keys[index], block.values[index])


def _ignore(path: str, position: str, problem: str, text: str | None) -> None:
    pass
