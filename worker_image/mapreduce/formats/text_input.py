"""`text`: a line's byte offset, and the line without its ending."""

import codecs
from collections.abc import Iterator

import numpy as np

from mapreduce.formats.batches import Batch, pairs_to_batch
from mapreduce.formats.decoding import decode_record
from mapreduce.formats.lines import LF, Chunk, Offsets, line_chunks, line_ends, with_lf
from mapreduce.formats.piece import OpenPiece, RecordBlock


def blocks(piece: OpenPiece) -> Iterator[RecordBlock]:
    for chunk, places in _located_chunks(piece):
        yield _decode(piece, chunk, places)


def byte_blocks(piece: OpenPiece) -> Iterator[RecordBlock]:
    """Lines as they are in the file, or as UTF-8 if the manifest says how to decode them."""
    if piece.layout.options.encoding or piece.layout.options.errors:
        for block in blocks(piece):
            block.values = [line.encode("utf-8", "surrogateescape") for line in block.values]
            yield block
        return
    for chunk in line_chunks(piece, as_text=False):
        offsets = chunk.places(line_ends(chunk.data)).tolist()
        lines = with_lf(chunk.data).split(b"\n")
        del lines[len(offsets) :]
        yield RecordBlock(piece.path, offsets, lines, offsets)


def batches(piece: OpenPiece) -> Iterator[Batch]:
    import pyarrow as pa

    for chunk, places in _located_chunks(piece):
        data = with_lf(chunk.data)
        if not _is_utf8(data, piece.layout.encoding):
            yield pairs_to_batch(_decode(piece, chunk, places))
            continue
        count = len(places)
        bounds = np.zeros(count + 1, np.int32)
        if len(data) == len(chunk.data) and not piece.layout.transcoded_from:
            bounds[1:-1] = places[1:] - chunk.offset
        else:
            bounds[1:] = line_ends(data)
        bounds -= np.arange(count + 1, dtype=np.int32)
        bounds[-1] = len(data) - count + (data[-1] != LF)
        characters = pa.py_buffer(data.replace(b"\n", b""))
        keys = pa.Array.from_buffers(pa.int64(), count, [None, pa.py_buffer(places)])
        lines = pa.Array.from_buffers(pa.string(), count, [None, pa.py_buffer(bounds), characters])
        yield Batch(pa.RecordBatch.from_arrays([keys, lines], ["key", "value"]), places)


def _is_utf8(data: bytes, encoding: str) -> bool:
    if data.isascii():
        return True
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return encoding == "utf-8"


def _located_chunks(piece: OpenPiece) -> Iterator[tuple[Chunk, Offsets]]:
    if piece.layout.transcoded_from:
        return _located_in_own_encoding(piece)
    return ((chunk, chunk.places(line_ends(chunk.data))) for chunk in line_chunks(piece))


def _located_in_own_encoding(piece: OpenPiece) -> Iterator[tuple[Chunk, Offsets]]:
    """Offsets count the file's bytes, so each line is encoded again to measure it."""
    encode = codecs.getincrementalencoder(piece.layout.transcoded_from)("replace").encode
    to_skip, offset = piece.layout.options.skip_rows or 0, 0
    for chunk in line_chunks(piece, skip_rows=False):
        lines = chunk.data.splitlines(keepends=True)
        sizes = [len(encode(line.decode("utf-8", "surrogatepass"))) for line in lines]
        sizes[0] += len(encode("\ufeff")) if chunk.bom else 0
        places = np.cumsum([offset, *sizes])
        offset = int(places[-1])
        if to_skip < len(lines):
            yield Chunk(chunk.offset, b"".join(lines[to_skip:])), places[to_skip:-1]
        to_skip = max(to_skip - len(lines), 0)


def _decode(piece: OpenPiece, chunk: Chunk, places: Offsets) -> RecordBlock:
    offsets = places.tolist()
    try:
        lines = with_lf(chunk.data).decode(piece.layout.encoding, piece.layout.errors).split("\n")
        del lines[len(offsets) :]
    except UnicodeDecodeError:
        decoded = {
            offset: line
            for offset, record in zip(offsets, chunk.data.splitlines(), strict=True)
            if (line := decode_record(piece, record, offset)) is not None
        }
        offsets, lines = list(decoded), list(decoded.values())
    return RecordBlock(piece.path, offsets, lines, offsets)
