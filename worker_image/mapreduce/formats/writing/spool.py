"""Chunks that wait on the scratch disk, in one file however many parts they are for."""

import pickle
import tempfile
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from mapreduce.formats.writing.format import Format


class Spool:
    def __init__(self, output_format: Format, scratch: Path) -> None:
        self._format = output_format
        self._scratch = scratch
        self._file: IO[bytes] | None = None
        self._offsets: dict[str, array[int]] = {}
        self._schema = output_format.unify([])

    @property
    def folders(self) -> list[str]:
        return sorted(self._offsets)

    @property
    def schema(self) -> bytes:
        """Of all the chunks so far."""
        return self._schema

    def add(self, folder: str, chunk: Any) -> None:
        if self._format.unifies and (schema := self._format.schema_of(chunk)) != self._schema:
            self._schema = self._format.unify([self._schema, schema])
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
