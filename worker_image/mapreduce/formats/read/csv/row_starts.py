"""Where rows start near each of a file's cuts, found with as little reading as is sure."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mapreduce.formats.read.csv.row_ends import QUOTE, delimiter_bytes, row_chunks, row_ends
from mapreduce.formats.read.line_chunks import Chunk, Offsets, line_chunks
from mapreduce.formats.read.piece import OpenPiece

_WINDOW_BYTES = 32 * 1024


def row_starts(piece: OpenPiece, start: int, cuts: Sequence[int]) -> Iterator[Offsets]:
    """They include the first at or after each cut. A row must start at `start`."""
    latest = -1
    for cut in cuts:
        if cut - start > _WINDOW_BYTES:
            start = _row_start_before(piece, cut) or start
        while latest < cut:
            start = _past_lines_without_quotes(piece, start, cut)
            lines = _lines(piece, start, max(cut - start, _WINDOW_BYTES), piece.end)
            if (rows := next(row_chunks(piece, lines), None)) is None:
                return
            yield (starts := rows.chunk.positions(rows.ends))
            latest, start = int(starts[-1]), rows.chunk.offset + len(rows.chunk.data)


def _lines(piece: OpenPiece, start: int, size: int, end: int) -> Iterator[Chunk]:
    window = replace(piece, start=start, end=end, block_bytes=min(size, piece.block_bytes))
    return line_chunks(window, skip_rows=False)


def _row_start_before(piece: OpenPiece, cut: int) -> int | None:
    """Reads the lines before the cut as if they began inside a quoted field, and as if not.

    A row ends where both readings say so. One that finds a runaway field has no say: if it is the
    true one, the task that reads these lines fails the job.
    """
    if not (chunks := list(_lines(piece, cut - _WINDOW_BYTES, 2 * _WINDOW_BYTES, cut))):
        return None
    data, delimiter = b"".join(chunk.data for chunk in chunks), delimiter_bytes(piece)
    readings = (row_ends(data, delimiter, piece.format.spaced, inside) for inside in (False, True))
    possible = [ends for ends, is_runaway in readings if not is_runaway]
    if not possible or not len(agreed := np.intersect1d(possible[0], possible[-1])):
        return None
    return chunks[0].offset + int(agreed[-1])


def _past_lines_without_quotes(piece: OpenPiece, start: int, cut: int) -> int:
    if start < cut:
        for chunk in _lines(piece, start, piece.block_bytes, cut):
            if QUOTE in chunk.data:
                break
            start = chunk.offset + len(chunk.data)
    return start
