"""`csv`: `None`, and a row as a dict of strings.

A chunk of ordinary rows is parsed in one call. One with anything unusual goes row by row.
"""

import csv
import io
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any

import numpy as np

from mapreduce.formats.batches import Batch, records_to_batch
from mapreduce.formats.compression import Members
from mapreduce.formats.csv_header import SKIP_ROWS_ADVICE, Header, parse_row
from mapreduce.formats.csv_rows import QUOTE, Rows, delimiter_bytes, row_chunks
from mapreduce.formats.decoding import decode_record
from mapreduce.formats.dict_rows import Row
from mapreduce.formats.lines import CR, LF, Offsets, with_lf
from mapreduce.formats.piece import OpenPiece, RecordBlock, excerpt


def blocks(piece: OpenPiece) -> Iterator[RecordBlock]:
    for header, rows in _data_rows(piece):
        yield _block(piece, header, rows)


def batches(piece: OpenPiece) -> Iterator[Batch]:
    for header, rows in _data_rows(piece):
        table = _arrow_table(piece, header, rows) if _ordinary(piece, header, rows) else None
        if table is not None:
            (records,) = table.rename_columns(header.names).combine_chunks().to_batches()
            yield Batch(records, rows.chunk.places(rows.ends))
        elif block := _block(piece, header, rows):
            yield records_to_batch(block)


def boundaries(piece: OpenPiece) -> Iterator[tuple[Offsets, bytes]]:
    # A bad last row is for the task that reads it to report, or to skip.
    piece.on_bad = lambda *_: None
    for header, rows in _data_rows(piece):
        yield rows.chunk.places(rows.ends), header.row


def _data_rows(piece: OpenPiece) -> Iterator[tuple[Header, Rows]]:
    chunks = row_chunks(piece)
    if piece.start > 0:
        return zip(repeat(Header(piece, piece.context, 0)), chunks)
    header, delimiter = None, delimiter_bytes(piece)
    for rows in chunks:
        for index, (offset, row) in enumerate(rows.each()):
            if header is None:
                if not row.replace(delimiter, b"").strip():
                    continue
                header = Header(piece, row, offset)
                if not header.is_data:
                    continue
            if not header.is_blank(row):
                _refuse_title(piece, header, row, offset)
                return zip(repeat(header), chain([rows.without_first(index)], chunks))
    return iter(())


def _refuse_title(piece: OpenPiece, header: Header, first_row: bytes, offset: int) -> None:
    """Under a title every row is ragged, and skipping them all would hide that."""
    if header.named > 1:
        return
    fields = parse_row(first_row.decode(piece.layout.encoding, "replace"), piece.layout.delimiter)
    if misfit := header.misfit(fields):
        problem = f"the row {excerpt(first_row)} {misfit}; {SKIP_ROWS_ADVICE}"
        raise piece.bad_file(f"offset {offset}", problem)


def _ordinary(piece: OpenPiece, header: Header, rows: Rows) -> bool:
    """Whether there is surely no blank row and no second header."""
    data, delimiter = rows.chunk.data, delimiter_bytes(piece)
    if not header.is_data and header.row in data:
        return False
    lengths = rows.ends.copy()
    lengths[1:] -= rows.ends[:-1]
    short = lengths <= (header.width - 1) * len(delimiter) + 2
    if not short.any():
        return True
    firsts = np.frombuffer(data, np.uint8)[(rows.ends - lengths)[short]].tobytes()
    return not (LF in firsts or CR in firsts or delimiter[0] in firsts)


def _block(piece: OpenPiece, header: Header, rows: Rows) -> RecordBlock:
    values = _all_at_once(piece, header, rows) if _ordinary(piece, header, rows) else None
    if values is not None:
        return RecordBlock(piece.path, [None] * len(values), values, rows.chunk.places(rows.ends))
    found = {
        offset: fields
        for offset, row in rows.each()
        if (fields := _checked_fields(piece, header, row, offset)) is not None
    }
    return RecordBlock(piece.path, [None] * len(found), header.to_dicts(found.values()), [*found])


def _all_at_once(piece: OpenPiece, header: Header, rows: Rows) -> list[Row] | None:
    layout, data = piece.layout, rows.chunk.data
    fields: Any
    try:
        if QUOTE in data:
            text = io.StringIO(data.decode(layout.encoding, layout.errors), newline="")
            fields = csv.reader(text, delimiter=layout.delimiter)
        else:
            lines = with_lf(data).decode(layout.encoding, layout.errors).split("\n")
            fields = map(str.split, lines[: len(rows.ends)], repeat(layout.delimiter))
        if header.named < header.width:
            fields = list(fields)
            if any(map(header.misfit, fields)):
                return None
        values = header.to_dicts(fields)
    except (ValueError, csv.Error):
        return None
    return values if len(values) == len(rows.ends) else None


def _checked_fields(piece: OpenPiece, header: Header, row: bytes, offset: int) -> list[str] | None:
    if header.is_blank(row) or (header.row in row and _is_header(piece, header, row, offset)):
        return None
    text = decode_record(piece, row, offset)
    if text is None:
        return None
    try:
        fields = parse_row(text, piece.layout.delimiter)
    except csv.Error as error:
        piece.bad_record(f"offset {offset}", f"the row {excerpt(row)} is not CSV: {error}")
        return None
    if misfit := header.misfit(fields):
        advice = f"check its quotes and the delimiter; {SKIP_ROWS_ADVICE}"
        piece.bad_record(f"offset {offset}", f"the row {excerpt(row)} {misfit}: {advice}")
        return None
    return fields


def _is_header(piece: OpenPiece, header: Header, row: bytes, offset: int) -> bool:
    """Files joined with `cat` bring their headers. A BOM or a new archive member proves that."""
    if header.is_data or row.removeprefix(BOM_UTF8).rstrip(b"\r\n") != header.row:
        return False
    if row.startswith(BOM_UTF8) or offset in _member_starts(piece):
        return True
    if header.width == 1 or piece.layout.options.header:
        return False
    piece.bad_record(
        f"offset {offset}",
        f"the row {excerpt(row)} repeats the header, as in files that were joined: read them as "
        "separate files, or set header: true to read this row as data",
    )
    return True


def _member_starts(piece: OpenPiece) -> set[int]:
    stream = getattr(piece.file, "raw", None)
    return stream.starts if isinstance(stream, Members) else set()


def _arrow_table(piece: OpenPiece, header: Header, rows: Rows) -> Any:
    """None where Arrow might read the rows differently from Python, or finds a bad one."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    layout, data = piece.layout, rows.chunk.data
    if header.named < header.width or data.startswith(BOM_UTF8) or b"\0" in data:
        return None
    if not layout.delimiter.isascii() or not (layout.encoding == "utf-8" or data.isascii()):
        return None
    numbers = [str(index) for index in range(header.width)]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=numbers
            ),
            arrow_csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(numbers, pa.string()),
                include_columns=[numbers[index] for index in header.indices],
            ),
        )
    except pa.ArrowInvalid:
        return None
    return table if table.num_rows == len(rows.ends) else None
