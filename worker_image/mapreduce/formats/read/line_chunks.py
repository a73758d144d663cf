"""Whole lines from a range of a file, in chunks. Text, CSV and JSON Lines are all read this way.

A line ends at LF, CRLF or CR, and belongs to the piece in which its first byte lies.
"""

import codecs
import re
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from mapreduce.formats.compression import TruncatedArchiveError
from mapreduce.formats.read.decoding import transcoding
from mapreduce.formats.read.file_format import MAX_RECORD_BYTES
from mapreduce.formats.read.piece import OpenPiece
from mapreduce.formats.read.signatures import refuse_other_content

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Offsets: TypeAlias = "NDArray[np.intp]"

LF, CR = 10, 13
_LINE_END = re.compile(rb"\r\n?|\n")
_TAIL_BYTES = 4096
_SMALL_BYTES = 64 * 1024


class Chunk(NamedTuple):
    offset: int
    data: bytes
    """Whole lines with their endings, which only the last of a file or archive may lack."""
    bom: int = 0
    """The length of a BOM that lay before `data`, and counts as part of its first line."""

    def positions(self, ends: Offsets) -> Offsets:
        """Where in the file each record starts, given where in `data` each one ends."""
        positions = ends.copy()
        positions[:1] = self.offset - self.bom
        positions[1:] = ends[:-1] + self.offset
        return positions


def line_ends(data: bytes) -> Offsets:
    """The index after each line and its ending."""
    import numpy as np

    view = np.frombuffer(data, np.uint8)
    is_end = view == LF
    if CR in data:
        lone = view == CR
        lone[:-1] &= ~is_end[1:]
        is_end |= lone
    is_end[-1:] = True
    ends: Offsets = is_end.nonzero()[0]
    ends += 1
    return ends


def with_lf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if CR in data else data


def line_chunks(
    piece: OpenPiece, *, skip_rows: bool = True, as_text: bool = True
) -> Iterator[Chunk]:
    rows = piece.format.options.skip_rows
    if not rows or not skip_rows:
        return _chunks(piece, piece.start, as_text)
    after_skipped = _without_first(piece, _chunks(piece, 0, as_text))
    if piece.start == 0:
        return after_skipped
    first = next(after_skipped, None)
    return _chunks(piece, max(piece.start, first.offset), as_text) if first else iter(())


def _without_first(piece: OpenPiece, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    at_top = False
    for chunk, rows in with_rows_to_skip(piece, chunks):
        if rows:
            at_top, ends = True, line_ends(chunk.data)
            cut = int(ends[min(rows, len(ends)) - 1])
            chunk = Chunk(chunk.offset + cut, chunk.data[cut:])
        if chunk.data:
            if at_top and piece.archive_starts:  # A joined file's header may come next.
                piece.archive_starts.add(chunk.offset)
            at_top = False
            yield chunk


def with_rows_to_skip(piece: OpenPiece, chunks: Iterator[Chunk]) -> Iterator[tuple[Chunk, int]]:
    """`skipRows` applies again to each joined archive that is a file."""
    options, top = piece.format.options, None
    rows = options.skip_rows or 0
    for chunk in chunks:
        if top is None:
            top = chunk.data.splitlines()[0]
        elif options.skip_rows and (offset := chunk.offset - chunk.bom) in piece.archive_starts:
            first = chunk.data.splitlines()[0].removeprefix(codecs.BOM_UTF8)
            starts_alike = first == top and not options.joined_archives
            if starts_alike or joins_files(piece, offset, "skipRows may apply to the next too"):
                rows = options.skip_rows
        yield chunk, rows
        rows = rows and max(rows - len(line_ends(chunk.data)), 0)


def joins_files(piece: OpenPiece, offset: int, doubt: str) -> bool:
    """`cat` joins whole files, and pbzip2 cuts one anywhere. Nothing in the bytes tells which."""
    if not (stated := piece.format.options.joined_archives):
        raise piece.bad_file(
            f"offset {offset}",
            f"one of several joined archives ends here, and {doubt}: set joinedArchives: files if "
            "whole files were joined, as by cat, or joinedArchives: stream if one file was cut "
            "into blocks, as by pbzip2 or pzstd",
        )
    return stated == "files"


def _chunks(piece: OpenPiece, start: int, as_text: bool) -> Iterator[Chunk]:
    # From one byte earlier, the first line end found is the one before the piece's first line.
    mid_line = start > 0
    offset = start - mid_line
    if mid_line:
        piece.file.seek(offset)
    lines: Iterable[Chunk]
    if not start and piece.is_whole and piece.end <= _SMALL_BYTES:
        lines = _all_at_once(piece)
    else:
        lines = _Lines(piece, offset, mid_line)
    for chunk in lines:
        if chunk.offset == 0 and as_text:
            refuse_other_content(piece, chunk.data)
        if chunk.data.startswith(codecs.BOM_UTF8) and _starts_file(piece, chunk.offset):
            chunk = Chunk(chunk.offset + 3, chunk.data[3:], bom=3)
        if chunk.data:
            yield chunk


def _all_at_once(piece: OpenPiece) -> Iterable[Chunk]:
    """A small plain file is one chunk."""
    data = piece.file.read()
    if not piece.grew():
        return [Chunk(0, data)]
    piece.file.seek(0)
    return _Lines(piece, 0, mid_line=False)


def _starts_file(piece: OpenPiece, offset: int) -> bool:
    # The other formats know a later BOM by its place in a record.
    return offset == 0 or (piece.format.name == "text" and offset in piece.archive_starts)


class _Lines:
    """Joins reads into whole lines, and never holds more than one record's limit."""

    def __init__(self, piece: OpenPiece, offset: int, mid_line: bool) -> None:
        self._piece = piece
        self._offset = offset
        """Of the first byte that is neither given out nor dropped."""
        self._end = piece.end
        self._dropping = mid_line
        """In a line that is another piece's, or too long."""

    def __iter__(self) -> Iterator[Chunk]:
        unfinished: list[bytes | memoryview] = []
        held = 0
        try:
            for data, follows_join in self._reads():
                if follows_join:
                    if (held or self._dropping) and joins_files(
                        self._piece, self._offset + held, "its last line has no ending"
                    ):
                        yield Chunk(self._offset, b"".join(unfinished))
                        self._offset += held
                        unfinished, held, self._dropping = [], 0, False
                    if not held:
                        self._piece.archive_starts.add(self._offset)
                if not self._dropping and held + len(data) > MAX_RECORD_BYTES:
                    match = _LINE_END.search(data)
                    if held + (match.start() if match else len(data)) > MAX_RECORD_BYTES:
                        self._refuse_long_line()
                        self._offset += held
                        unfinished, held, self._dropping = [], 0, True
                if self._dropping:
                    data = self._drop_to_line_end(data)
                if self._offset >= self._end:
                    return
                cut = self._last_line_end(data, self._end - self._offset - held)
                if cut:
                    lines = b"".join([*unfinished, memoryview(data)[:cut]])
                    unfinished, held = [], 0
                    yield Chunk(self._offset, lines)
                    self._offset += len(lines)
                    if self._offset >= self._end:
                        return
                if cut < len(data):
                    unfinished.append(data[cut:])
                    held += len(data) - cut
        except TruncatedArchiveError as error:
            # Of an archive's pieces only the last is sure to come so far, so it alone reports.
            piece = self._piece
            if not piece.grew() and (piece.end == sys.maxsize or not piece.members):
                offset = min(self._offset, error.offset) if piece.start else self._offset
                piece.bad_record(f"offset {offset}", error.problem)
            return
        if held and not self._piece.grew():
            yield Chunk(self._offset, b"".join(unfinished))

    def _reads(self) -> Iterator[tuple[bytes, bool]]:
        """The file's bytes, cut anywhere but inside a CRLF, and whether they start an archive."""
        piece = self._piece
        read = transcoding(piece) if piece.format.transcoded_from else piece.read_some
        position, carried = self._offset, b""
        members, member_start = piece.members, None
        while data := read(min(piece.block_bytes, abs(self._end - position) + _TAIL_BYTES)):
            piece.tick()
            follows_join = False
            if members and members.start != member_start:
                follows_join, member_start = member_start is not None, members.start
            position += len(data)
            if follows_join and carried:
                carried += b"\n" * (data[0] == LF)
                yield carried, False
                data, carried = data[len(carried) - 1 :], b""
            data = carried + data
            data, carried = (data[:-1], b"\r") if data.endswith(b"\r") else (data, b"")
            yield data, follows_join
        if carried:
            yield carried, False

    def _drop_to_line_end(self, data: bytes) -> bytes:
        match = _LINE_END.search(data) if LF in data or CR in data else None
        dropped = match.end() if match else len(data)
        self._offset += dropped
        self._dropping = match is None
        return data[dropped:]

    @staticmethod
    def _last_line_end(data: bytes, wanted: int) -> int:
        """The end of the last whole line that starts before `wanted`, or 0."""
        if wanted <= len(data) and (match := _LINE_END.search(data, max(wanted - 1, 0))):
            return match.end()
        last_lf = data.rfind(b"\n")
        return max(last_lf, data.rfind(b"\r", last_lf + 1)) + 1

    def _refuse_long_line(self) -> None:
        position = f"offset {self._offset}"
        problem = (
            f"the line is longer than {MAX_RECORD_BYTES >> 20} MiB, the limit for one "
            "record; if the file is not made of lines, set format or reader"
        )
        if self._piece.format.name == "csv":  # Its quotes decide where the next rows start.
            raise self._piece.bad_file(position, problem)
        self._piece.bad_record(position, problem)
