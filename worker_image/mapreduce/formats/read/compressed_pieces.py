"""Pieces of one large compressed file, for several map tasks.

An archive cannot be entered in the middle. So a task decompresses all that precedes its piece and
drops it, which costs far less than parsing and mapping it. A slot goes on from where its last piece
ended, and so passes through the file once.

A piece's `start` and `end` only estimate its share of the stored bytes. Its context has the range
of decompressed bytes in which its records start.
"""

import io
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from typing import Any, BinaryIO, NamedTuple, cast

import msgspec
import xxhash

from mapreduce.formats.compression import ArchiveMembers, DamagedArchiveError, TruncatedArchiveError
from mapreduce.formats.read.file_format import FileFormat
from mapreduce.protocol.plan import InputFile, Piece
from mapreduce.raw_files import Readable

_CHUNK_BYTES = 256 << 10
_RECENT_CHUNKS = 4
"""A task reads a little past its piece, to the end of a line."""
_SAMPLE_BYTES = 1 << 20
_MOST_SAMPLED_CONTENT = 64 << 20
_ZSTD_MAGIC, _ZSTD_NO_WINDOW = b"\x28\xb5\x2f\xfd", 0x20
_LARGEST_WINDOW_BITS = 24


class ContentRange(NamedTuple):
    start: int
    end: int
    file_digest: int


def is_cuttable(format: FileFormat) -> bool:
    """Only where a record needs nothing before it, and decompressing is a small part of reading."""
    options = format.options
    return (
        format.name in ("jsonl", "json")
        and format.compression in ("gzip", "zstd")
        and not (format.transcoded_from or options.skip_rows)
        and not (options.mapper and options.mapper.command)
    )


def cut_compressed(
    number: int, file: InputFile, format: FileFormat, stored: BinaryIO, count: int
) -> list[Piece]:
    """Pieces of about equal size, going by how the file's start expands."""
    sample = stored.read(_SAMPLE_BYTES)
    content = 0 if _has_large_window(sample) else _content_bytes(sample, format.compression)
    if not content:
        return [Piece(number, 0, file.size)]
    edges = [file.size * index // count for index in range(count + 1)]
    starts = [*(edge * content // len(sample) for edge in edges[:-1]), sys.maxsize]
    digest = xxhash.xxh3_64_intdigest(msgspec.msgpack.encode(file))
    return [
        Piece(number, start, end, msgspec.msgpack.encode(ContentRange(*own, digest)))
        for (start, end), own in zip(pairwise(edges), pairwise(starts), strict=True)
    ]


def _has_large_window(head: bytes) -> bool:
    """Every slot would have to hold the window of `zstd --long`."""
    if not head.startswith(_ZSTD_MAGIC):
        return False
    return bool(head[4] & _ZSTD_NO_WINDOW) or 10 + (head[5] >> 3) > _LARGEST_WINDOW_BITS


def _content_bytes(sample: bytes, compression: str) -> int:
    """In whole chunks, so that the library's version makes no difference. 0 if it is damaged."""
    members, size = ArchiveMembers(io.BytesIO(sample), compression), 0
    try:
        with suppress(TruncatedArchiveError):
            while size < _MOST_SAMPLED_CONTENT and (data := members.read(_CHUNK_BYTES)):
                size += len(data)
    except DamagedArchiveError:
        return 0
    return round(size / 2**15) * 2**15


class _Decompressed(NamedTuple):
    offset: int
    data: memoryview
    member_start: int


class _Scan:
    """One scan of an archive. It gives the same chunks however many tasks share it."""

    def __init__(self, file: BinaryIO, compression: str) -> None:
        self.file, self.stored_offset = file, 0
        self.recent = deque([_Decompressed(0, memoryview(b""), 0)], _RECENT_CHUNKS)
        self._members = ArchiveMembers(cast(BinaryIO, self), compression)

    def read(self, size: int) -> bytes:
        self.file.seek(self.stored_offset)
        self.stored_offset += len(data := self.file.read(size))
        return data

    def advance(self) -> bool:
        if data := self._members.read(_CHUNK_BYTES):
            offset = self.recent[-1].offset + len(self.recent[-1].data)
            self.recent.append(_Decompressed(offset, memoryview(data), self._members.start))
        return bool(data)


_left: dict[int, _Scan] = {}
"""The scan that this slot's last task left, by its file's digest."""


class PieceContent(Readable):
    """As `ArchiveMembers`, but it can seek."""

    def __init__(
        self, file: BinaryIO, compression: str, context: bytes, tick: Callable[[], None]
    ) -> None:
        self.range = msgspec.msgpack.decode(context, type=ContentRange)
        self._compression, self._tick = compression, tick
        self._scan = _left.get(self.range.file_digest) or _Scan(file, compression)
        self._scan.file = file
        _left.clear()
        self._offset = self.start = 0

    def leave_for_next_piece(self) -> None:
        if self.range.end < sys.maxsize:
            _left[self.range.file_digest] = self._scan

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._offset = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._offset}[whence]
        return self._offset

    def readinto(self, buffer: Any) -> int:
        if self._offset < self._scan.recent[0].offset:
            self._scan = _Scan(self._scan.file, self._compression)
        while True:
            for chunk in self._scan.recent:
                if data := chunk.data[self._offset - chunk.offset :][: len(buffer)]:
                    buffer[: len(data)] = data
                    self._offset, self.start = self._offset + len(data), chunk.member_start
                    return len(data)
            self._tick()
            if not self._scan.advance():
                return 0
