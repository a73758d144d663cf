"""What a command mapper asks of planning: its files as plain lines, one file to a task."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from mapreduce.errors import JobError
from mapreduce.formats.read.file_format import TEXT_TO_COMMANDS, FileFormat, FileFormats
from mapreduce.protocol.plan import InputFile, Piece, Split
from mapreduce.protocol.work import MAX_MAP_TASKS
from mapreduce.runner.interface import InputWithFiles
from mapreduce.spec import Input, Step
from mapreduce.spec.base import to_bytes
from mapreduce.spec.streaming import HadoopSplits

_SIZE_OUTSIDE_HDFS = 32 << 20
_SLOP = 1.1
_UNREADABLE_CODECS = (".deflate", ".snappy", ".lz4", ".lzo", ".lzo_deflate")


def as_commands_read(step: Step, source: Input, files: list[InputFile]) -> Input:
    """A script parses CSV and JSON itself, unless the manifest says how to."""
    if not step.mapper_command(source):
        return source
    for file in files if source.compression is None and source.reader is None else ():
        if file.path.endswith(_UNREADABLE_CODECS):
            raise JobError(f"{file.path}: only gzip, bzip2, xz and zstd can be decompressed")
    if source.says_how_to_parse:
        return source
    formats = FileFormats(source)
    if {formats.of(file.path).name for file in files} <= set(TEXT_TO_COMMANDS):
        return source.model_copy(update={"format": "text"})
    # Among files of other formats, `FileFormats` knows the text ones by the input's own command.
    return source.model_copy(update={"mapper": source.mapper or step.mapper})


def command_splits(step: Step, inputs: Sequence[InputWithFiles], usual: list[Split]) -> list[Split]:
    if step.streaming and step.streaming.hadoop_splits:
        splits = _as_hadoop_cuts(inputs, step.streaming.hadoop_splits, usual)
    else:
        splits = []
        for split in usual:
            alone = step.mapper_command(inputs[split.input][0]) and split.pieces
            splits += [Split(split.input, [piece]) for piece in split.pieces] if alone else [split]
    if len(splits) > MAX_MAP_TASKS:
        raise JobError(
            f"a command maps one file at a time, which gives {len(splits):,} map tasks, and a "
            f"step may have {MAX_MAP_TASKS:,}: read fewer files in one job"
        )
    return splits


def hadoop_range(piece: Piece, file: InputFile) -> tuple[int, int]:
    """Hadoop's split owns a line that starts exactly at its end, so ours end a byte later."""
    return max(piece.start - 1, 0), piece.end - (piece.end < file.size)


def _as_hadoop_cuts(
    inputs: Sequence[InputWithFiles], settings: HadoopSplits, usual: list[Split]
) -> list[Split]:
    formats = [FileFormats(source) for source, _ in inputs]
    owned = [
        (number, source, file, formats[number].of(file.path))
        for number, (source, files) in enumerate(inputs)
        for file in files
    ]
    share = sum(file.size for _, _, file, _ in owned) // settings.tasks
    sized: list[tuple[int, Split]] = []
    for index, (number, source, file, format) in enumerate(owned):
        default = file.hdfs_blocks[0].length if file.hdfs_blocks else _SIZE_OUTSIDE_HDFS
        size = max(to_bytes(settings.min_size), min(share, to_bytes(source.split_size or default)))
        for start, end in pairwise([0, *_cuts(file, format, size), file.size]):
            piece = Piece(index, start and start + 1, min(end + 1, file.size))
            sized.append((end - start, Split(number, [piece])))
    return [split for _, split in sorted(sized, key=lambda each: -each[0])] or usual


def _cuts(file: InputFile, format: FileFormat, size: int) -> Iterator[int]:
    if format.splittable and format.name == "text":
        cuts = range(size, file.size, size)[: MAX_MAP_TASKS + 1]
        yield from (cut for cut in cuts if (file.size - cut + size) / size > _SLOP)
