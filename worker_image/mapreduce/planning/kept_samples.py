"""Range boundaries for a job with a cache, from a sample of each split that is kept with it.

A split's sample depends on nothing but the split. So only new splits are mapped for it, and the
boundaries are those that an empty cache would give.
"""

import dataclasses
import random
from collections import Counter
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from mapreduce.cache.entries import SampleEntry
from mapreduce.cache.folder import JobCache
from mapreduce.cache.keys import StageKeys
from mapreduce.formats.read.file_format import FileFormats
from mapreduce.formats.read.input_formats import needs_aligning
from mapreduce.planning.sampling import sample_size, spread_over
from mapreduce.protocol.plan import Piece, Split, StagePlan
from mapreduce.protocol.work import TaskKind
from mapreduce.runner.key_sample import KeySample, sample_keys
from mapreduce.runner.sample_reader import WINDOW_BYTES, Extent, SamplePoint
from mapreduce.shuffle.partitioning import boundaries_of_groups
from mapreduce.spec import Input
from mapreduce.task_context import TaskContext
from mapreduce.usercode import unseen_reads

_RECORDS_PER_SPLIT = 512
_POINTS_PER_SPLIT = 32
_READ_WHOLE_BYTES = 256 << 10


def kept_boundaries(cache: JobCache, context: TaskContext, keys: list[str]) -> list[bytes]:
    """`keys` are those of the splits' samples."""
    plan, counts = context.plan, Counter[bytes]()
    sizes = [_size(split.pieces) for split in plan.splits]
    per_byte = sample_size(plan.partitions) / (sum(sizes) or 1)
    found = list(cache.store.each(lambda key: cache.about(key, SampleEntry), keys))
    as_now = partial(StageKeys(context).as_now, kind=TaskKind.PLAN_STAGE)
    for index, (size, key, entry) in enumerate(zip(sizes, keys, found, strict=True)):
        if entry is None or entry.read != as_now(entry.read, index=index):
            sampled = _sample(context, plan.splits[index])
            entry = SampleEntry(sampled, as_now(unseen_reads.so_far(), index=index))
            cache.write(key, entry)
        chance = random.Random(entry.keys[0] if entry.keys else 0)
        counts.update(spread_over(entry.keys, size * per_byte, chance))
    return boundaries_of_groups(counts, plan.partitions)


def _size(pieces: list[Piece]) -> int:
    return sum(piece.end - piece.start for piece in pieces)


def _sample(context: TaskContext, split: Split) -> list[bytes]:
    plan = replace(context.plan, splits=[split], partitions=1)
    context = dataclasses.replace(context, stage_plan=plan)
    sample = KeySample(_RECORDS_PER_SPLIT, random.Random(0))
    keys, order = sample_keys(context, _points(plan, split), sample)
    return sorted(map(order.group_key, keys))[:: len(keys) // _RECORDS_PER_SPLIT or 1]


def _points(plan: StagePlan, split: Split) -> Iterator[SamplePoint]:
    formats = FileFormats(Input.model_validate(plan.inputs[split.input]))
    pieces = split.pieces[:: len(split.pieces) // _POINTS_PER_SPLIT or 1]
    total = _size(pieces)
    for piece in pieces:
        format, size = formats.of(plan.files[piece.file].path), piece.end - piece.start
        parts = min(_POINTS_PER_SPLIT * size // (total or 1), size // WINDOW_BYTES)
        can_enter = format.splittable and not plan.files[piece.file].sequential
        if parts > 1 and can_enter and not needs_aligning(format):
            for n in range(parts):
                start, end = (piece.start + size * each // parts for each in (n, n + 1))
                stratum = replace(piece, start=start, end=end)
                yield SamplePoint(split.input, stratum, (end - start) / total, Extent.WINDOW)
        elif size:
            # One worker samples every new split, so it cannot read them all to their ends.
            extent = Extent.WHOLE if size <= _READ_WHOLE_BYTES else Extent.FIRST_BLOCK
            yield SamplePoint(split.input, piece, size / total, extent)
