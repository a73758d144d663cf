"""Whether a line that is unfinished at the end of one archive goes on in the next.

`cat a.gz b.gz` joins files, whose last lines may lack an ending. bgzip and pbzip2 write one file as
many archives, cut anywhere. Either guess would silently misread the other kind.
"""

import re
from codecs import BOM_UTF8

from mapreduce.formats.compression import Seam
from mapreduce.formats.first_records import is_json
from mapreduce.formats.piece import OpenPiece, excerpt

_FIRST_LINE = re.compile(rb"(?:\xef\xbb\xbf)?[\r\n]*([^\r\n]*)")
_QUOTED = re.compile(rb'"[^"]*"')


def first_line(data: bytes) -> bytes:
    match = _FIRST_LINE.match(data)
    assert match
    return match[1]


def ends_line(
    piece: OpenPiece, seam: Seam, offset: int, top: bytes, before: bytes, after: bytes
) -> bool:
    """`top` is the file's first line, `before` the unfinished one, and `after` what follows it."""
    layout = piece.layout
    if stated := layout.options.joined_archives:
        return stated == "files"
    if after.startswith(BOM_UTF8):
        return True
    if after.startswith((b"\n", b"\r")):
        return seam is Seam.FILES
    following = first_line(after)
    is_header = layout.format == "csv" and layout.options.header is not False and following == top
    # A lone column's name could well be the end of a word that a block cut.
    if is_header and (seam is not Seam.BLOCKS or layout.delimiter.encode() in top):
        return True
    if layout.format == "jsonl" and before.removeprefix(BOM_UTF8).lstrip().startswith(
        (b"{", b"[", b'"')
    ):
        return seam is Seam.FILES or is_json(before.decode(layout.encoding, "replace"))
    if seam is Seam.BLOCKS:
        return False
    if layout.format == "csv" and (told := _ends_row(piece, top, before, following)) is not None:
        return told
    if seam is Seam.FILES:
        return True
    raise piece.bad_file(
        f"offset {offset}",
        f"one {layout.compression} archive ends with no line ending, after {excerpt(before)}, and "
        f"the next starts with {excerpt(following)}: set joinedArchives: files if these are two "
        "lines, or joinedArchives: stream if they are one",
    )


def _ends_row(piece: OpenPiece, top: bytes, before: bytes, following: bytes) -> bool | None:
    """With several columns, only one of the two readings gives rows as wide as the first."""
    if before.count(b'"') % 2:
        return False
    delimiter = piece.layout.delimiter.encode(piece.layout.encoding)
    wanted, left, right, joined = (
        _QUOTED.sub(b"", row).count(delimiter)
        for row in (top, before, following, before + following)
    )
    if not wanted or piece.layout.options.skip_rows:
        return None
    return True if left == right == wanted else False if joined == wanted else None
