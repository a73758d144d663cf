"""What separates the fields of a CSV file, where the manifest does not say."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from mapreduce.formats.read.file_format import FileFormat
from mapreduce.formats.read.first_records import FIRST_BYTES, FIRST_RECORDS
from mapreduce.formats.read.line_chunks import Chunk
from mapreduce.formats.read.piece import OpenPiece, excerpt

DELIMITERS = ",;\t|"
SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*[\r\n]*')
"""A first line by which spreadsheets name the delimiter."""

_QUOTED = re.compile(r'"(?<![^\r\n,;\t| ]")[^"]*+(?:""[^"]*+)*+"?')
_FIRST_LINES = 100


def unquoted(text: str) -> str:
    """With each quoted field reduced to a quote, whichever delimiter is the right one."""
    return _QUOTED.sub('"', text)


def choose_delimiter(piece: OpenPiece, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Completes `piece.format` from the top of the file, and gives the chunks back."""
    format = piece.format
    if format.options.delimiter is not None:
        return chunks
    read: list[Chunk] = []
    top = b"\n".join(islice(_filled_lines(chunks, read), _FIRST_LINES))
    text = top.decode(format.encoding, "replace")
    first, _, rest = text.partition("\n")
    named = SEP_LINE.fullmatch(first)
    header, *rows = unquoted(rest if named else text).split("\n")[: 1 + FIRST_RECORDS]
    delimiter = named[1] if named else _best_delimiter(piece, header, rows, read)
    piece.format = _separated(format, delimiter, header)
    return chain(read, chunks)


def _filled_lines(chunks: Iterator[Chunk], read: list[Chunk]) -> Iterator[bytes]:
    """The same lines however the file is cut into chunks. Those that it takes go to `read`."""
    size = 0
    for chunk in chunks:
        read.append(chunk)
        for line in chunk.data.splitlines():
            if line.strip(b",;\t| "):
                yield line
            if (size := size + len(line) + 1) > FIRST_BYTES:
                return


def _best_delimiter(piece: OpenPiece, header: str, rows: Sequence[str], read: list[Chunk]) -> str:
    """Of the delimiters in the header, the one that makes the most rows as wide as it is."""
    usual = piece.format.delimiter
    fitting = {
        each: sum(row.count(each) == count for row in rows)
        for each in DELIMITERS
        if (count := header.count(each))
    }
    best = [each for each, count in fitting.items() if count == max(fitting.values())]
    if not best or (usual == "\t" and usual in best):
        return usual
    if len(best) > 1 and fitting[best[0]]:
        raise piece.bad_file(
            f"offset {read[0].offset}",
            f"{best[0]!r} and {best[1]!r} split {excerpt(header)} and the rows below it equally "
            f"well: set {setting(best[0])} or {setting(best[1])}",
        )
    return max(best, key=header.count)


def setting(delimiter: str) -> str:
    return 'delimiter: "{}"'.format(delimiter.replace("\t", r"\t"))


def _separated(format: FileFormat, delimiter: str, header: str) -> FileFormat:
    names = header.rstrip(f"{delimiter} ").split(delimiter)[1:]
    spaced = bool(names) and all(name.startswith(" ") for name in names)
    if (delimiter, spaced) == (format.delimiter, format.spaced):
        return format
    return replace(format, delimiter=delimiter, spaced=spaced)


def to_context(usual: FileFormat, chosen: FileFormat, header: bytes) -> bytes:
    """What a piece in the middle of the file needs: the header, under a `sep=` line if need be."""
    if chosen.delimiter == usual.delimiter:
        return header
    return f"sep={chosen.delimiter}\n".encode(chosen.encoding) + header


def from_context(usual: FileFormat, context: bytes) -> tuple[FileFormat, bytes]:
    if usual.options.delimiter is not None:
        return usual, context
    first, newline, rest = context.partition(b"\n")
    named = newline and SEP_LINE.fullmatch(first.decode(usual.encoding, "replace"))
    delimiter, header = (named[1], rest) if named else (usual.delimiter, context)
    return _separated(usual, delimiter, unquoted(header.decode(usual.encoding, "replace"))), header
