"""First bytes that show a file not to be text, or not in the stated encoding."""

import codecs
import re
from collections.abc import Callable

from mapreduce.formats.read.piece import OpenPiece

_UTF16_BOM = rb"(?:\xff\xfe|\xfe\xff)[^\0\r\n]*\0"
# Read as UTF-8, these would give nonsense or an error far from the cause.
_OTHER_ENCODINGS = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "UTF-32: set encoding: utf-32",
    _UTF16_BOM: "UTF-16: set encoding: utf-16",
    rb"(?:[\t\r -~]\0){4}|(?:[\t -~]\0){2,}[\r\n]": "UTF-16: set encoding: utf-16-le",
    rb"(?:\0[\t\r\n -~]){4}": "UTF-16: set encoding: utf-16-be",
}
_NOT_TEXT = {
    rb"\x1f\x8b\x08": "gzip: set compression: gzip",
    rb"BZh[1-9]1AY&SY": "bzip2: set compression: bzip2",
    rb"\xfd7zXZ\0": "xz: set compression: xz",
    rb"\x28\xb5\x2f\xfd": "zstd: set compression: zstd",
    rb"PAR1\x15": "Parquet: set format: parquet",
    rb"\x89PAIRS": "pairs: set format: pairs",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a zip or a spreadsheet: name it .zip, or export it",
    rb"(?s:.){257}ustar(?:\0|  \0)": "a tar archive: set format: tar",
    rb"\x04\x22\x4d\x18|\xff\x06\0\0sNaPpY": "LZ4 or Snappy: unpack it, or set reader",
    rb"ARROW1\0": "Arrow: set format: arrow",
    rb"Obj\x01|SEQ\x06": "Avro or a SequenceFile: set reader",
    rb"\xff\xd8\xff|\x89PNG|II\*\0|MM\0\*|GIF8[79]a.?.?.?\0": "an image: set format: file",
    rb"RIFF(?s:.){4}(?:WEBP|WAVE|AVI )|\0\0\0.ftyp": "an image, sound or video: set format: file",
    rb"%PDF-\d\.\d\s": "a PDF: set format: file",
}


def _signatures(table: dict[bytes, str]) -> Callable[[bytes], str | None]:
    pattern = re.compile(b"|".join(b"(%s)" % signature for signature in table))
    advice = list(table.values())

    def advice_for(head: bytes) -> str | None:
        match = pattern.match(head)
        return advice[match.lastindex - 1] if match and match.lastindex else None

    return advice_for


_other_encoding, _not_text = _signatures(_OTHER_ENCODINGS), _signatures(_NOT_TEXT)


def refuse_other_content(piece: OpenPiece, head: bytes) -> None:
    """Check a file's first bytes. A stated `encoding` is believed, unless a BOM contradicts it."""
    if advice := _not_text(head):
        raise piece.bad_file("offset 0", f"this is not text, and looks like {advice}")
    if piece.format.options.encoding is None:
        if advice := _other_encoding(head):
            raise piece.bad_file("offset 0", f"this is not UTF-8 text, and looks like {advice}")
    elif re.match(_UTF16_BOM, head):
        raise piece.bad_file("offset 0", "the file starts with a UTF-16 BOM: set encoding: utf-16")
    elif head.startswith(codecs.BOM_UTF8) and piece.format.encoding != "utf-8":
        raise piece.bad_file("offset 0", "the file starts with a UTF-8 BOM: remove encoding")
