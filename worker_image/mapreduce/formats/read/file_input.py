"""`file`: a file's path, and its whole contents."""

import io
from collections.abc import Iterator

from mapreduce.formats.compression import TruncatedArchiveError
from mapreduce.formats.read.file_format import MAX_FILE_RECORD_BYTES
from mapreduce.formats.read.piece import OpenPiece, RecordBlock


def blocks(piece: OpenPiece) -> Iterator[RecordBlock]:
    piece.refuse_growth()
    try:
        contents = _contents(piece) if piece.end else b""
    except TruncatedArchiveError as error:
        piece.bad_record("offset 0", error.problem)
        return
    if contents is None:
        piece.bad_record(
            "offset 0",
            f"the file is larger than {MAX_FILE_RECORD_BYTES >> 20} MiB, the limit for "
            "format file; set reader to read it as a stream",
        )
        return
    yield RecordBlock(piece.path, [piece.path], [contents], [0])


def _contents(piece: OpenPiece) -> bytes | None:
    """None if there is too much."""
    if piece.format.compression == "none":
        size = piece.file.seek(0, io.SEEK_END)
        piece.file.seek(0)
        return piece.file.read(size) if size <= MAX_FILE_RECORD_BYTES else None
    contents = io.BytesIO()
    while chunk := piece.read_some(piece.block_bytes):
        contents.write(chunk)
        piece.tick()
        if contents.tell() > MAX_FILE_RECORD_BYTES:
            return None
    return contents.getvalue()
