"""`arrow`: `None`, and a row as a dict, from Arrow's file format (Feather) or its stream format.

The file format is cut between record batches. pyarrow does not tell their offsets, so each counts
as an equal share of the file, and a piece's context is the number of rows before it.
"""

import io
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from mapreduce.arrow.pandas_index import PandasIndex
from mapreduce.arrow.types import no_rows
from mapreduce.formats.read.arrow_batches import Batch
from mapreduce.formats.read.arrow_files import arrow_file, checked_columns, row_blocks
from mapreduce.formats.read.folder_fields import batch_with_fields
from mapreduce.formats.read.piece import OpenPiece, RecordBlock

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_MAX_ROWS = 4096


def blocks(piece: OpenPiece) -> Iterator[RecordBlock]:
    return row_blocks(piece, _batches(piece, _MAX_ROWS))


def batches(piece: OpenPiece) -> Iterator[Batch]:
    return _batches(piece, 16 * _MAX_ROWS)


def empty_batch(piece: OpenPiece) -> Any:
    with arrow_file(piece, "Arrow") as file:
        table = _Table(piece, file)
        return table.completed(no_rows(table.schema), 0)


def cut_points(piece: OpenPiece) -> Iterator[tuple[list[int], bytes]]:
    with arrow_file(piece, "Arrow") as file:
        table, rows = _Table(piece, file), 0
        for start, count in table.row_counts() if table.is_file else ():
            yield [start], b"%d" % rows
            rows += count


class _Table:
    def __init__(self, piece: OpenPiece, file: Any) -> None:
        self._piece, self._file = piece, file
        self._size = file.seek(0, io.SEEK_END)
        file.seek(0)
        self.is_file = file.read(6) == b"ARROW1"
        if not self.is_file:  # Arrow takes a stream that stops between two batches for whole.
            file.seek(max(self._size - len(_END_OF_STREAM), 0))
            if file.read(len(_END_OF_STREAM)) != _END_OF_STREAM:
                raise pa.ArrowInvalid("it has neither the start of a file nor the end of a stream")
        self.schema = self._reader([]).schema
        self._index = PandasIndex(self.schema, 0)
        if self._index.lost:
            self._index = PandasIndex(self.schema, sum(count for _, count in self.row_counts()))
        self._wanted = checked_columns(piece, [*self.schema.names, *self._index.ranges])
        if not self._wanted and self._index.unnamed:
            self._wanted = self._index.names(self.schema.names)

    def _reader(self, fields: list[int]) -> Any:
        self._file.seek(0)
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
        opener = pa.ipc.open_file if self.is_file else pa.ipc.open_stream
        return opener(self._file, options=options)

    def _stored(self, fields: list[int], start: int, end: int) -> Iterator[tuple[int, Any]]:
        reader = self._reader(fields)
        if not self.is_file:
            yield from ((0, batch) for batch in reader)
            if self._file.tell() < self._size:
                raise pa.ArrowInvalid("more follows the end of its stream")
            return
        for number in range(reader.num_record_batches):
            if start <= (position := number * self._size // reader.num_record_batches) < end:
                yield position, reader.get_batch(number)

    def row_counts(self) -> Iterator[tuple[int, int]]:
        """From one column, and a narrow one if there is any."""
        narrow = [n for n, kind in enumerate(self.schema.types) if pa.types.is_primitive(kind)]
        for position, batch in self._stored(narrow[:1], 0, self._size):
            self._piece.tick()
            yield position, batch.num_rows

    def batches(self) -> Iterator[Any]:
        wanted = [n for n, name in enumerate(self.schema.names) if name in (self._wanted or ())]
        for _, batch in self._stored(wanted, self._piece.start, self._piece.end):
            batch.validate(full=True)  # The format has no checksums.
            yield batch

    def completed(self, batch: Any, first_row: int) -> Any:
        batch = self._index.with_ranges(batch, first_row)
        return batch_with_fields(self._piece, batch.select(self._wanted) if self._wanted else batch)


def _batches(piece: OpenPiece, most_rows: int) -> Iterator[Batch]:
    with arrow_file(piece, "Arrow") as file:
        table, row = _Table(piece, file), int(piece.context or 0)
        for batch in table.batches():
            fitting = batch.num_rows * 4 * piece.block_bytes // (batch.get_total_buffer_size() + 1)
            rows = max(1, min(fitting, most_rows))
            for start in range(0, batch.num_rows, rows):
                stretch = table.completed(batch.slice(start, rows), row)
                yield Batch(stretch, range(row + 1, row + 1 + stretch.num_rows), "row")
                row += stretch.num_rows
