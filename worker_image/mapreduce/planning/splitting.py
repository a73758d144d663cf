"""Cuts a stage's input into splits, and chooses the default number of partitions.

Both depend only on the manifest and the files, never on the workers, so that a job gives the same
bytes wherever it runs. With a cache, splits are *stable*: a file is cut, or shares a split, in a
way that the rest of the input does not change.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from posixpath import dirname
from typing import BinaryIO, cast

from mapreduce.errors import JobError
from mapreduce.formats.compression import DamagedArchiveError
from mapreduce.formats.read.compressed_pieces import cut_compressed, is_cuttable
from mapreduce.formats.read.file_format import FileFormat, FileFormats
from mapreduce.formats.read.input_formats import align, needs_aligning, open_piece
from mapreduce.protocol.plan import InputFile, Piece, Split
from mapreduce.protocol.work import MAX_MAP_TASKS, ReplicaSet
from mapreduce.shuffle.partitioning import hash_partition
from mapreduce.spec import Input
from mapreduce.spec.base import to_bytes
from mapreduce.storage import Storage

MIB = 2**20
_AIMED_SPLITS = 16
_MIN_SPLIT, _MAX_SPLIT = MIB, 32 * MIB
"""A map task may hold its whole split as pairs, so the largest one sets a worker's memory."""
_OPENING_COST = 4096
"""Opening a file takes about as long as mapping this many bytes."""
_EXPANSION = 4
"""How many bytes of records a compressed byte is taken to hold."""
_COMPRESSED_SPLITS = 8
"""An input of few archives is cut into about so many. More would mostly decompress side by side."""
_MAX_DEFAULT_PARTITIONS = 4096
_STABLE_SPLIT = 16 * MIB
_STABLE_SMALL_FILE = 64 << 10
_STABLE_NEIGHBOURS = 4
"""How many small files share a stable split on average. At most twice as many do."""


class StageInput:
    def __init__(self, field: str, source: Input, files: list[InputFile]) -> None:
        self.field = field
        self.source = source
        self.files = files
        formats = FileFormats(source)
        self.formats = [formats.of(file.path) for file in files]
        self.record_bytes = sum(map(_record_bytes, files, self.formats))


def _record_bytes(file: InputFile, format: FileFormat) -> int:
    compressed = format.compression != "none" or format.name in ("parquet", "zip")
    return file.size * (_EXPANSION if compressed else 1)


def default_partitions(inputs: Sequence[StageInput]) -> int:
    """A power of two, which divides evenly among the usual numbers of workers."""
    size = sum(each.record_bytes for each in inputs)
    if size <= 32 * MIB:
        return 1 if size <= 8 * MIB else 2
    partitions = 4
    while partitions * 128 * MIB < size and partitions < _MAX_DEFAULT_PARTITIONS:
        partitions *= 2
    return partitions


def replicas_of(file: InputFile, piece: Piece) -> ReplicaSet:
    if file.nodes or not file.hdfs_blocks:
        return ReplicaSet(file.nodes, served_by_workers=bool(file.nodes))
    index = bisect_right(file.hdfs_blocks, piece.start, key=lambda each: each.offset) - 1
    return ReplicaSet(tuple(sorted(file.hdfs_blocks[index].nodes)))


def make_splits(
    inputs: Sequence[StageInput],
    storage: Storage,
    tick: Callable[[], None],
    *,
    stable: bool = False,
) -> list[Split]:
    """In input order. Pieces number the files of all inputs in one sequence."""
    default = _fitting_default(inputs, stable)
    splits: list[Split] = []
    first_file, record_bytes = 0, sum(each.record_bytes for each in inputs)
    for number, each in enumerate(inputs):
        for packed in _split_files(each, _Size.of(each, default, stable)):
            index = packed.files[0]
            file, format = each.files[index], each.formats[index]
            is_alone = len(packed.files) == 1 and not stable
            if packed.ranges is not None:
                pieces = cut_file(first_file + index, file, format, packed.ranges, storage, tick)
            elif is_alone and (count := _count_pieces(file, format, record_bytes)) > 1:
                pieces = _cut_stream(first_file + index, file, format, count, storage)
            else:
                whole = [Piece(first_file + i, 0, each.files[i].size) for i in packed.files]
                splits.append(Split(number, whole))
                continue
            splits += [Split(number, [piece]) for piece in pieces]
        first_file += len(each.files)
    return splits or [Split(0, [])]


@dataclass(frozen=True)
class _Size:
    """A stated size counts bytes exactly. The default weighs the work, and cuts files evenly."""

    limit: int
    stated: bool
    stable_scale: int
    """0 unless splits are stable. Above 1 only for an input that would have too many tasks."""

    @classmethod
    def of(cls, each: StageInput, default: int, stable: bool) -> "_Size":
        stated, scale = each.source.split_size, default // _STABLE_SPLIT if stable else 0
        return cls(default if stated is None else to_bytes(stated), stated is not None, scale)

    def separates(self, before: InputFile, file: InputFile, sharing: int) -> bool:
        """Whether a stable split that has `sharing` files ends between these two."""
        if not (scale := self.stable_scale):
            return False
        # An earlier step's part has a random path, and a number that moves.
        name = before.stamp if before.label else before.path
        return (
            max(before.size, file.size) >= _STABLE_SMALL_FILE * scale
            or (scale == 1 and dirname(before.path) != dirname(file.path))
            or hash_partition(name.encode(), _STABLE_NEIGHBOURS * scale) == 0
            or sharing == 2 * _STABLE_NEIGHBOURS * scale
        )

    def weigh(self, file: InputFile, format: FileFormat) -> int:
        return file.size if self.stated else _record_bytes(file, format) + _OPENING_COST

    def starts(self, file: InputFile, format: FileFormat) -> list[range]:
        """Where the file's pieces would start, block by block."""
        edges = sorted({0, file.size, *(min(b.offset, file.size) for b in file.hdfs_blocks)})
        ranges = []
        for start, end in pairwise(edges):
            step = self.limit
            if not self.stated:
                weight = _record_bytes(file, format) * (end - start) // file.size
                step = _divide_up(end - start, _divide_up(weight, self.limit))
            ranges.append(range(start, end, step))
        return ranges


@dataclass
class _SplitFiles:
    """Whole files that share a split, or one file and the starts of its pieces."""

    files: list[int]
    ranges: list[range] | None = None

    @property
    def split_count(self) -> int:
        return 1 if self.ranges is None else sum(map(len, self.ranges))


def _split_files(each: StageInput, size: _Size) -> Iterator[_SplitFiles]:
    if each.source.limit and each.files:
        yield _SplitFiles(list(range(len(each.files))))
        return
    shared: list[int] = []
    held, held_replicas = 0, None
    for index, (file, format) in enumerate(zip(each.files, each.formats, strict=True)):
        weight = size.weigh(file, format)
        can_be_cut = format.splittable and file.size and not file.sequential
        is_cut = can_be_cut and (weight > size.limit or len(file.hdfs_blocks) > 1)
        replicas = replicas_of(file, Piece(index, 0, 0)) if file.nodes or file.hdfs_blocks else None
        is_apart = is_cut or held + weight > size.limit or replicas != held_replicas
        if shared and (is_apart or size.separates(each.files[index - 1], file, len(shared))):
            yield _SplitFiles(shared)
            shared, held = [], 0
        if is_cut:
            yield _SplitFiles([index], size.starts(file, format))
        else:
            shared.append(index)
            held, held_replicas = held + weight, replicas
    if shared:
        yield _SplitFiles(shared)


def _fitting_default(inputs: Sequence[StageInput], stable: bool) -> int:
    """The default split size, doubled until the stage has no more map tasks than it may."""
    everything = sum(each.record_bytes + _OPENING_COST * len(each.files) for each in inputs)
    # A little over an equal share, or files of nearly equal size would be cut differently.
    share = everything // _AIMED_SPLITS * 9 // 8
    default = _STABLE_SPLIT if stable else max(_MIN_SPLIT, min(share, _MAX_SPLIT))
    while True:
        counts = [
            sum(one.split_count for one in _split_files(each, _Size.of(each, default, stable)))
            for each in inputs
        ]
        if sum(counts) <= MAX_MAP_TASKS:
            return default
        stated = sum(n for n, each in zip(counts, inputs, strict=True) if each.source.split_size)
        # Stable splits of small files grow with the default, even where a size is stated.
        largest = everything * (_STABLE_SPLIT // _STABLE_SMALL_FILE if stable else 1)
        if default > largest or (stated > MAX_MAP_TASKS and not stable):
            raise _too_many(inputs[counts.index(max(counts))], sum(counts))
        default *= 2


def _too_many(largest: StageInput, count: int) -> JobError:
    problem = f"{count:,} map tasks, and a step may have {MAX_MAP_TASKS:,}"
    if (stated := largest.source.split_size) is not None:
        return JobError(f"{largest.field}.splitSize: {stated} gives {problem}: raise or remove it")
    return JobError(
        f"{largest.field}: files and blocks with different replicas cannot share a task, which "
        f"gives {problem}: read fewer files in one job"
    )


def cut_file(
    number: int,
    file: InputFile,
    format: FileFormat,
    ranges: list[range],
    storage: Storage,
    tick: Callable[[], None],
) -> list[Piece]:
    cuts = [start for starts in ranges for start in starts][1:]
    starts = [(cut, b"") for cut in cuts]
    if cuts and needs_aligning(format):
        with storage.open(file) as stored:
            whole = open_piece(cast(BinaryIO, stored), file.path, format, Piece(0, 0, file.size))
            whole.grew, whole.tick = lambda: stored.grew, tick
            starts = align(whole, cuts)
        tick()
    ends = [*(start for start, _ in starts), file.size]
    return [
        Piece(number, start, end, context)
        for (start, context), end in zip([(0, b""), *starts], ends, strict=True)
    ]


def _count_pieces(file: InputFile, format: FileFormat, stage_bytes: int) -> int:
    """Tasks decompress what precedes their piece too, which pays only where files are too few."""
    options, weight = format.options, _record_bytes(file, format)
    if options.split_size or options.limit or file.sequential or not is_cuttable(format):
        return 1
    return min(round(_COMPRESSED_SPLITS * weight / (stage_bytes or 1)), weight // _MAX_SPLIT)


def _cut_stream(
    number: int, file: InputFile, format: FileFormat, count: int, storage: Storage
) -> list[Piece]:
    whole = Piece(number, 0, file.size)
    # Damage is for the task to report.
    with storage.open(file) as opened, suppress(DamagedArchiveError):
        stored = cast(BinaryIO, opened)
        # A `.json` file may be one document.
        if not needs_aligning(format) or align(open_piece(stored, file.path, format, whole), [1]):
            stored.seek(0)
            return cut_compressed(number, file, format, stored, count)
    return [whole]


def _divide_up(amount: int, shares: int) -> int:
    return -(-amount // shares)
