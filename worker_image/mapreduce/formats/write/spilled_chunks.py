"""Chunks that wait for their part, most of them in one file however many parts they are for."""

import pickle
import tempfile
from array import array
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

_HELD_BYTES = 16 << 20
"""As much as a row group, which writing a part gathers in any case."""
_BYTES_PER_COLUMN = 1 << 10


class SpilledChunks:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._file: IO[bytes] | None = None
        self._offsets: dict[str, array[int]] = {}
        self._held: deque[Any] = deque()
        """The first Arrow batches of a part that is in no subfolder."""
        self._held_bytes = 0

    @property
    def folders(self) -> list[str]:
        return sorted(self._offsets)

    def add(self, folder: str, chunk: Any) -> None:
        offsets = self._offsets.setdefault(folder, array("q"))
        if self._file is None:
            if not folder and hasattr(chunk, "get_total_buffer_size"):
                self._held_bytes += chunk.get_total_buffer_size()
                self._held_bytes += chunk.num_columns * _BYTES_PER_COLUMN
                if self._held_bytes <= _HELD_BYTES:
                    self._held.append(chunk)
                    return
            self._scratch.mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115
        offsets.append(self._file.tell())
        pickle.dump(chunk, self._file, pickle.HIGHEST_PROTOCOL)

    def chunks(self, folder: str) -> Iterator[Any]:
        """They can be taken once."""
        while self._held and not folder:
            yield self._held.popleft()
        for offset in self._offsets.get(folder, ()):
            assert self._file is not None
            self._file.seek(offset)
            yield pickle.load(self._file)

    def close(self) -> None:
        self._held.clear()
        if self._file:
            self._file.close()
