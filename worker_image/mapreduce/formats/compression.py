"""gzip, bzip2, xz and zstd, in both directions."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, BinaryIO, cast

from mapreduce.errors import JobError
from mapreduce.formats.zstd_frames import Frame

EXTENSIONS = {"none": "", "gzip": ".gz", "bzip2": ".bz2", "xz": ".xz", "zstd": ".zst"}
_NAMES = {extension: name for name, extension in EXTENSIONS.items() if extension} | {
    ".gzip": "gzip",
    ".zstd": "zstd",
}
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "gzip": lambda: zlib.decompressobj(wbits=31),
    "bzip2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
}
_READ_BYTES = 128 * 1024
_FIRST_BYTES = 16 * 1024
_BLOCK_UNITS = (32 * 1024, 100_000)
"""Parallel compressors, and `split`, cut at multiples of these."""
_GZIP_EXTRA, _GZIP_NAME = 4, 8
_CUT_BY_SPLIT = re.compile(rb"x[a-z]{2}|.*[._-]a[a-z]|(?:x|.*[._-])[0-9]{2,3}")
_DATED = re.compile(rb".*\d{4}(?:[._-]\d\d){1,3}")


class Seam(Enum):
    """What the archives on either side of a join seem to be."""

    FILES = auto()
    BLOCKS = auto()
    UNKNOWN = auto()


class DamagedArchiveError(JobError):
    """A compressed file does not decompress. The message lacks the file's name."""

    def __init__(self, offset: int, problem: str) -> None:
        super().__init__(f"offset {offset}: {problem}")
        self.problem = problem


class TruncatedArchiveError(DamagedArchiveError):
    """A compressed file ends early. What came before its end is sound."""


def compression_of(path: str) -> tuple[str, str]:
    """The compression that a path's extension names, and the path without that extension."""
    stem, dot, extension = path.rpartition(".")
    name = _NAMES.get(dot + extension.lower())
    return (name, stem) if name else ("none", path)


def decompressing(file: BinaryIO, name: str) -> BinaryIO:
    if name == "none":
        return file
    return io.BufferedReader((_Frames if name == "zstd" else Members)(file, name), _READ_BYTES)


def compressing(file: BinaryIO, name: str) -> BinaryIO:
    """Closing the result finishes the archive and leaves `file` open."""
    if name == "none":
        return cast(BinaryIO, _LeftOpen(file))
    if name == "gzip":
        return cast(BinaryIO, gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0))
    if name == "bzip2":
        return cast(BinaryIO, bz2.BZ2File(file, "wb"))
    if name == "xz":
        return cast(BinaryIO, lzma.LZMAFile(file, "wb"))
    import pyarrow as pa

    return cast(BinaryIO, pa.CompressedOutputStream(_LeftOpen(file), "zstd"))


class _LeftOpen(io.BufferedIOBase):
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return self._file.write(data)

    def tell(self) -> int:
        return self._file.tell()


class Members(io.RawIOBase):
    """Archives joined end to end, as one stream.

    `bz2.open` and `lzma.open` take a damaged later member for the end of the file, and report
    damage as an OSError, which would pass for a failing disk.
    """

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file
        self._name = name
        self._member: Any = None
        self._input = b""
        self._position = 0
        self._member_start = 0
        self._began = self._in_blocks = self._in_bgzip = False
        self._stored_name = b""
        self.start = 0
        """Where the latest seam lies, in decompressed bytes. No read spans two members."""
        self.seam = Seam.UNKNOWN
        """What lies at `start`."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while self._member is not None or self._begin_member():
            if count := self._decompress(buffer):
                self._position += count
                return count
        return 0

    def _decompress(self, buffer: Any) -> int:
        try:
            data = self._member.decompress(self._input, len(buffer))
        except (OSError, zlib.error, lzma.LZMAError) as error:
            raise _damaged(self._name, self._position, error) from None
        self._input = getattr(self._member, "unconsumed_tail", b"")
        if self._member.eof:
            self._input, self._member = self._member.unused_data, None
        elif not data and not self._input:
            self._input = self._file.read(_READ_BYTES)
            if not self._input:
                raise _truncated(self._name, self._position)
        buffer[: len(data)] = data
        return len(data)

    def _begin_member(self) -> bool:
        while True:
            if self._began:  # Zeros may pad a member.
                self._input = self._input.lstrip(b"\0")
            # With enough input, the first read shows how the member starts.
            if len(self._input) >= _FIRST_BYTES or not (more := self._file.read(_READ_BYTES)):
                break
            self._input += more
        if not self._input:
            if self._in_bgzip and self._position > self._member_start:
                raise _truncated("bgzip", self._position)
            return False
        self._member = _DECOMPRESSORS[self._name]()
        self._note_seam(self._input if self._name == "gzip" else b"")
        return True

    def _note_seam(self, gzip_header: bytes) -> None:
        size, flags = self._position - self._member_start, int.from_bytes(gzip_header[3:4])
        in_blocks = bool(flags & _GZIP_EXTRA)
        in_bgzip = in_blocks and gzip_header[12:14] == b"BC"
        # A program that appends to one file stores the same name each time.
        name = gzip_header[10:266].partition(b"\0")[0] if flags == _GZIP_NAME else b""
        # bgzip ends a file with an empty member. Until then, its blocks have no seams.
        if not (size and in_bgzip and self._in_bgzip):
            self.start = self._position
        if not size:
            if self._in_blocks:
                self.seam = Seam.FILES
        elif (in_blocks and self._in_blocks) or any(size % unit == 0 for unit in _BLOCK_UNITS):
            self.seam = Seam.BLOCKS
        elif name not in (b"", self._stored_name) and not _is_cut_by_split(name):
            self.seam = Seam.FILES
        else:
            self.seam = Seam.UNKNOWN
        self._member_start, self._began = self._position, True
        self._in_blocks, self._in_bgzip, self._stored_name = in_blocks, in_bgzip, name


class _Frames(Members):
    def _begin_member(self) -> bool:
        import pyarrow as pa

        if not (magic := self._file.read(4)):
            return False
        frame = pa.PythonFile(Frame(self._file, magic), "r")
        self._member = pa.CompressedInputStream(frame, "zstd")
        self._note_seam(b"")
        return True

    def _decompress(self, buffer: Any) -> int:
        try:
            count = int(self._member.readinto(buffer))
        except OSError as error:
            if "Truncated compressed stream" in str(error):
                raise _truncated("zstd", self._position) from None
            if "ZSTD" in str(error):
                raise _damaged("zstd", self._position, error) from None
            raise
        if not count:
            self._member = None
        return count


def _is_cut_by_split(name: bytes) -> bool:
    return bool(_CUT_BY_SPLIT.fullmatch(name)) and not _DATED.fullmatch(name)


def _truncated(name: str, offset: int) -> TruncatedArchiveError:
    return TruncatedArchiveError(offset, f"the {name} archive is truncated")


def _damaged(name: str, offset: int, error: Exception) -> DamagedArchiveError:
    return DamagedArchiveError(
        offset,
        f"the {name} archive is damaged ({error}); if the file is not {name}, set compression",
    )
