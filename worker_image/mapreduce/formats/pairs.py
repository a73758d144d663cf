"""`pairs`: keys and values with their types, as stored between steps. docs/input.md has the layout.

A file is a signature, frames of pairs, and an index frame that lets planning split it. The index
comes last, so a file that lacks it is known to be cut short.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import msgspec
from xxhash import xxh3_64_intdigest

from mapreduce.errors import JobError
from mapreduce.formats.layout import MAX_FILE_RECORD_BYTES
from mapreduce.formats.piece import OpenPiece, RecordBlock
from mapreduce.formats.typed_columns import from_column, to_column

SIGNATURE = b"\x89PAIRS\n"
VERSION = 1
_FIRST_FRAME = len(SIGNATURE) + 1
_HEADER = struct.Struct("<cIQ")
"""A frame's kind, and its body's length and checksum."""
_OFFSET = struct.Struct("<Q")
_PAIRS, _INDEX = b"P", b"I"
_FRAME_BYTES = 128 * 1024
_MAX_FRAME_PAIRS = 4096
# A whole `file` record must fit, with its path.
_MAX_FRAME_BYTES = MAX_FILE_RECORD_BYTES + 2**20


class PairsWriter:
    """Holds pairs until a frame is full, so the caller must not change them after `write`.

    The bytes depend only on the pairs, not on how they were divided among calls.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._frame_pairs = 1
        self._frames: list[int] = []
        self._written = 0
        self._offset = _FIRST_FRAME
        file.write(SIGNATURE + bytes([VERSION]))

    def write(self, keys: Sequence[Any], values: Sequence[Any]) -> None:
        self._keys += keys
        self._values += values
        done = 0
        while (end := done + self._frame_pairs) <= len(self._keys):
            size = self._write_pairs(self._keys[done:end], self._values[done:end])
            fitting = self._frame_pairs * _FRAME_BYTES // size
            self._frame_pairs = max(1, min(fitting, self._frame_pairs * 8, _MAX_FRAME_PAIRS))
            done = end
        del self._keys[:done], self._values[:done]

    def close(self) -> None:
        """Finish the file, and leave it open."""
        if self._keys:
            self._write_pairs(self._keys, self._values)
        index = self._offset
        self._write_frame(_INDEX, msgspec.msgpack.encode(self._frames))
        self._file.write(_OFFSET.pack(index))

    def _write_pairs(self, keys: list[Any], values: list[Any]) -> int:
        body = msgspec.msgpack.encode([self._written, to_column(keys), to_column(values)])
        if len(body) > 16 * _FRAME_BYTES and (half := len(keys) // 2):
            del body
            first = self._write_pairs(keys[:half], values[:half])
            return first + self._write_pairs(keys[half:], values[half:])
        if len(body) > _MAX_FRAME_BYTES:
            raise JobError(
                f"the pair with key {keys[0]!r:.80} takes {len(body) >> 20} MiB, and the limit "
                f"for one stored pair is {MAX_FILE_RECORD_BYTES >> 20} MiB"
            )
        self._frames.append(self._offset)
        self._write_frame(_PAIRS, body)
        self._written += len(keys)
        return len(body)

    def _write_frame(self, kind: bytes, body: bytes) -> None:
        self._file.write(_HEADER.pack(kind, len(body), xxh3_64_intdigest(body)))
        self._file.write(body)
        self._offset += _HEADER.size + len(body)


def blocks(piece: OpenPiece) -> Iterator[RecordBlock]:
    offset = piece.start
    if offset == 0:
        _check_signature(piece)
        offset = _FIRST_FRAME
    else:
        piece.file.seek(offset)
    while offset < piece.end:
        kind, body = _read_frame(piece, offset)
        if kind == _INDEX:
            if piece.file.read(_OFFSET.size + 1) != _OFFSET.pack(offset):
                raise _damaged(piece, offset)
            return
        before, keys, values = msgspec.msgpack.decode(body)
        keys = from_column(keys)
        numbers = range(before + 1, before + 1 + len(keys))
        yield RecordBlock(piece.path, keys, from_column(values), numbers, "pair")
        offset += _HEADER.size + len(body)
    if not piece.file.read(1):
        raise _damaged(piece, offset)


def boundaries(piece: OpenPiece) -> Iterator[tuple[Sequence[int], bytes]]:
    _check_signature(piece)
    last = piece.end - _OFFSET.size
    piece.file.seek(last)
    (index,) = _OFFSET.unpack(piece.file.read(_OFFSET.size))
    if index >= last:
        raise _damaged(piece, last)
    piece.file.seek(index)
    kind, body = _read_frame(piece, index)
    if kind != _INDEX or index + _HEADER.size + len(body) != last:
        raise _damaged(piece, index)
    yield msgspec.msgpack.decode(body), b""


def _check_signature(piece: OpenPiece) -> None:
    head = piece.file.read(_FIRST_FRAME)
    if head[:-1] != SIGNATURE:
        raise piece.bad_file("offset 0", "this is not a pairs file: set format")
    if head[-1] != VERSION:
        problem = f"the pairs file has version {head[-1]}, and this release reads version {VERSION}"
        raise piece.bad_file("offset 0", problem)


def _read_frame(piece: OpenPiece, offset: int) -> tuple[bytes, bytes]:
    header = piece.file.read(_HEADER.size)
    if len(header) == _HEADER.size:
        kind, length, checksum = _HEADER.unpack(header)
        if kind in (_PAIRS, _INDEX) and length <= _MAX_FRAME_BYTES:
            body = piece.file.read(length)
            if xxh3_64_intdigest(body) == checksum:
                return kind, body
    raise _damaged(piece, offset)


def _damaged(piece: OpenPiece, offset: int) -> JobError:
    return piece.bad_file(f"offset {offset}", "the pairs file is damaged or truncated")
