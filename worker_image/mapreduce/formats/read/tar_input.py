"""`tar`: a WebDataset sample's name, and the bytes of its members by their extensions."""

import tarfile
from collections.abc import Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import IO, Any, cast

from mapreduce.formats.compression import TruncatedArchiveError
from mapreduce.formats.read.file_format import MAX_FILE_RECORD_BYTES
from mapreduce.formats.read.piece import OpenPiece, RecordBlock
from mapreduce.formats.read.record_blocks import Record, in_blocks

_TRUNCATED = "the tar archive is truncated"


def blocks(piece: OpenPiece) -> Iterator[RecordBlock]:
    return in_blocks(piece, _samples(piece))


def cut_points(piece: OpenPiece) -> Iterator[tuple[list[int], bytes]]:
    """Goes through the whole file, since no one piece could see that a sample is scattered."""
    starts: list[int] = []
    with suppress(TruncatedArchiveError):  # The last piece's reader reports it.
        for sample in _samples(piece, with_contents=False):
            starts.append(sample.position)
    yield starts, b""


def _samples(piece: OpenPiece, *, with_contents: bool = True) -> Iterator[Record]:
    earlier: dict[str, list[str]] = {}
    name, members, start, size, problem = "", dict[str, bytes](), 0, 0, ""

    def finished() -> Iterator[Record]:
        if members and members.keys().isdisjoint(earlier.setdefault(name, [*members])):
            raise piece.bad_file(
                f"offset {start}",
                f"the members of {name!r} are not next to each other: pack with tar --sort=name",
            )
        if problem and with_contents:
            piece.bad_record(f"offset {start}", problem)
        elif members:
            yield Record(name, members, start, size)

    try:
        for archive, member in _members(piece):
            folder, slash, file = member.name.rpartition("/")
            if member.isdir() or file.startswith("."):
                continue
            stem, _, extension = file.partition(".")
            if not members or folder + slash + stem != name:
                yield from finished()
                if member.offset >= piece.end:
                    return
                name, start = folder + slash + stem, member.offset
                members, size, problem = {}, 0, ""
            size += tarfile.BLOCKSIZE + member.size
            if extension.lower() in members:
                problem = f"the sample has {member.name!r} twice"
            elif not member.isfile():
                problem = f"{member.name!r} is not a file: pack with tar -h --hard-dereference"
            elif size > MAX_FILE_RECORD_BYTES:
                problem = f"{name!r} is larger than {MAX_FILE_RECORD_BYTES >> 20} MiB, the limit"
            file_of = archive.extractfile(member) if with_contents and not problem else None
            members[extension.lower()] = file_of.read() if file_of else b""
    except tarfile.ReadError:
        raise TruncatedArchiveError(start, _TRUNCATED) from None
    yield from finished()


def _members(piece: OpenPiece) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
    """Reads on past the zeros that end an archive, since `cat` may have joined several."""
    after_zeros = False

    class StrictMember(tarfile.TarInfo):
        """tarfile itself takes a damaged or missing header for the end of the archive."""

        @classmethod
        def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
            nonlocal after_zeros
            piece.tick()
            try:
                member = super().fromtarfile(archive)
            except tarfile.HeaderError as error:
                kind = type(error).__name__
                if kind == "InvalidHeaderError":
                    problem = f"the file is damaged or not tar ({error})"
                    raise piece.bad_file(f"offset {archive.offset}", problem) from None
                if kind != "EOFHeaderError" and not (after_zeros and kind == "EmptyHeaderError"):
                    raise tarfile.ReadError from None
                after_zeros = True
                raise
            after_zeros = False
            return member

    is_plain = piece.format.compression == "none"
    if is_plain:
        piece.file.seek(piece.start)
    file = piece.file if is_plain else cast(IO[bytes], SimpleNamespace(read=piece.read_some))
    mode: Any = "r:" if is_plain else "r|"
    with tarfile.open(
        None, mode, file, tarinfo=StrictMember, ignore_zeros=True, encoding="utf-8"
    ) as archive:
        while member := archive.next():
            yield archive, member
            cast(Any, archive).members.clear()  # It would keep every header.
