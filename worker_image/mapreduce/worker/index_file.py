"""Keeps map outputs' offsets and checksums on disk: 16 bytes for each map task and partition."""

import os
import tempfile
import weakref
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from mapreduce.protocol.intermediates import MapOutput

IN_MEMORY_BYTES = 4 << 20


class IndexFile:
    def __init__(self, folder: Path) -> None:
        self._folder, self._size = folder, 0

    @cached_property
    def descriptor(self) -> int:
        file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file.fileno()

    def keep(self, output: MapOutput) -> MapOutput:
        """The same output. It stays in memory if it is among the first, or the disk is full."""
        index, middle, start = output.offsets + output.checksums, len(output.offsets), self._size
        self._size += len(index)
        with suppress(OSError):
            if start > IN_MEMORY_BYTES and os.pwrite(self.descriptor, index, start) == len(index):
                offsets = cast(bytes, _Range(self, start, middle))
                checksums = cast(bytes, _Range(self, start + middle, len(index) - middle))
                return replace(output, offsets=offsets, checksums=checksums)
        return output


class _Range(Struct):
    """Stands for bytes that are only ever sliced."""

    file: IndexFile
    start: int
    size: int

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, part: slice) -> bytes:
        start, end, _ = part.indices(self.size)
        return os.pread(self.file.descriptor, end - start, self.start + start)
