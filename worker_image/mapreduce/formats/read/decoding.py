"""Bytes to text, and what to tell the user when the stated encoding does not fit."""

import codecs
from collections.abc import Callable

from mapreduce.formats.read.piece import OpenPiece

_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


def decode_record(piece: OpenPiece, record: bytes, offset: int) -> str | None:
    """The record as text, or None if it is bad and was skipped."""
    try:
        return record.decode(piece.format.encoding, piece.format.errors)
    except UnicodeDecodeError as error:
        piece.bad_record(f"offset {offset}", undecodable_byte(piece, error, offset), record)
        return None


def undecodable_byte(piece: OpenPiece, error: UnicodeDecodeError, offset: int) -> str:
    byte = f"byte 0x{error.object[error.start]:02x} at offset {offset + error.start}"
    return _undecodable(byte, piece.format.encoding)


def transcoding(piece: OpenPiece) -> Callable[[int], bytes]:
    """`piece.read_some`, giving UTF-8 in place of the file's own encoding."""
    encoding = piece.format.transcoded_from
    decoder = codecs.getincrementaldecoder(encoding)(piece.format.options.errors or "strict")
    at = 0

    def read_utf8(size: int) -> bytes:
        nonlocal at
        while True:
            data = piece.read_some(size)
            if at == 0 and len(data) >= max(map(len, _BOMS)):
                _refuse_other_bom(piece, data, encoding, 0)
            bom = ""
            if at and _starts_joined_file(piece, at, data):
                # Its byte order may differ. These codecs swallow a BOM, which here marks a join.
                _refuse_other_bom(piece, data, encoding, at)
                bom = "\ufeff" * (encoding in ("utf-16", "utf-32"))
                decoder.reset()
            at += len(data)
            try:
                text = bom + decoder.decode(data, final=not data and not piece.grew())
            except UnicodeDecodeError as error:
                offset = at - len(error.object) + error.start
                problem = _undecodable(f"the text ({error.reason})", encoding)
                raise piece.bad_file(f"offset {offset}", problem) from None
            except UnicodeError as error:
                problem = f"{error}: if the file is {encoding}, set encoding: {encoding}-le or -be"
                raise piece.bad_file("offset 0", problem) from None
            if text or not data:
                return text.encode("utf-8", "surrogatepass")

    return read_utf8


def _starts_joined_file(piece: OpenPiece, at: int, data: bytes) -> bool:
    members = piece.members
    is_cut = piece.format.options.joined_archives == "stream"
    return bool(members and members.start == at and data.startswith((*_BOMS,))) and not is_cut


def _refuse_other_bom(piece: OpenPiece, head: bytes, encoding: str, offset: int) -> None:
    """Nearly any bytes decode as UTF-16, so the wrong one would give nonsense and no error."""
    marked = next((name for bom, name in _BOMS.items() if head.startswith(bom)), encoding)
    if not marked.startswith(encoding):
        problem = f"the file starts with the BOM of {marked}, not of {encoding}"
        raise piece.bad_file(f"offset {offset}", f"{problem}: set encoding: {marked}")


def _undecodable(what: str, encoding: str) -> str:
    return (
        f"{what} is not valid {encoding}: set encoding to the file's own (such as cp1252), "
        "or set errors: replace; if the file is not text, set format: file"
    )
