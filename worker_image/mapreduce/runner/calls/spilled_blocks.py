"""A list of blocks that moves to the scratch volume when it grows, and can be read many times."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any


class SpilledBlocks:
    """Each read gives a fresh copy, which the reader may change."""

    def __init__(self, folder: Path, memory: int) -> None:
        self._folder, self._memory = folder, memory
        self._file: IO[bytes] | None = None
        self.blocks: list[bytes | tuple[int, int]] = []
        self.size = 0

    def __len__(self) -> int:
        return len(self.blocks)

    def __iter__(self) -> Iterator[Any]:
        return map(self.read, range(len(self)))

    def append(self, block: Any) -> None:
        data = pickle.dumps(block, pickle.HIGHEST_PROTOCOL)
        self.size += len(data)
        if self.size <= self._memory:
            self.blocks.append(data)
            return
        if self._file is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self.blocks.append((self._file.tell(), len(data)))
        self._file.write(data)
        self._file.flush()

    def read(self, index: int) -> Any:
        block = self.blocks[index]
        if isinstance(block, tuple):
            assert self._file is not None
            # At an offset, because several threads may be reading.
            block = os.pread(self._file.fileno(), block[1], block[0])
        return pickle.loads(block)
