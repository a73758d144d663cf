"""`csv`: `None`, and a row as a dict of strings.

A chunk of ordinary rows is parsed in one call. One with anything unusual goes row by row.
"""

import csv
import io
import sys
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, repeat
from typing import Any

import numpy as np

from mapreduce.formats.read.arrow_batches import Batch, records_to_batch
from mapreduce.formats.read.csv.delimiter import (
    SEP_LINE,
    choose_delimiter,
    from_context,
    setting,
    to_context,
)
from mapreduce.formats.read.csv.header import SKIP_ROWS_ADVICE, Header, parse_row
from mapreduce.formats.read.csv.row_ends import QUOTE, Rows, delimiter_bytes, row_chunks
from mapreduce.formats.read.csv.row_starts import row_starts
from mapreduce.formats.read.csv.small_files import remember, small_block
from mapreduce.formats.read.decoding import decode_record
from mapreduce.formats.read.dict_rows import Row
from mapreduce.formats.read.first_records import first_records
from mapreduce.formats.read.folder_fields import batch_with_fields, folder_fields, rows_with_fields
from mapreduce.formats.read.line_chunks import CR, LF, Chunk, Offsets, line_chunks
from mapreduce.formats.read.piece import OpenPiece, RecordBlock, excerpt


def blocks(piece: OpenPiece) -> Iterator[RecordBlock]:
    small = small_block(piece)
    found = (_block(piece, *each) for each in _checked_rows(piece)) if small is None else [small]
    for block in found:
        block.values = rows_with_fields(piece, block.values)
        yield block


def batches(piece: OpenPiece) -> Iterator[Batch]:
    for header, rows in _checked_rows(piece):
        positions = _ordinary_positions(piece, header, rows)
        table = None if positions is None else _arrow_table(piece, header, rows.chunk.data)
        if positions is not None and table and table.num_rows == len(positions):
            (records,) = table.rename_columns(header.names).combine_chunks().to_batches()
            yield Batch(batch_with_fields(piece, records), positions)
        elif block := _block(piece, header, rows):
            batch = records_to_batch(block)
            yield batch._replace(records=batch_with_fields(piece, batch.records))


def empty_batch(piece: OpenPiece) -> Any:
    import pyarrow as pa

    header, _ = _header_and_rest(piece, choose_delimiter(piece, line_chunks(piece)))
    names = header.names if header else []
    batch = pa.RecordBatch.from_pylist([], pa.schema(dict.fromkeys(names, pa.string())))
    return batch_with_fields(piece, batch) if header else batch


def cut_points_near(piece: OpenPiece, cuts: Sequence[int]) -> Iterator[tuple[Offsets, bytes]]:
    # A bad last row is for the task that reads it to report, or to skip.
    piece.on_bad = lambda *_: None
    # That task also judges a column that only a folder could supply.
    piece.folder_fields = folder_fields("", piece.path)
    usual = piece.format
    for header, rows in islice(_data_rows(piece), 1):
        first, after = rows.chunk.positions(rows.ends), rows.chunk.offset + len(rows.chunk.data)
        later = row_starts(piece, after, [cut for cut in cuts if cut > first[-1]])
        starts = chain([first], later)
        yield from zip(starts, repeat(to_context(usual, piece.format, header.row)))


def _checked_rows(piece: OpenPiece) -> Iterator[tuple[Header, Rows]]:
    for header, rows in _data_rows(piece):
        if rows.chunk.offset in piece.archive_starts:
            rows = _without_bom_and_header(header, rows)
        if rows.chunk.data:
            yield header, rows


def _without_bom_and_header(header: Header, rows: Rows) -> Rows:
    """A joined archive may start as any file does."""
    offset, data, _ = rows.chunk
    if data.startswith(BOM_UTF8):
        size = len(BOM_UTF8)
        rows = Rows(Chunk(offset + size, data[size:], size), rows.ends - size)
    is_header = header.is_repeated(rows.chunk.data[: rows.ends[0]], offset)
    return rows.without_first(1) if is_header else rows


def _data_rows(piece: OpenPiece) -> Iterator[tuple[Header, Rows]]:
    if piece.start > 0:
        piece.format, row = from_context(piece.format, piece.context)
        chunks = row_chunks(piece, line_chunks(piece, skip_rows=False))
        return zip(repeat(Header(piece, row, 0)), chunks)
    usual = piece.format
    if piece.is_whole:
        lines = choose_delimiter(piece, line_chunks(piece))
    else:
        # The delimiter and the header are judged by more rows than the first piece may hold.
        whole = replace(piece, end=sys.maxsize, is_whole=True, on_bad=lambda *_: None)
        _data_rows(whole)
        piece.file.seek(0)
        piece.format, lines = whole.format, line_chunks(piece)
    header, rest = _header_and_rest(piece, lines)
    if header is None:
        return iter(())
    remember(piece, usual, header)
    return zip(repeat(header), _refusing_title(piece, header, rest))


def _header_and_rest(
    piece: OpenPiece, lines: Iterator[Chunk]
) -> tuple[Header | None, Iterator[Rows]]:
    chunks, delimiter = row_chunks(piece, lines), delimiter_bytes(piece)
    for rows in chunks:
        for index, (offset, row) in enumerate(rows.each()):
            if row.replace(delimiter, b"").strip() and not _is_sep_line(piece, row, offset):
                header = Header(piece, row, offset)
                return header, chain([rows.without_first(index + (not header.is_data))], chunks)
    return None, chunks


def _is_sep_line(piece: OpenPiece, row: bytes, offset: int) -> bool:
    named = SEP_LINE.fullmatch(row.decode(piece.format.encoding, "replace"))
    if named and named[1] != piece.format.delimiter:
        problem = f"{excerpt(row)} names another delimiter: set {setting(named[1])}, or skipRows"
        raise piece.bad_file(f"offset {offset}", problem)
    return bool(named)


def _refusing_title(piece: OpenPiece, header: Header, chunks: Iterator[Rows]) -> Iterator[Rows]:
    chunks = (rows for rows in chunks if rows.chunk.data)
    if not piece.is_whole:
        return chunks

    def records(rows: Rows) -> Iterator[tuple[int, bytes]]:
        for offset, row in rows.each():
            joined = offset in piece.archive_starts or row.startswith(BOM_UTF8)
            if not (header.is_blank(row) or (joined and header.is_repeated(row, offset))):
                yield offset, row

    first, chunks = first_records(chunks, records)
    if first:
        header.refuse_title(first)
    return chunks


def _ordinary_positions(piece: OpenPiece, header: Header, rows: Rows) -> "Offsets | None":
    """Where the rows start, but for empty lines. None if one may be blank or a second header."""
    data, delimiter = rows.chunk.data, delimiter_bytes(piece)
    if not header.is_data and (header.row in data or BOM_UTF8 in data):
        return None
    positions = rows.chunk.positions(rows.ends)
    starts = positions - rows.chunk.offset
    starts[0] = 0
    firsts = np.frombuffer(data, np.uint8).take(starts)
    if piece.format.spaced and not {delimiter[0], ord(" ")}.isdisjoint(firsts.tobytes()):
        return None
    if delimiter[0] in firsts.tobytes():
        short = rows.ends - starts <= (header.width - 1) * len(delimiter) + 2
        if (short & (firsts == delimiter[0])).any():
            return None
    filled: Offsets = positions[(firsts != LF) & (firsts != CR)]
    return filled


def _block(piece: OpenPiece, header: Header, rows: Rows) -> RecordBlock:
    if (positions := _ordinary_positions(piece, header, rows)) is not None:
        values = _all_at_once(piece, header, rows.chunk.data)
        if values is not None and len(values) == len(positions):
            return RecordBlock(piece.path, [None] * len(values), values, positions)
    found = {
        offset: fields
        for offset, row in rows.each()
        if (fields := _checked_fields(piece, header, row, offset)) is not None
    }
    return RecordBlock(piece.path, [None] * len(found), header.to_dicts(found.values()), [*found])


def _all_at_once(piece: OpenPiece, header: Header, data: bytes) -> list[Row] | None:
    format = piece.format
    fields: Iterable[list[str]]
    try:
        if QUOTE in data or format.spaced:
            text = io.StringIO(data.decode(format.encoding, format.errors), newline="")
            reader = csv.reader(text, delimiter=format.delimiter, skipinitialspace=format.spaced)
            fields = filter(None, reader)
        else:
            lines = data.replace(b"\r", b"\n").decode(format.encoding, format.errors).split("\n")
            fields = map(str.split, filter(None, lines), repeat(format.delimiter))
        if header.named < header.width:
            fields = list(fields)
            if any(map(header.misfit, fields)):
                return None
        return header.to_dicts(fields)
    except (ValueError, csv.Error):
        return None


def _checked_fields(piece: OpenPiece, header: Header, row: bytes, offset: int) -> list[str] | None:
    if row.startswith(BOM_UTF8) and header.is_repeated(row, offset):
        return None
    if header.is_blank(row) or (header.row in row and _is_header(piece, header, row, offset)):
        return None
    text = decode_record(piece, row, offset)
    if text is None:
        return None
    try:
        fields = parse_row(text, piece.format)
    except csv.Error as error:
        piece.bad_record(f"offset {offset}", f"the row {excerpt(row)} is not CSV: {error}", row)
        return None
    if misfit := header.misfit(fields):
        if header.may_be_title(offset):
            raise header.title_error(text, misfit, offset)
        advice = f"check its quotes and the delimiter; {SKIP_ROWS_ADVICE}"
        piece.bad_record(f"offset {offset}", f"the row {excerpt(row)} {misfit}: {advice}", row)
        return None
    return fields


def _is_header(piece: OpenPiece, header: Header, row: bytes, offset: int) -> bool:
    """Files joined with `cat` bring their headers. A new archive member proves that."""
    if header.is_data or row.rstrip(b"\r\n") != header.row:
        return False
    if offset in piece.archive_starts:
        return True
    if header.width == 1 or piece.format.options.header:
        return False
    piece.bad_record(
        f"offset {offset}",
        f"the row {excerpt(row)} repeats the header, as in files that were joined: read them as "
        "separate files, or set header: true to read this row as data",
        row,
    )
    return True


def _arrow_table(piece: OpenPiece, header: Header, data: bytes) -> Any:
    """None where Arrow might read the rows differently from Python, or finds a bad one."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    format = piece.format
    if header.named < header.width or data.startswith(BOM_UTF8) or b"\0" in data:
        return None
    if not format.delimiter.isascii() or not (format.encoding == "utf-8" or data.isascii()):
        return None
    if format.spaced:
        if QUOTE in data:
            return None
        separator = format.delimiter.encode()
        data = data.replace(separator + b" ", separator)
        if separator + b" " in data:
            return None
    numbers = [str(index) for index in range(header.width)]
    try:
        return arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=numbers
            ),
            arrow_csv.ParseOptions(delimiter=format.delimiter, newlines_in_values=True),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(numbers, pa.string()),
                include_columns=[numbers[index] for index in header.indices],
            ),
        )
    except pa.ArrowInvalid:
        return None
