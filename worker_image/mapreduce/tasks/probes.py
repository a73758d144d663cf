"""Chooses where the range partitioner's sample comes from, and draws records there.

Input is often sorted, so the starts of a few splits say little. The input is cut into many strata
of equal size instead, and each is probed at one place.
"""

import heapq
import itertools
import random
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mapreduce.formats.reading import Layouts, needs_aligning
from mapreduce.protocol.plan import Piece, Split, StagePlan
from mapreduce.spec import Input
from mapreduce.storage import Storage
from mapreduce.tasks.context import TaskContext
from mapreduce.tasks.functions import UserFunction
from mapreduce.tasks.records import SplitReader

_STRATA_PER_PARTITION = 32
_MIN_STRATA, _MAX_STRATA = 128, 16_384
_WINDOW = 8192
_MAX_SCANNED_RECORDS = 4_000_000
"""Over all probes. It binds only for input that must be read from its start."""


@dataclass(frozen=True)
class Probe:
    input: int
    piece: Piece
    share: float
    """The part of the whole input that this probe stands for."""
    narrow: bool = False
    """Reading may start anywhere in the piece."""


def choose_probes(plan: StagePlan, chance: random.Random) -> Iterator[Probe]:
    pieces = [(split.input, piece) for split in plan.splits for piece in split.pieces]
    pieces = [(number, piece) for number, piece in pieces if piece.end > piece.start]
    total = sum(piece.end - piece.start for _, piece in pieces)
    strata = max(_MIN_STRATA, min(_STRATA_PER_PARTITION * plan.partitions, _MAX_STRATA))
    layouts = [Layouts(Input.model_validate(source)) for source in plan.inputs]
    marks = [(stratum + chance.random()) * total / strata for stratum in range(strata)]
    passed = 0
    for number, piece in pieces:
        size = piece.end - piece.start
        passed += size
        if size * strata < total and len(pieces) > strata:
            # Of many small files, read those in which a mark falls.
            if hits := bisect_left(marks, passed) - bisect_left(marks, passed - size):
                yield Probe(number, piece, hits / strata)
            continue
        layout = layouts[number].of(plan.files[piece.file].path)
        parts = min(size * strata // total, size // _WINDOW)
        if parts < 1 or not layout.splittable or needs_aligning(layout):
            yield Probe(number, piece, size / total)
            continue
        edges = [piece.start + size * part // parts for part in range(parts + 1)]
        for start, end in itertools.pairwise(edges):
            stratum = Piece(piece.file, start, end, piece.context)
            yield Probe(number, stratum, (end - start) / total, narrow=True)


@dataclass
class Draw:
    records: list[Any]
    """Keys with their values, or batches of one row, in random order."""
    seen: int


class Prober:
    def __init__(self, context: TaskContext, reader: UserFunction | None, rows: int | None) -> None:
        self._context = context
        self._storage = Storage(context.settings.mounts, context.node, context.remote)
        self._reader = reader
        self._rows = rows

    def draw(self, probe: Probe, count: int, chance: random.Random) -> Draw:
        """At most `count` records. Bad ones are left for the map task to report."""
        piece = probe.piece
        if probe.narrow:
            start = chance.randint(piece.start, max(piece.start, piece.end - _WINDOW))
            window = Piece(piece.file, start, min(start + _WINDOW, piece.end), piece.context)
            # Where records or blocks are long, none may start in the window.
            if (drawn := self._scan(probe, window, count, chance)).seen:
                return drawn
        return self._scan(probe, piece, count, chance)

    def _scan(self, probe: Probe, piece: Piece, count: int, chance: random.Random) -> Draw:
        reader = SplitReader(
            self._context, Split(probe.input, [piece]), self._storage, self._reader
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
            if seen > _MAX_SCANNED_RECORDS * probe.share:
                break
        return Draw([record for _, _, record in sorted(kept)], seen)

    def _record(self, block: Any, index: int) -> Any:
        return block.take([index]) if self._rows else (block.keys[index], block.values[index])


def _ignore(path: str, position: str, problem: str) -> None:
    pass
