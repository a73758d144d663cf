"""`text`: a line's byte offset, and the line without its ending."""

import codecs
from collections.abc import Iterator
from typing import Any

from mapreduce.formats.compiled import COMPILED
from mapreduce.formats.read.arrow_batches import Batch, records_to_batch
from mapreduce.formats.read.decoding import decode_record
from mapreduce.formats.read.line_chunks import (
    Chunk,
    Offsets,
    line_chunks,
    line_ends,
    with_lf,
    with_rows_to_skip,
)
from mapreduce.formats.read.piece import OpenPiece, RecordBlock

_AIMED_LINES, _MOST_GROWTH = 2500, 2
"""Passing a block on costs as much as mapping a few hundred lines, so blocks of long lines grow."""


def blocks(piece: OpenPiece) -> Iterator[RecordBlock]:
    if COMPILED and piece.format.encoding == "utf-8" and not piece.format.transcoded_from:
        return _compiled_blocks(piece)
    return (_decode(piece, chunk, positions) for chunk, positions in _located_chunks(piece))


def _compiled_blocks(piece: OpenPiece) -> Iterator[RecordBlock]:
    from mapreduce.formats._native import split_lines

    smallest = piece.block_bytes
    for chunk in line_chunks(piece):
        try:
            offsets, lines = split_lines(chunk.data, chunk.offset)
        except UnicodeDecodeError:
            yield _decode(piece, chunk, chunk.positions(line_ends(chunk.data)))
        else:
            offsets[0] -= chunk.bom
            # Where bad records are left out, blocks decide how they are listed and what is sampled.
            if piece.on_bad is None:
                fitting = _AIMED_LINES * len(chunk.data) // len(lines)
                piece.block_bytes = max(smallest, min(fitting, _MOST_GROWTH * smallest))
            yield RecordBlock(piece.path, offsets, lines, offsets)


def batches(piece: OpenPiece) -> Iterator[Batch]:
    import pyarrow as pa

    for chunk, positions, bounds, characters in _packed_chunks(piece):
        if not _is_utf8(chunk.data, piece.format.encoding):
            yield records_to_batch(_decode(piece, chunk, positions))
            continue
        keys = pa.Array.from_buffers(pa.int64(), len(positions), [None, pa.py_buffer(positions)])
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(characters)]
        lines = pa.Array.from_buffers(pa.string(), len(positions), buffers)
        yield Batch(pa.RecordBatch.from_arrays([keys, lines], ["key", "value"]), positions)


def _packed_chunks(piece: OpenPiece) -> Iterator[tuple[Chunk, Offsets, Any, bytes]]:
    """Each chunk with its lines' offsets, and with its lines as the buffers of an Arrow array."""
    import numpy as np

    if COMPILED and not piece.format.transcoded_from:
        from mapreduce.formats._native import pack_lines

        for chunk in line_chunks(piece):
            offsets, packed_bounds, characters = pack_lines(chunk.data, chunk.offset)
            positions = np.frombuffer(offsets, np.int64)
            positions[0] -= chunk.bom
            yield chunk, positions, packed_bounds, characters
        return
    for chunk, positions in _located_chunks(piece):
        data = with_lf(chunk.data)
        characters = data.replace(b"\n", b"")
        bounds = np.zeros(len(positions) + 1, np.int32)
        bounds[1:] = line_ends(data) - np.arange(1, len(bounds))
        bounds[-1] = len(characters)
        yield chunk, positions, bounds, characters


def _is_utf8(data: bytes, encoding: str) -> bool:
    if data.isascii():
        return True
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return encoding == "utf-8"


def _located_chunks(piece: OpenPiece) -> Iterator[tuple[Chunk, Offsets]]:
    if piece.format.transcoded_from:
        return _located_in_own_encoding(piece)
    return ((chunk, chunk.positions(line_ends(chunk.data))) for chunk in line_chunks(piece))


def _located_in_own_encoding(piece: OpenPiece) -> Iterator[tuple[Chunk, Offsets]]:
    """Offsets count the file's bytes, so each line is encoded again to measure it."""
    import numpy as np

    encode = codecs.getincrementalencoder(piece.format.transcoded_from)("replace").encode
    offset = 0
    for chunk, to_skip in with_rows_to_skip(piece, line_chunks(piece, skip_rows=False)):
        lines = chunk.data.splitlines(keepends=True)
        sizes = [len(encode(line.decode("utf-8", "surrogatepass"))) for line in lines]
        sizes[0] += len(encode("\ufeff")) if chunk.bom else 0
        positions = np.cumsum([offset, *sizes])
        offset = int(positions[-1])
        if to_skip < len(lines):
            yield Chunk(chunk.offset, b"".join(lines[to_skip:])), positions[to_skip:-1]


def _decode(piece: OpenPiece, chunk: Chunk, positions: Offsets) -> RecordBlock:
    offsets = positions.tolist()
    try:
        lines = with_lf(chunk.data).decode(piece.format.encoding, piece.format.errors).split("\n")
        del lines[len(offsets) :]
    except UnicodeDecodeError:
        decoded = {
            offset: line
            for offset, record in zip(offsets, chunk.data.splitlines(), strict=True)
            if (line := decode_record(piece, record, offset)) is not None
        }
        offsets, lines = list(decoded), list(decoded.values())
    return RecordBlock(piece.path, offsets, lines, offsets)
