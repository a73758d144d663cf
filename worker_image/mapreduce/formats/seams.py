"""Whether a line that is unfinished at the end of one archive goes on in the next.

`cat a.gz b.gz` joins files, whose last lines may lack an ending. bgzip and pbzip2 write one file as
many archives, cut anywhere. Either guess would misread the other kind.
"""

import re
from codecs import BOM_UTF8

from mapreduce.formats.compression import Seam
from mapreduce.formats.first_records import is_json
from mapreduce.formats.piece import OpenPiece

_FIRST_LINE = re.compile(rb"(?:\xef\xbb\xbf)?[\r\n]*([^\r\n]*)")
_QUOTED = re.compile(rb'"[^"]*"')


def first_line(data: bytes) -> bytes:
    match = _FIRST_LINE.match(data)
    assert match
    return match[1]


def ends_line(piece: OpenPiece, seam: Seam, top: bytes, before: bytes, after: bytes) -> bool:
    """`before` is the unfinished line, and `top` the file's first, unless that is `before`."""
    layout = piece.layout
    if stated := layout.options.joined_archives:
        if stated == "files" and seam is Seam.BLOCKS:
            piece.warn(
                f"{piece.path}: joinedArchives: files ended a line where a program such as pbzip2 "
                "seems to have cut it: if one did, remove the option"
            )
        return stated == "files"
    if after.startswith(BOM_UTF8):
        return True
    if after.startswith((b"\n", b"\r")):
        return seam is Seam.FILES
    following = first_line(after)
    has_header = layout.content == "csv" and layout.options.header is not False
    is_header = has_header and following == (top or first_line(before))
    # A lone column's name could well be the end of a word that a block cut.
    if is_header and (seam is not Seam.BLOCKS or layout.delimiter.encode() in following):
        return True
    if layout.content == "jsonl" and before.removeprefix(BOM_UTF8).lstrip().startswith(
        (b"{", b"[", b'"')
    ):
        return seam is Seam.FILES or is_json(before.decode(layout.encoding, "replace"))
    if seam is Seam.BLOCKS:
        return False
    if layout.content == "csv" and (told := _ends_row(piece, top, before, following)) is not None:
        return told
    ends = seam is Seam.FILES
    piece.warn(
        f"{piece.path}: one of its joined archives has no last line ending, and the line was "
        f"taken to {'end there' if ends else 'go on in the next'}: set joinedArchives to files if "
        "whole files were joined, or to stream if one was cut"
    )
    return ends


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
