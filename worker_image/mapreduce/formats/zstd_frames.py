"""One zstd frame at a time. Arrow decodes joined frames as one, and would hide where they meet."""

import io
from collections.abc import Iterator
from typing import BinaryIO

_MAGIC = b"\x28\xb5\x2f\xfd"
_SKIPPABLE = 0x184D2A5
_RUN_LENGTH_BLOCK = 1
_READ_BYTES = 128 * 1024


class Frame:
    """A file that ends where the frame does. It reads only lengths, and Arrow judges the rest."""

    closed = False

    def __init__(self, file: BinaryIO, magic: bytes) -> None:
        self._pieces = _pieces(file, magic)
        self._held = io.BytesIO()

    def read(self, size: int) -> bytes:
        if not (data := self._held.read(size)):
            self._held = io.BytesIO(next(filter(None, self._pieces), b""))
            data = self._held.read(size)
        return data

    def close(self) -> None:
        """Arrow closes the file under a stream when the stream is collected."""


def _pieces(file: BinaryIO, magic: bytes) -> Iterator[bytes]:
    """The layout is in RFC 8878, section 3.1."""
    if int.from_bytes(magic, "little") >> 4 == _SKIPPABLE:
        yield magic + (length := file.read(4))
        left = int.from_bytes(length, "little")
        while data := file.read(min(left, _READ_BYTES)):
            left -= len(data)
            yield data
        return
    if magic != _MAGIC or not (descriptor := file.read(1)):
        yield magic + file.read(_READ_BYTES)
        return
    flags = descriptor[0]
    single_segment = flags >> 5 & 1
    content_size, dictionary = (single_segment, 2, 4, 8)[flags >> 6], (0, 1, 2, 4)[flags & 3]
    yield magic + descriptor + file.read(1 - single_segment + dictionary + content_size)
    while header := file.read(3):
        block = int.from_bytes(header, "little")
        yield header + file.read(1 if block >> 1 & 3 == _RUN_LENGTH_BLOCK else block >> 3)
        if block & 1:
            break
    yield file.read(4 if flags & 4 else 0)
