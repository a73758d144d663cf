"""`fixed`: records of `recordSize` bytes, of which the first `keySize` are the key."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapreduce.formats.compression import TruncatedArchiveError
from mapreduce.formats.read.arrow_batches import Batch
from mapreduce.formats.read.piece import OpenPiece, RecordBlock

RecordBytes = NDArray[np.uint8]


def blocks(piece: OpenPiece) -> Iterator[RecordBlock]:
    for positions, keys, values in _chunks(piece):
        yield RecordBlock(piece.path, _to_list(keys), _to_list(values), positions)


def batches(piece: OpenPiece) -> Iterator[Batch]:
    import pyarrow as pa

    def column(records: RecordBytes) -> Any:
        count, width = records.shape
        bounds = pa.py_buffer(np.arange(count + 1, dtype=np.int32) * np.int32(width))
        data = pa.py_buffer(records.tobytes())
        return pa.Array.from_buffers(pa.binary(), count, [None, bounds, data])

    for positions, keys, values in _chunks(piece):
        records = pa.RecordBatch.from_arrays([column(keys), column(values)], ["key", "value"])
        yield Batch(records, positions)


def _to_list(records: RecordBytes) -> list[bytes]:
    count, width = records.shape
    if width == 0:
        return [b""] * count
    items: list[bytes] = records.view(f"V{width}")[:, 0].tolist()
    return items


def _chunks(piece: OpenPiece) -> Iterator[tuple[range, RecordBytes, RecordBytes]]:
    size, key_size = piece.format.options.record_size or 1, piece.format.options.key_size or 0
    offset = -(-piece.start // size) * size
    if offset:
        piece.file.seek(offset)
    while offset < piece.end:
        wanted = max(1, min(piece.block_bytes, piece.end - offset + size - 1) // size) * size
        data, truncation = _read(piece, wanted)
        count, extra = divmod(len(data), size)
        if count:
            records = np.frombuffer(data, np.uint8, count * size).reshape(count, size)
            positions = range(offset, offset + count * size, size)
            yield positions, records[:, :key_size], records[:, key_size:]
            offset = positions.stop
        if len(data) < wanted:
            if (extra or truncation) and not piece.grew():
                short = f"the last record has {extra} bytes, and recordSize is {size}"
                piece.bad_record(f"offset {offset}", truncation or short)
            return


def _read(piece: OpenPiece, wanted: int) -> tuple[bytes, str]:
    """Up to `wanted` bytes, and the problem if an archive ends too soon for more."""
    if piece.format.compression == "none":
        return piece.file.read(wanted), ""
    data = bytearray()
    try:
        while len(data) < wanted and (chunk := piece.read_some(wanted - len(data))):
            data += chunk
    except TruncatedArchiveError as error:
        return bytes(data), error.problem
    return bytes(data), ""
