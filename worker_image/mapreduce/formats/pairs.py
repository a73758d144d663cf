"""`pairs`: keys and values with their types, as stored between steps. docs/input.md has the layout.

A file is a signature, frames of pairs or of Arrow batches, and an index frame that lets planning
split it. The index comes last, so a file that lacks it is known to be cut short.
"""

import struct
from collections.abc import Sequence
from typing import Any, BinaryIO

import msgspec
from xxhash import xxh3_64_intdigest

from mapreduce.errors import JobError
from mapreduce.formats.pairs_columns import to_column
from mapreduce.formats.read.file_format import MAX_FILE_RECORD_BYTES
from mapreduce.formats.write.pairs_as_rows import batch_pairs

SIGNATURE = b"\x89PAIRS\n"
VERSION = 2
"""Version 1 had no batches, times of day, timedeltas, UUIDs or nanoseconds."""
FIRST_FRAME = len(SIGNATURE) + 1
HEADER = struct.Struct("<cIQ")
"""A frame's kind, and its body's length and checksum."""
OFFSET = struct.Struct("<Q")
PAIRS, BATCH, INDEX = b"P", b"B", b"I"
_FRAME_BYTES = 128 * 1024
_BATCH_FRAME_BYTES = 2**20
MAX_FRAME_PAIRS = 4096
_HEAVY_FRAME_BYTES = 16 * _FRAME_BYTES
_WRITES_BETWEEN_WEIGHINGS = 4
# A whole `file` record must fit, with its path.
MAX_FRAME_BYTES = MAX_FILE_RECORD_BYTES + 2**20


class PairsWriter:
    """Holds pairs until a frame is full, so the caller must not change them after `write`.

    The bytes depend only on the pairs, not on how they were divided among calls.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._frame_pairs = 1
        self._writes_held = 0
        self._frames: list[int] = []
        self._written = 0
        self._offset = FIRST_FRAME
        file.write(SIGNATURE + bytes([VERSION]))

    def write(self, keys: Sequence[Any], values: Sequence[Any]) -> None:
        self._keys += keys
        self._values += values
        self._writes_held += 1
        is_due = self._writes_held >= _WRITES_BETWEEN_WEIGHINGS
        self._write_frames(last=False)
        # Large pairs may have followed small ones. If those that are held are far too heavy, so is
        # their whole frame, and finding that out now changes no byte.
        while is_due and (held := len(self._keys)) > 1:
            self._writes_held = 0
            if len(self._body(0, held)) <= 2 * _HEAVY_FRAME_BYTES:
                break
            self._shorten_frames(held)
            self._write_frames(last=False)

    def _shorten_frames(self, too_many: int) -> None:
        while self._frame_pairs >= too_many:
            self._frame_pairs //= 2

    def _write_frames(self, *, last: bool) -> None:
        done = 0
        while (left := len(self._keys) - done) >= (1 if last else self._frame_pairs):
            count = min(left, self._frame_pairs)
            body = self._body(done, done + count)
            if len(body) > _HEAVY_FRAME_BYTES and count > 1:
                self._shorten_frames(count)
                continue
            if len(body) > MAX_FRAME_BYTES:
                raise JobError(
                    f"the pair with key {self._keys[done]!r:.80} takes {len(body) >> 20} MiB, and "
                    f"the limit for one stored pair is {MAX_FILE_RECORD_BYTES >> 20} MiB"
                )
            self._frames.append(self._offset)
            self._write_frame(PAIRS, body)
            self._written += count
            done += count
            fitting = count * _FRAME_BYTES // len(body)
            self._frame_pairs = max(1, min(fitting, self._frame_pairs * 8, MAX_FRAME_PAIRS))
            self._writes_held = 0
        del self._keys[:done], self._values[:done]

    def _body(self, start: int, end: int) -> bytes:
        keys, values = self._keys[start:end], self._values[start:end]
        return msgspec.msgpack.encode([self._written, to_column(keys), to_column(values)])

    def write_batch(self, batch: Any) -> None:
        self._write_frames(last=True)
        # Each slice would take the whole of a dictionary, or of the text behind views.
        shares = any(word in str(batch.schema.types) for word in ("dictionary<", "_view"))
        size = MAX_FRAME_BYTES // 2 if shares else _BATCH_FRAME_BYTES
        rows = max(1, batch.num_rows * size // max(1, batch.nbytes))
        for start in range(0, batch.num_rows, rows):
            self._write_rows(batch.slice(start, rows))

    def _write_rows(self, batch: Any) -> None:
        import pyarrow as pa

        stream = pa.BufferOutputStream()
        stream.write(OFFSET.pack(self._written))
        with pa.ipc.new_stream(stream, batch.schema) as writer:
            writer.write_batch(batch)
        if stream.tell() <= MAX_FRAME_BYTES:
            self._frames.append(self._offset)
            self._write_frame(BATCH, stream.getvalue().to_pybytes())
            self._written += batch.num_rows
        elif half := batch.num_rows // 2:
            self._write_rows(batch.slice(0, half))
            self._write_rows(batch.slice(half))
        else:
            self.write(*batch_pairs(batch))
            self._write_frames(last=True)

    def close(self) -> None:
        """Finish the file, and leave it open."""
        self._write_frames(last=True)
        index = self._offset
        self._write_frame(INDEX, msgspec.msgpack.encode(self._frames))
        self._file.write(OFFSET.pack(index))

    def _write_frame(self, kind: bytes, body: bytes) -> None:
        self._file.write(HEADER.pack(kind, len(body), xxh3_64_intdigest(body)))
        self._file.write(body)
        self._offset += HEADER.size + len(body)
