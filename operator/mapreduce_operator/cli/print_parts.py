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
from mapreduce.formats.read.input_formats import open_piece, read_blocks
from mapreduce.protocol.plan import Piece
from mapreduce.spec import Input
from mapreduce_operator.client.errors import CommandError
from mapreduce_operator.client.terminal import data_output

Parts = Iterable[tuple[str, IO[bytes]]]
"""Each file's name and content. A file need not be able to seek."""


def print_parts(parts: Parts) -> None:
    """Text is unchanged, CSV has one header, Parquet is JSON Lines, and pairs are reprs."""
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
    if extension in (".parquet", ".pairs"):
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stored, copy)
            _print_records(name, copy, out)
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


def _print_records(name: str, file: BinaryIO, out: IO[bytes]) -> None:
    format, size = FileFormats(Input(path="part")).of(name), file.tell()
    file.seek(0)
    sys.set_int_max_str_digits(0)
    for block in read_blocks(open_piece(file, name, format, Piece(0, 0, size))):
        if format.name == "pairs":
            lines = [f"{k!r}\t{v!r}\n" for k, v in zip(block.keys, block.values, strict=True)]
        else:
            lines = [
                json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in block.values
            ]
        out.write("".join(lines).encode(errors="backslashreplace"))
