"""Chunks that wait on the scratch disk, in one file however many parts they are for."""

import pickle
import tempfile
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any


class SpilledChunks:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._file: IO[bytes] | None = None
        self._offsets: dict[str, array[int]] = {}

    @property
    def folders(self) -> list[str]:
        return sorted(self._offsets)

    def add(self, folder: str, chunk: Any) -> None:
        if self._file is None:
            self._scratch.mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115
        self._offsets.setdefault(folder, array("q")).append(self._file.tell())
        pickle.dump(chunk, self._file, pickle.HIGHEST_PROTOCOL)

    def chunks(self, folder: str) -> Iterator[Any]:
        for offset in self._offsets.get(folder, ()):
            assert self._file is not None
            self._file.seek(offset)
            yield pickle.load(self._file)

    def close(self) -> None:
        if self._file:
            self._file.close()
