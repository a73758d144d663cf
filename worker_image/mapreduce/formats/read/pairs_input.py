"""`pairs`: the pairs and batches that a job wrote."""

from collections.abc import Iterator, Sequence

import msgspec
from xxhash import xxh3_64_intdigest

from mapreduce.errors import JobError
from mapreduce.formats.pairs import (
    BATCH,
    FIRST_FRAME,
    HEADER,
    INDEX,
    MAX_FRAME_BYTES,
    MAX_FRAME_PAIRS,
    OFFSET,
    PAIRS,
    SIGNATURE,
    VERSION,
)
from mapreduce.formats.pairs_columns import from_column
from mapreduce.formats.read.arrow_batches import Batch, records_to_batch
from mapreduce.formats.read.piece import OpenPiece, RecordBlock
from mapreduce.formats.write.pairs_as_rows import batch_pairs


def blocks(piece: OpenPiece) -> Iterator[RecordBlock]:
    for frame in _frames(piece):
        if isinstance(frame, RecordBlock):
            yield frame
            continue
        for start in range(0, len(frame.positions), MAX_FRAME_PAIRS):
            rows = slice(start, start + MAX_FRAME_PAIRS)
            keys, values = batch_pairs(frame.records[rows])
            yield RecordBlock(piece.path, keys, values, frame.positions[rows], frame.unit)


def batches(piece: OpenPiece) -> Iterator[Batch]:
    from mapreduce.arrow.known_types import KnownTypes

    known = KnownTypes(piece.known_columns)
    for frame in _frames(piece):
        yield records_to_batch(frame, known) if isinstance(frame, RecordBlock) else frame


def _frames(piece: OpenPiece) -> Iterator[RecordBlock | Batch]:
    offset = piece.start
    if offset == 0:
        _check_signature(piece)
        offset = FIRST_FRAME
    else:
        piece.file.seek(offset)
    while offset < piece.end:
        kind, body = _read_frame(piece, offset)
        if kind == INDEX:
            if piece.file.read(OFFSET.size + 1) != OFFSET.pack(offset):
                raise _damaged(piece, offset)
            return
        yield _batch(piece, offset, body) if kind == BATCH else _block(piece, body)
        offset += HEADER.size + len(body)
    if not piece.file.read(1):
        raise _damaged(piece, offset)


def _block(piece: OpenPiece, body: bytes) -> RecordBlock:
    before, keys, values = msgspec.msgpack.decode(body)
    keys = from_column(keys)
    numbers = range(before + 1, before + 1 + len(keys))
    return RecordBlock(piece.path, keys, from_column(values), numbers, "pair")


def _batch(piece: OpenPiece, offset: int, body: bytes) -> Batch:
    import pyarrow as pa

    (before,) = OFFSET.unpack_from(body)
    try:
        batch = pa.ipc.open_stream(pa.py_buffer(body)[OFFSET.size :]).read_next_batch()
        batch.validate(full=True)  # Arrow trusts offsets, and the file may come from anywhere.
    except (pa.ArrowException, OSError) as error:
        raise piece.bad_file(f"offset {offset}", f"the batch is not valid Arrow: {error}") from None
    return Batch(batch, range(before + 1, before + 1 + batch.num_rows), "pair")


def cut_points(piece: OpenPiece) -> Iterator[tuple[Sequence[int], bytes]]:
    _check_signature(piece)
    last = piece.end - OFFSET.size
    piece.file.seek(last)
    (index,) = OFFSET.unpack(piece.file.read(OFFSET.size))
    if index >= last:
        raise _damaged(piece, last)
    piece.file.seek(index)
    kind, body = _read_frame(piece, index)
    if kind != INDEX or index + HEADER.size + len(body) != last:
        raise _damaged(piece, index)
    yield msgspec.msgpack.decode(body), b""


def _check_signature(piece: OpenPiece) -> None:
    head = piece.file.read(FIRST_FRAME)
    if head[:-1] != SIGNATURE:
        raise piece.bad_file("offset 0", "this is not a pairs file: set format")
    if not 1 <= head[-1] <= VERSION:
        problem = f"the pairs file has version {head[-1]}, and this release reads 1 to {VERSION}"
        raise piece.bad_file("offset 0", problem)


def _read_frame(piece: OpenPiece, offset: int) -> tuple[bytes, bytes]:
    header = piece.file.read(HEADER.size)
    if len(header) == HEADER.size:
        kind, length, checksum = HEADER.unpack(header)
        if kind in (PAIRS, BATCH, INDEX) and length <= MAX_FRAME_BYTES:
            body = piece.file.read(length)
            if xxh3_64_intdigest(body) == checksum:
                return kind, body
    raise _damaged(piece, offset)


def _damaged(piece: OpenPiece, offset: int) -> JobError:
    return piece.bad_file(f"offset {offset}", "the pairs file is damaged or truncated")
