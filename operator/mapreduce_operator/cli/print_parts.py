"""Prints output files of any format as one stream."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import IO, BinaryIO, cast

from mapreduce.formats.compression import DamagedArchiveError, compression_of, decompressing
from mapreduce.formats.read.file_format import FileFormats
from mapreduce.formats.read.input_formats import files_in, open_piece, read_blocks
from mapreduce.formats.read.piece import OpenPiece
from mapreduce.protocol.plan import Piece
from mapreduce.spec import Input
from mapreduce_operator.client.errors import CommandError
from mapreduce_operator.client.terminal import data_output

Parts = Iterable[tuple[str, IO[bytes]]]
"""Each file's name and content. A file need not be able to seek."""


def print_parts(parts: Parts) -> None:
    """Text is unchanged, CSV has one header, typed rows are JSON Lines, and pairs are reprs."""
    header = b""
    with data_output() as out:
        for name, stored in parts:
            try:
                header = _print_part(name, stored, header, out)
            except DamagedArchiveError as error:
                raise CommandError(f"{name}, {error}") from None
        out.flush()


def _print_part(name: str, stored: IO[bytes], header: bytes, out: IO[bytes]) -> bytes:
    """Takes and returns the CSV header that was printed last."""
    compression, stem = compression_of(name)
    extension = PurePosixPath(stem).suffix.lower()
    if extension in (".parquet", ".arrow", ".feather", ".tar", ".pairs", ".zip"):
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stored, copy)
            format, whole = FileFormats(_source(extension)).of(name), Piece(0, 0, copy.tell())
            copy.seek(0)
            piece = open_piece(copy, name, format, whole)
            if format.name != "zip":
                _print_records(piece, out)
                return header
            for member in files_in(piece):
                if (inner := compression_of(member.path)[1]).lower().endswith(".zip"):
                    raise CommandError(f"{member.path} is a zip in a zip: unpack the outer one")
                header = _print_part(inner, member.file, header, out)
        return header
    content = decompressing(cast(BinaryIO, stored), compression)
    if extension in (".csv", ".tsv") and (first := _first_row(content)) not in (b"", header):
        out.write(header := first)
    shutil.copyfileobj(content, out)
    return header


def _first_row(csv: IO[bytes]) -> bytes:
    row = csv.readline()
    while row.count(b'"') % 2 and (more := csv.readline()):
        row += more
    return row


def _source(extension: str) -> Input:
    """The files in a zip are taken as they are, whatever formats they mix."""
    if extension == ".zip":
        return Input(path="part", format="file", members="*")
    return Input(path="part")


def _print_records(piece: OpenPiece, out: IO[bytes]) -> None:
    sys.set_int_max_str_digits(0)
    for block in read_blocks(piece):
        if piece.format.name in ("pairs", "tar"):
            lines = [f"{k!r}\t{v!r}\n" for k, v in zip(block.keys, block.values, strict=True)]
        else:
            lines = [
                json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in block.values
            ]
        out.write("".join(lines).encode(errors="backslashreplace"))
