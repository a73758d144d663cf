"""gzip, bzip2, xz and zstd, in both directions."""

import bz2
import gzip
import importlib
import io
import lzma
import sys
from typing import Any, BinaryIO, cast

from mapreduce.errors import JobError
from mapreduce.formats.left_open import LeftOpen
from mapreduce.raw_files import Readable

EXTENSIONS = {"none": "", "gzip": ".gz", "bzip2": ".bz2", "xz": ".xz", "zstd": ".zst"}
_NAMES = {extension: name for name, extension in EXTENSIONS.items() if extension} | {
    ".gzip": "gzip",
    ".zstd": "zstd",
}
_READ_BYTES = 128 * 1024
_FIRST_BYTES = 16 * 1024
_HELD_BYTES = 8 << 20
_GZIP_EXTRA = 4
_LARGEST_WINDOW_BITS = 31
"""What `zstd --long=31` needs. The library's own limit is 27."""


class DamagedArchiveError(JobError):
    """A compressed file does not decompress. The message lacks the file's name."""

    def __init__(self, offset: int, problem: str) -> None:
        super().__init__(f"offset {offset}: {problem}")
        self.offset, self.problem = offset, problem


class TruncatedArchiveError(DamagedArchiveError):
    """A compressed file ends early. What came before its end is sound."""


def compression_of(path: str) -> tuple[str, str]:
    """The compression that a path's extension names, and the path without that extension."""
    stem, dot, extension = path.rpartition(".")
    if dot and extension.lower() == "tgz":
        return "gzip", f"{stem}.tar"
    name = _NAMES.get(dot + extension.lower())
    return (name, stem) if name else ("none", path)


def decompressing(file: BinaryIO, name: str) -> BinaryIO:
    if name == "none":
        return file
    return io.BufferedReader(ArchiveMembers(file, name), _READ_BYTES)


def bytes_ahead(content: BinaryIO) -> int:
    """What `decompressing` has read from its file and not yet given the content of."""
    members = getattr(content, "raw", None)
    return members.bytes_ahead if isinstance(members, ArchiveMembers) else 0


def compressing(file: BinaryIO, name: str) -> BinaryIO:
    """Closing the result finishes the archive and leaves `file` open."""
    if name == "none":
        return cast(BinaryIO, LeftOpen(file))
    if name == "gzip":
        return cast(BinaryIO, gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0))
    if name == "bzip2":
        return cast(BinaryIO, bz2.BZ2File(file, "wb"))
    if name == "xz":
        return cast(BinaryIO, lzma.LZMAFile(file, "wb"))
    import pyarrow as pa

    return cast(BinaryIO, pa.CompressedOutputStream(LeftOpen(file), "zstd"))


def _decompressor(name: str) -> tuple[Any, type[Exception]]:
    """For one archive, with the error that it raises for damage."""
    if name == "gzip":
        from isal import isal_zlib  # Over twice as fast as zlib.

        return isal_zlib.decompressobj(wbits=31), cast(type[Exception], isal_zlib.error)
    if name == "bzip2":
        return bz2.BZ2Decompressor(), OSError
    if name == "xz":
        return lzma.LZMADecompressor(), lzma.LZMAError
    options = {zstd().DecompressionParameter.window_log_max.value: _LARGEST_WINDOW_BITS}
    return zstd().ZstdDecompressor(options=options), zstd().ZstdError


def zstd() -> Any:
    """The module, which is in the standard library from Python 3.14."""
    return importlib.import_module(
        f"{'compression' if sys.version_info >= (3, 14) else 'backports'}.zstd"
    )


class ArchiveMembers(Readable):
    """Archives joined end to end, as one stream.

    `bz2.open` and `lzma.open` take a damaged later member for the end of the file, and report
    damage as an OSError, which would pass for a failing disk.
    """

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file
        self._name = name
        self._member: Any = None
        self._input = b""
        self._output = memoryview(b"")
        self._taken = 0.0
        """The input that has become `_output`, or is on its way there."""
        self._offset = 0
        self._member_start = 0
        self._began = self._in_bgzip = False
        self.start = 0
        """Where the latest join lies, in decompressed bytes. No read spans two members."""

    def from_the_start(self) -> BinaryIO:
        self._file.seek(0)
        return decompressing(self._file, self._name)

    @property
    def bytes_ahead(self) -> int:
        return len(self._input) + int(self._taken)

    def readinto(self, buffer: Any) -> int:
        while not self._output:
            if self._member is None and not self._begin_member():
                return 0
            # The others swallow all their input, so only its whole output shows how far that goes.
            self._decompress(len(buffer) if self._name == "gzip" else _HELD_BYTES)
        count = min(len(buffer), len(self._output))
        buffer[:count] = self._output[:count]
        self._taken *= 1 - count / len(self._output)
        self._output, self._offset = self._output[count:], self._offset + count
        return count

    def _decompress(self, most: int) -> None:
        given = len(self._input)
        try:
            data = self._member.decompress(self._input, most)
        except self._damage as error:
            raise DamagedArchiveError(
                self._offset,
                f"the {self._name} archive is damaged ({error}); if the file is not {self._name}, "
                "set compression",
            ) from None
        self._input = getattr(self._member, "unconsumed_tail", b"")
        if self._member.eof:
            self._input, self._member = self._member.unused_data, None
        self._output, self._taken = memoryview(data), self._taken + given - len(self._input)
        if self._member is not None and not data and not self._input:
            self._input = self._file.read(_READ_BYTES)
            if not self._input:
                raise TruncatedArchiveError(self._offset, f"the {self._name} archive is truncated")

    def _begin_member(self) -> bool:
        while True:
            if self._began:  # Zeros may pad a member.
                self._input = self._input.lstrip(b"\0")
            # With enough input, the first read shows how the member starts.
            if len(self._input) >= _FIRST_BYTES or not (more := self._file.read(_READ_BYTES)):
                break
            self._input += more
        if not self._input:
            if self._in_bgzip and self._offset > self._member_start:
                raise TruncatedArchiveError(self._offset, "the bgzip archive is truncated")
            return False
        self._member, self._damage = _decompressor(self._name)
        head = self._input[:14] if self._name == "gzip" else b""
        in_bgzip = head[12:] == b"BC" and bool(head[3] & _GZIP_EXTRA)
        # bgzip ends a file with an empty member. Until then, its blocks count as one archive.
        if not (in_bgzip and self._in_bgzip and self._offset > self._member_start):
            self.start = self._offset
        self._member_start, self._began, self._in_bgzip = self._offset, True, in_bgzip
        return True
