"""Keeps map outputs' offsets and checksums on disk: 16 bytes for each map task and partition."""

import os
import tempfile
import threading
from pathlib import Path
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from mapreduce.protocol.intermediates import MapOutput

_IN_MEMORY = 4 << 20


class IndexFile:
    def __init__(self, folder: Path) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY, buffering=0, dir=folder)  # noqa: SIM115
        self._lock = threading.Lock()

    def __del__(self) -> None:
        self._file.close()

    def keep(self, output: MapOutput) -> MapOutput:
        """The same output, which reads its index from here unless the disk is full."""
        index, middle = output.offsets + output.checksums, len(output.offsets)
        try:
            with self._lock:
                start = self._file.seek(0, os.SEEK_END)
                if self._file.write(index) < len(index):
                    return output
        except OSError:
            return output
        offsets = cast(bytes, _Range(self, start, middle))
        checksums = cast(bytes, _Range(self, start + middle, len(index) - middle))
        return replace(output, offsets=offsets, checksums=checksums)

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


class _Range(Struct):
    """Stands for bytes that are only ever sliced."""

    file: IndexFile
    start: int
    size: int

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, part: slice) -> bytes:
        start, end, _ = part.indices(self.size)
        return self.file.read(self.start + start, end - start)
