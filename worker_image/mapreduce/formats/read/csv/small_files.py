"""Small CSV files with an earlier file's header. Among many, setting up costs the most."""

from codecs import BOM_UTF8
from itertools import accumulate

from mapreduce.formats.read.csv.delimiter import DELIMITERS
from mapreduce.formats.read.csv.header import Header
from mapreduce.formats.read.csv.row_ends import QUOTE
from mapreduce.formats.read.file_format import FileFormat
from mapreduce.formats.read.piece import OpenPiece, RecordBlock

_SMALL_BYTES = 4096


def remember(piece: OpenPiece, usual: FileFormat, header: Header) -> None:
    """Only a header under which a row of the right width needs no other check."""
    format = piece.format
    is_first_row = not (header.is_data or format.options.skip_rows)
    delimiters = [each for each in DELIMITERS if ord(each) in header.row]
    is_plain = not format.spaced and (format.options.delimiter or delimiters == [format.delimiter])
    # Which of `columns` the file must have depends on the folders above it.
    is_plain = is_plain and format.options.columns in (None, header.names)
    if is_first_row and is_plain and 1 < header.named == header.width:
        piece.memory["header"] = usual, format.delimiter, header


def small_block(piece: OpenPiece) -> RecordBlock | None:
    """None, with the file still unread, if anything about it is unusual."""
    format, delimiter, header = piece.memory.get("header", (None, None, None))
    if format is not piece.format or not piece.is_whole or piece.end > _SMALL_BYTES:
        return None
    block = _plain_rows(piece, delimiter, header, piece.file.read())
    if block is None:
        piece.file.seek(0)
    piece.header = header.names
    return block


def _plain_rows(
    piece: OpenPiece, delimiter: str, header: Header, data: bytes
) -> RecordBlock | None:
    format, lines = piece.format, data.splitlines(keepends=True)
    if QUOTE in data or BOM_UTF8 in data or piece.grew():
        return None
    if lines[0].rstrip(b"\r\n") != header.row or data.count(header.row) > 1:
        return None
    try:
        texts = [line.decode(format.encoding, format.errors) for line in lines[1:]]
        rows = [text.rstrip("\r\n").split(delimiter) for text in texts]
        values = header.to_dicts(rows)
    except ValueError:
        return None
    if not all(map(any, rows)):
        return None
    return RecordBlock(piece.path, [None] * len(rows), values, [*accumulate(map(len, lines[:-1]))])
