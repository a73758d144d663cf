"""gzip, bzip2, xz and zstd, in both directions."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable
from typing import Any, BinaryIO, cast

from mapreduce.errors import JobError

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
    return io.BufferedReader(_Zstd(file) if name == "zstd" else Members(file, name), _READ_BYTES)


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
        self.starts: set[int] = set()
        """Where each member began, in decompressed bytes."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while self._member is not None or self._begin_member():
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
            if data:
                buffer[: len(data)] = data
                self._position += len(data)
                return len(data)
        return 0

    def _begin_member(self) -> bool:
        while True:
            if self.starts:  # Zeros may pad a member.
                self._input = self._input.lstrip(b"\0")
            if self._input:
                break
            self._input = self._file.read(_READ_BYTES)
            if not self._input:
                return False
        self._member = _DECOMPRESSORS[self._name]()
        self.starts.add(self._position)
        return True


class _Zstd(io.RawIOBase):
    def __init__(self, file: BinaryIO) -> None:
        import pyarrow as pa

        self._stream = pa.CompressedInputStream(pa.PythonFile(_Lent(file), "r"), "zstd")
        self._position = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = int(self._stream.readinto(buffer))
        except OSError as error:
            if "Truncated compressed stream" in str(error):
                raise _truncated("zstd", self._position) from None
            if "ZSTD" in str(error):
                raise _damaged("zstd", self._position, error) from None
            raise
        self._position += count
        return count


class _Lent:
    """Arrow closes the file under a stream when the stream is collected."""

    closed = False

    def __init__(self, file: BinaryIO) -> None:
        self.read = file.read

    def close(self) -> None:
        pass


def _truncated(name: str, offset: int) -> TruncatedArchiveError:
    return TruncatedArchiveError(offset, f"the {name} archive is truncated")


def _damaged(name: str, offset: int, error: Exception) -> DamagedArchiveError:
    return DamagedArchiveError(
        offset,
        f"the {name} archive is damaged ({error}); if the file is not {name}, set compression",
    )
