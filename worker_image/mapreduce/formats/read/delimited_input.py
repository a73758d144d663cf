"""`text` with `recordDelimiter`: a record's byte offset, and what lies between two delimiters.

A record belongs to the piece in which its first byte lies.
"""

import codecs
import re
from collections.abc import Iterator

from mapreduce.formats.read.decoding import decode_record, transcoding
from mapreduce.formats.read.file_format import MAX_RECORD_BYTES
from mapreduce.formats.read.line_chunks import joins_files
from mapreduce.formats.read.piece import OpenPiece, RecordBlock
from mapreduce.formats.read.record_blocks import Record, in_blocks
from mapreduce.formats.read.signatures import refuse_other_content

_LOOK_BACK_BYTES = 4096


def blocks(piece: OpenPiece) -> Iterator[RecordBlock]:
    return in_blocks(piece, _records(piece))


def _records(piece: OpenPiece) -> Iterator[Record]:
    own = piece.format.transcoded_from
    encode, own_offset = codecs.getincrementalencoder(own or "utf-8")("replace").encode, 0
    for offset, data, ending in _cut(piece):
        starts_file = not offset or offset in piece.archive_starts
        if own:  # Offsets count the file's bytes, so each record is encoded again to measure it.
            size = len(encode(((data or b"") + ending).decode("utf-8", "surrogatepass")))
            offset, own_offset = own_offset, own_offset + size
        if data is None:
            problem = f"no recordDelimiter comes within {MAX_RECORD_BYTES >> 20} MiB, the limit"
            piece.bad_record(f"offset {offset}", problem)
        elif (text := decode_record(piece, data, offset)) is not None:
            text = text.removeprefix("\ufeff") if starts_file else text
            yield Record(offset, text, offset, len(data) + len(ending))


def _cut(piece: OpenPiece) -> Iterator[tuple[int, bytes | None, bytes]]:
    """Each record's offset, its bytes unless they are too many, and the delimiter after it."""
    delimiter = (piece.format.options.record_delimiter or "").encode(piece.format.encoding)
    line_end = b"\n" if b"\r" in delimiter else b"\r?\n"
    pattern = re.compile(line_end.join(map(re.escape, delimiter.split(b"\n"))))
    longest = 2 * len(delimiter)
    read = transcoding(piece) if piece.format.transcoded_from else piece.read_some
    start = offset = _outside_any_delimiter(piece, delimiter + b"\r")
    """`start` is the latest record's, and `offset` that of `held`, which is later if it is long."""
    held, members, joined_at = bytearray(), piece.members, 0

    def record(begin: int, end: int) -> bytes | None:
        return bytes(held[begin:end]) if offset + end - start <= MAX_RECORD_BYTES else None

    while start < piece.end and (data := read(piece.block_bytes)):
        piece.tick()
        if not offset and not held:
            refuse_other_content(piece, data)
        if members and members.start != joined_at:
            joined_at, doubt = members.start, "its last record has no delimiter"
            if held and joins_files(piece, offset + len(held), doubt):
                yield start, record(0, len(held)), b""
                start = offset = offset + len(held)
                held.clear()
            if not held:
                piece.archive_starts.add(offset)
        searched, begin = max(len(held) - longest, 0), 0
        held += data
        for end, after in [match.span() for match in pattern.finditer(held, searched)]:
            if piece.start <= start < piece.end:
                yield start, record(begin, end), bytes(held[end:after])
            start, begin = offset + after, after
        if offset + len(held) - start > MAX_RECORD_BYTES + longest:
            begin = max(len(held) - longest, 0)
        del held[:begin]
        offset += begin
    if held and piece.start <= start < piece.end and not piece.grew():
        yield start, record(0, len(held)), b""


def _outside_any_delimiter(piece: OpenPiece, letters: bytes) -> int:
    """Seeks to a byte before the piece from which a search finds the delimiters that one from the
    file's start would. In a run of blank lines, the piece's own start is no such place."""
    end = piece.start
    while end:
        start = max(end - _LOOK_BACK_BYTES, 0)
        piece.file.seek(start)
        others = len(piece.file.read(end - start).rstrip(letters))
        end = start + max(others - 1, 0)
        piece.file.seek(end)
        if others:
            break
    return end
