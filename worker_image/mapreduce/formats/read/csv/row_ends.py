"""Where CSV rows end. A line break ends a row unless it is inside a quoted field.

As in Python's `csv`, a quote opens a field only at the field's start. So whether a line break is
quoted may depend on everything before it.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from mapreduce.formats.read.file_format import MAX_RECORD_BYTES
from mapreduce.formats.read.line_chunks import CR, LF, Chunk, Offsets, line_ends
from mapreduce.formats.read.piece import OpenPiece, excerpt

QUOTE = ord('"')
_IN_QUOTES = b'"\n'
"""Put before a chunk, this makes a scan start where the previous chunk left off."""


class Rows(NamedTuple):
    """Whole rows, and the index after each one."""

    chunk: Chunk
    ends: Offsets

    def each(self) -> Iterator[tuple[int, bytes]]:
        """Each row's offset in the file, and its bytes with their line ending."""
        ends = self.ends.tolist()
        rows = map(self.chunk.data.__getitem__, map(slice, [0, *ends], ends))
        return zip(self.chunk.positions(self.ends).tolist(), rows, strict=True)

    def without_first(self, count: int) -> "Rows":
        if not count:
            return self
        cut = int(self.ends[count - 1])
        return Rows(Chunk(self.chunk.offset + cut, self.chunk.data[cut:]), self.ends[count:] - cut)


def delimiter_bytes(piece: OpenPiece) -> bytes:
    return piece.format.delimiter.encode(piece.format.encoding)


def row_chunks(piece: OpenPiece, lines: Iterator[Chunk]) -> Iterator[Rows]:
    """A piece must start where a row does."""
    delimiter = delimiter_bytes(piece)
    unfinished: list[Chunk] = []
    for chunk in lines:
        ends, runaway = row_ends(chunk.data, delimiter, piece.format.spaced, bool(unfinished))
        first = unfinished[0] if unfinished else chunk
        held = chunk.offset - first.offset
        if runaway:
            start = chunk.offset + int(ends[-1]) if len(ends) else first.offset
            raise piece.bad_file(
                f"offset {start}",
                "a quoted field runs over a line break, and text follows its closing quote, so a "
                'quote is probably missing; write a quote inside a quoted field as ""',
            )
        if held + (ends[0] if len(ends) else len(chunk.data)) > MAX_RECORD_BYTES + 2:
            raise piece.bad_file(
                f"offset {first.offset}",
                f"the row is longer than {MAX_RECORD_BYTES >> 20} MiB, the limit for one "
                f"record; a quote is probably not closed in {excerpt(first.data)}",
            )
        if not len(ends):
            unfinished.append(chunk)
            continue
        cut = int(ends[-1])
        data = b"".join([*(each.data for each in unfinished), chunk.data[:cut]])
        rest = chunk.data[cut:]
        unfinished = [Chunk(chunk.offset + cut, rest)] if rest else []
        yield Rows(Chunk(first.offset, data, first.bom), ends + held)
    if unfinished and not piece.grew():
        _refuse_open_quote(piece, unfinished)


def _refuse_open_quote(piece: OpenPiece, unfinished: list[Chunk]) -> None:
    first = unfinished[0]
    position, problem = f"offset {first.offset}", f"a quote is not closed in {excerpt(first.data)}"
    if len(unfinished) > 1 or len(line_ends(first.data)) > 1:
        raise piece.bad_file(position, problem)  # Skipping would lose every later row.
    piece.bad_record(position, problem, first.data)


def row_ends(data: bytes, delimiter: bytes, spaced: bool, in_quotes: bool) -> tuple[Offsets, bool]:
    """The ends of the rows that `data` completes, and whether a runaway field comes after them."""
    ends = line_ends(data)
    if QUOTE not in data:
        return (ends[:0] if in_quotes else ends), False
    shift = len(_IN_QUOTES) if in_quotes else 0
    data = _IN_QUOTES + data if in_quotes else data
    edges, runaway = _regular_quotes(data, delimiter), False
    if edges is None:
        edges, runaway = _irregular_quotes(data, delimiter, spaced)
    return ends[(edges.searchsorted(ends + shift) & 1) == 0], runaway


def _regular_quotes(data: bytes, delimiter: bytes) -> "Offsets | None":
    """Every quote's index, if they simply open and close in turn, as they do in most files."""
    if len(delimiter) > 1:
        return None
    view = np.frombuffer(data, np.uint8)
    quotes = (view == QUOTE).nonzero()[0]
    # At either end of the data, clipping finds the quote itself, which may be beside a quote.
    outside = quotes + 1
    outside[::2] -= 2
    return quotes if _beside_quotes(delimiter).take(view.take(outside, mode="clip")).all() else None


@cache
def _beside_quotes(delimiter: bytes) -> np.ndarray[tuple[int], np.dtype[np.bool]]:
    allowed = np.zeros(256, np.bool)
    allowed[[QUOTE, LF, CR, delimiter[0]]] = True
    return allowed


def _irregular_quotes(data: bytes, delimiter: bytes, spaced: bool) -> tuple[Offsets, bool]:
    """The quotes that open and close fields, up to the opening of any runaway field."""
    opening = rb'(?:(?<![^\r\n])|(?<=%s)) *+"' if spaced else rb'"(?:(?<![^\r\n]")|(?<=%s"))'
    field = opening % re.escape(delimiter) + rb'[^"]*+(?:""[^"]*+)*+("?)'
    edges = []
    for match in re.finditer(field, data):
        start, end = match.span()
        edges.append(start)
        if not match[1]:
            break
        ends_field = end == len(data) or data.startswith((delimiter, b"\n", b"\r"), end)
        if not ends_field and (LF in match[0] or CR in match[0]):
            return np.array(edges, np.intp), True
        edges.append(end - 1)
    return np.array(edges, np.intp), False
