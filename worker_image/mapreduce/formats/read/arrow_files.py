"""What the formats with typed columns share."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import pyarrow as pa

from mapreduce.errors import JobError
from mapreduce.formats.read.arrow_batches import Batch
from mapreduce.formats.read.dict_rows import batch_rows
from mapreduce.formats.read.folder_fields import to_read
from mapreduce.formats.read.piece import OpenPiece, RecordBlock

_TERABYTES = re.compile(r"of size \d{13}")
"""Only a damaged length makes Arrow ask for so much memory."""


@contextmanager
def arrow_file(piece: OpenPiece, format: str) -> Iterator[Any]:
    """The file for pyarrow, whose errors then name it."""
    with piece.seekable() as file:
        noting = _FileNotingErrors(file)
        try:
            yield pa.PythonFile(noting, "r")
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            if noting.failed or (
                isinstance(error, MemoryError) and not _TERABYTES.search(str(error))
            ):
                raise
            raise JobError(
                f"{piece.path} is damaged, truncated or not {format}: {str(error).strip()}"
            ) from None


class _FileNotingErrors:
    """Arrow reports a damaged page as an OSError. This tells that from a failing disk."""

    closed = failed = False

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.seek, self.tell = file.seek, file.tell
        self._size = file.seek(0, io.SEEK_END)

    def read(self, size: int = -1) -> bytes:
        try:
            return self._file.read(min(size, self._size))
        except OSError:
            self.failed = True
            raise

    def close(self) -> None:
        pass


def checked_columns(piece: OpenPiece, present: list[str]) -> list[str] | None:
    wanted, counts = to_read(piece, present), Counter(present)
    for name in wanted or present:
        if counts[name] == 0:
            raise JobError(
                f"{piece.path}: columns names {name!r}, but it has only {present!s:.500}"
            )
        if counts[name] > 1:
            raise JobError(
                f"{piece.path} repeats the column name {name!r}: set columns to read only others"
            )
    return wanted


def row_blocks(piece: OpenPiece, batches: Iterator[Batch]) -> Iterator[RecordBlock]:
    for records, numbers, unit in batches:
        try:
            rows = batch_rows(records)
        except JobError as error:
            raise piece.bad_file(
                f"rows {numbers[0]} to {numbers[-1]}",
                f"{error}: set columns to leave it out, or batchSize to read it as Arrow",
            ) from None
        yield RecordBlock(piece.path, [None] * len(rows), rows, numbers, unit)
