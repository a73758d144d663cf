"""The way in to every input format.

A format is a module `NAME_input` with `blocks(piece)`. It may add `batches(piece)`, to go straight
to Arrow, and `cut_points(piece)`, if a reader cannot find where records start from the middle of a
file. With `cut_points_near(piece, cuts)` in its place, it may leave out those that no cut needs.
"""

import io
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, BinaryIO

from mapreduce.errors import JobError
from mapreduce.formats.compression import DamagedArchiveError, decompressing
from mapreduce.formats.read.arrow_batches import SizedBatch, records_to_batch, resized
from mapreduce.formats.read.as_lines import records_as_lines, undecoded_lines
from mapreduce.formats.read.compressed_pieces import PieceContent
from mapreduce.formats.read.file_format import FileFormat
from mapreduce.formats.read.piece import BATCH_BYTES, OpenPiece, RecordBlock
from mapreduce.protocol.plan import Piece

Reader = Callable[[BinaryIO], Any]

_OTHER_MODULES = {"csv": ".csv.csv_input", "reader": ".custom_input"}


@cache
def _imported(name: str) -> ModuleType:
    """On demand, so that a job pays only for the formats it reads."""
    return import_module(_OTHER_MODULES.get(name, f".{name}_input"), __package__)


def _module(format: FileFormat) -> ModuleType:
    is_delimited = format.name == "text" and format.options.record_delimiter
    return _imported("delimited" if is_delimited else format.name)


def open_piece(file: BinaryIO, path: str, format: FileFormat, piece: Piece) -> OpenPiece:
    if piece.context and format.compression != "none":
        raw = PieceContent(file, format.compression, piece.context, lambda: opened.tick())
        opened: OpenPiece = OpenPiece(io.BufferedReader(raw), path, format, *raw.range[:2])
        return opened
    end = piece.end if format.splittable or piece.end == 0 else sys.maxsize
    content = decompressing(file, format.compression) if end else file
    return OpenPiece(content, path, format, piece.start, end, piece.context)


def files_in(piece: OpenPiece) -> Iterator[OpenPiece]:
    """The piece itself or, for a zip, each of the files in it."""
    if piece.format.name != "zip":
        yield piece
    elif piece.end:
        with _naming_the_archive(piece):
            for name, format, file, size in _module(piece.format).files(piece):
                yield open_piece(file, name, format, Piece(0, 0, size))


def read_blocks(piece: OpenPiece, reader: Reader | None = None) -> Iterator[RecordBlock]:
    module, name = _module(piece.format), piece.format.name
    if piece.end == 0 and name not in ("file", "reader"):
        return
    try:
        if name == "reader":
            yield from module.blocks(piece, reader)
        else:
            yield from filter(len, module.blocks(piece))
    except DamagedArchiveError:
        with _naming_the_archive(piece):  # Entering it for every small file would show.
            raise


def read_batches(piece: OpenPiece, rows: int, reader: Reader | None = None) -> Iterator[SizedBatch]:
    module = _module(piece.format)
    piece.block_bytes = BATCH_BYTES
    if not hasattr(module, "batches"):
        yield from resized(map(records_to_batch, read_blocks(piece, reader)), rows)
    elif piece.end:
        with _naming_the_archive(piece):
            yield from resized(module.batches(piece), rows)


def read_lines(piece: OpenPiece, reader: Reader | None = None) -> Iterator[bytes]:
    """Text is left undecoded, unless the manifest says how to decode it."""
    format, options = piece.format, piece.format.options
    if format.name != "text" or options.encoding or options.errors or options.record_delimiter:
        for block in read_blocks(piece, reader):
            yield records_as_lines(format.name, list(block.keys), list(block.values))
    elif piece.end:
        with _naming_the_archive(piece):
            yield from undecoded_lines(piece)


def empty_batch(piece: OpenPiece) -> Any:
    """The columns of a CSV file or a typed one, as a `pyarrow.RecordBatch` of no rows."""
    with _naming_the_archive(piece):
        return _module(piece.format).empty_batch(piece)


def needs_aligning(format: FileFormat) -> bool:
    return any(hasattr(_module(format), name) for name in ("cut_points", "cut_points_near"))


def align(whole: OpenPiece, cuts: Sequence[int]) -> list[tuple[int, bytes]]:
    """Move each cut on to where a record starts. Gives those starts, each with its context.

    The file's first record needs no cut before it, and several cuts may become one.
    """
    whole.block_bytes = BATCH_BYTES
    aligned: list[tuple[int, bytes]] = []
    waiting, module = None, _module(whole.format)
    near = getattr(module, "cut_points_near", None)
    for starts, context in near(whole, cuts) if near else module.cut_points(whole):
        if waiting is None and len(starts):
            waiting = bisect_left(cuts, starts[0] + 1)
        while waiting is not None and waiting < len(cuts) and len(starts):
            if cuts[waiting] > starts[-1]:
                break
            start = int(starts[bisect_left(starts, cuts[waiting])])
            aligned.append((start, context))
            waiting = bisect_left(cuts, start + 1)
        if waiting == len(cuts):
            break
    return aligned


@contextmanager
def _naming_the_archive(piece: OpenPiece) -> Iterator[None]:
    try:
        yield
    except DamagedArchiveError as error:
        raise JobError(f"{piece.path}, {error}") from None
