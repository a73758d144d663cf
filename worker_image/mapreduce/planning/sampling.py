"""The range partitioner's boundaries, from what the mappers yield for a sample of the input.

Input is often sorted, so the starts of a few splits say little. The input is cut into many strata
of equal size instead, and each is sampled at one point. Every random choice comes from one seeded
generator, so the boundaries depend only on the manifest and the input.
"""

import dataclasses
import math
import random
from bisect import bisect_left
from collections.abc import Iterator

from mapreduce.formats.read.file_format import FileFormat, FileFormats
from mapreduce.formats.read.input_formats import needs_aligning
from mapreduce.planning.splitting import cut_file
from mapreduce.protocol.plan import Piece, StagePlan
from mapreduce.runner.key_sample import KeySample, sample_keys
from mapreduce.runner.sample_reader import WINDOW_BYTES, Extent, SamplePoint
from mapreduce.shuffle import range_boundaries
from mapreduce.spec import Input
from mapreduce.storage import Storage
from mapreduce.task_context import TaskContext

_RECORDS_PER_PARTITION = 1024
_MAX_RECORDS = 500_000
_STRATA_PER_PARTITION = 32
_MIN_STRATA, _MAX_STRATA = 128, 16_384


def sample_size(partitions: int) -> int:
    return min(_RECORDS_PER_PARTITION * partitions, _MAX_RECORDS)


def spread_over(keys: list[bytes], share: float, chance: random.Random) -> Iterator[bytes]:
    """About `share` keys, evenly spaced, by which a split's sample counts in the stage's."""
    wanted, start = round(share) + 1 if keys else 0, chance.random()
    return (keys[int((n + start) * len(keys) / wanted)] for n in range(wanted))


def sample_boundaries(context: TaskContext, plan: StagePlan) -> list[bytes]:
    context = dataclasses.replace(context, stage_plan=plan)
    chance = random.Random(0)
    sample = KeySample(sample_size(plan.partitions), chance)
    keys, order = sample_keys(context, list(_choose_points(context, plan, chance)), sample)
    return range_boundaries(keys, order, plan.partitions)


def _choose_points(
    context: TaskContext, plan: StagePlan, chance: random.Random
) -> Iterator[SamplePoint]:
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
            shares = min(file.size * strata // total, file.size // WINDOW_BYTES)
            for piece, extent in _strata(context, formats[number].of(file.path), whole, shares):
                yield SamplePoint(number, piece, (piece.end - piece.start) / total, extent)


def _strata(
    context: TaskContext, format: FileFormat, whole: Piece, shares: int
) -> Iterator[tuple[Piece, Extent]]:
    if shares < 2 or not format.splittable:
        yield whole, Extent.WHOLE
        return
    size = math.ceil(whole.end / shares)
    storage = Storage(context.settings.mounts, context.node, context.remote)
    file, starts = context.plan.files[whole.file], [range(0, whole.end, size)]
    for piece in cut_file(whole.file, file, format, starts, storage, context.progress.tick):
        if not needs_aligning(format):
            yield piece, Extent.WINDOW
        else:
            # A row group may span many strata, and then its start cannot stand for it.
            yield piece, Extent.FIRST_BLOCK if piece.end - piece.start <= 2 * size else Extent.WHOLE
