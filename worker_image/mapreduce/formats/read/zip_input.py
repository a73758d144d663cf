"""A `.zip`, read as the files in it. Each belongs to the piece in which it starts.

A member's name is only ever a label: its bytes go to a nameless temporary file.
"""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast

from mapreduce.errors import JobError
from mapreduce.formats.read.file_format import FileFormat, FileFormats
from mapreduce.formats.read.piece import OpenPiece

_IN_MEMORY_BYTES = 8 * 2**20
_UNREADABLE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)


def cut_points(piece: OpenPiece) -> Iterator[tuple[list[int], bytes]]:
    with _opened(piece) as archive:
        yield [member.header_offset for member, _ in _members(piece, archive)], b""


def files(piece: OpenPiece) -> Iterator[tuple[str, FileFormat, BinaryIO, int]]:
    """Each file's name, format, content and size. Its checksum has been checked."""
    piece.refuse_growth()
    with _opened(piece) as archive:
        for member, format in _members(piece, archive):
            if not piece.start <= member.header_offset < piece.end:
                continue
            name = f"{piece.path}/{member.filename}"
            with SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=piece.scratch) as copy:
                with _naming(name), archive.open(member) as content:
                    while data := content.read(piece.block_bytes):
                        copy.write(data)
                        piece.tick()
                size = copy.tell()
                copy.seek(0)
                yield name, format, cast(BinaryIO, copy), size


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except (*_UNREADABLE, OSError) as error:
        if isinstance(error, OSError) and str(error) != "Invalid data stream":  # From bzip2.
            raise
        raise JobError(f"{path} is damaged, truncated, encrypted or not zip: {error}") from None


@contextmanager
def _opened(piece: OpenPiece) -> Iterator[zipfile.ZipFile]:
    with piece.seekable() as file:
        with _naming(piece.path):
            archive = zipfile.ZipFile(file)
        with archive:
            yield archive


def _is_hidden(path: str) -> bool:
    """As in a folder, but a file such as `_DSC0001.jpg` is data."""
    *folders, file = path.split("/")
    hidden_folder = any(name.startswith(("_", ".")) and name.strip(".") for name in folders)
    return hidden_folder or file[:1] in ("", ".") or (file[0] == "_" and "." not in file)


def _members(
    piece: OpenPiece, archive: zipfile.ZipFile
) -> list[tuple[zipfile.ZipInfo, FileFormat]]:
    source = piece.format.options
    formats = FileFormats(source, in_zip=True)
    members = [
        (member, formats.of(f"{piece.path}/{member.filename}"))
        for member in sorted(archive.infolist(), key=lambda member: member.header_offset)
        if not _is_hidden(member.filename) and fnmatchcase(member.filename, source.members or "*")
    ]
    if archive.infolist() and not members:
        raise JobError(
            f"{piece.path} holds no file that is not hidden and fits members: "
            f"{source.members or '*'!r}, only {archive.namelist()!s:.300}"
        )
    by_format = {format.name: member.filename for member, format in members if member.file_size}
    if (text := by_format.pop("text", None)) and by_format:
        name, table = min(by_format.items())
        raise JobError(
            f"in {piece.path}, by their extensions {table} is {name} and {text} is plain text: "
            f'choose with members, such as "*.{table.rpartition(".")[2]}", or set format'
        )
    return members
