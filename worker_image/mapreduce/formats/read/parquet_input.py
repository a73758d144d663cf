"""`parquet`: `None`, and a row as a dict. A row group belongs to the piece in which it starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from mapreduce.arrow.pandas_index import PandasIndex
from mapreduce.arrow.types import no_rows
from mapreduce.formats.omitted_columns import OmittedColumns
from mapreduce.formats.read.arrow_batches import Batch
from mapreduce.formats.read.arrow_files import arrow_file, checked_columns, row_blocks
from mapreduce.formats.read.folder_fields import batch_with_fields
from mapreduce.formats.read.piece import OpenPiece, RecordBlock

PLAIN_TYPE = b"mapreduce.plain_type"
"""In a field's metadata: the type of a column that was written as a dictionary only for pandas."""

_BUFFER_BYTES = 2**20
_FIRST_ROWS = 16
_MAX_BLOCK_ROWS = 4096
_MAX_BATCH_ROWS = 65_536


def blocks(piece: OpenPiece) -> Iterator[RecordBlock]:
    return row_blocks(piece, _batches(piece, _MAX_BLOCK_ROWS))


def batches(piece: OpenPiece) -> Iterator[Batch]:
    return _batches(piece, _MAX_BATCH_ROWS)


def empty_batch(piece: OpenPiece) -> Any:
    with _opened(piece) as parquet:
        batch = no_rows(parquet.schema_arrow)
        return _WantedColumns(piece, parquet).completed(batch, 0)


def cut_points(piece: OpenPiece) -> Iterator[tuple[list[int], bytes]]:
    with _opened(piece) as parquet:
        yield [start for start in _group_starts(parquet.metadata) if start < piece.end], b""


class _WantedColumns:
    """The columns that are wanted of a file, some of which only its footer or folder holds."""

    def __init__(self, piece: OpenPiece, parquet: Any) -> None:
        self._piece = piece
        self._omitted = OmittedColumns(parquet)
        self._index = PandasIndex(parquet.schema_arrow, parquet.metadata.num_rows)
        stored = self._omitted.names
        self._wanted = checked_columns(piece, [*stored, *self._index.ranges])
        if not self._wanted and self._index.unnamed:
            self._wanted = self._index.names(stored)
        self._stored = self._wanted and [name for name in self._wanted if name in stored]
        self.fetched = self._omitted.to_fetch(self._stored)

    def completed(self, batch: Any, first_row: int) -> Any:
        batch = self._index.with_ranges(self._omitted.restored(batch, self._stored), first_row)
        batch = _plain(batch.select(self._wanted) if self._wanted else batch)
        return batch_with_fields(self._piece, batch)


def _batches(piece: OpenPiece, most_rows: int) -> Iterator[Batch]:
    with _opened(piece) as parquet:
        columns = _WantedColumns(piece, parquet)
        row, rows = 1, _FIRST_ROWS
        starts, done = _group_starts(parquet.metadata), 0
        own = [index for index, start in enumerate(starts) if piece.start <= start < piece.end]
        total = sum(parquet.metadata.row_group(index).num_rows for index in own)
        for index, start in enumerate(starts):
            group = parquet.metadata.row_group(index)
            if not piece.start <= start < piece.end or not group.num_rows:
                row += group.num_rows
                continue
            room = 4 * piece.block_bytes
            limit = max(1, min(group.num_rows * room // max(1, group.total_byte_size), most_rows))
            rows = min(rows, limit)
            for batch in parquet.iter_batches(rows, [index], columns.fetched, use_threads=False):
                # The metadata counts a repeated value once, so only reading shows the rows' size.
                rows = max(1, min(batch.num_rows * 4 * room // max(1, _bytes_in(batch)), limit))
                parquet.reader.set_batch_size(rows)
                numbers = range(row, row + batch.num_rows)
                piece.share_read = (done := done + batch.num_rows) / max(1, total)
                yield Batch(columns.completed(batch, row - 1), numbers, "row")
                row += batch.num_rows


def _plain(batch: Any) -> Any:
    for index, field in enumerate(batch.schema):
        if pa.types.is_dictionary(field.type) and (name := (field.metadata or {}).get(PLAIN_TYPE)):
            plain = pa.field(field.name, pa.type_for_alias(name.decode()), field.nullable)
            batch = batch.set_column(index, plain, batch.column(index).cast(plain.type))
    return batch


def _bytes_in(batch: Any) -> int:
    """A column that stays dictionary-encoded brings its whole dictionary to every batch."""
    return sum(getattr(column, "indices", column).nbytes for column in batch.columns)


def _group_starts(metadata: Any) -> list[int]:
    """Sums of sizes, since writers disagree on what the offsets in the metadata mean."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    sizes = (
        sum(group.column(index).total_compressed_size for index in range(group.num_columns))
        for group in groups
    )
    return list(accumulate(sizes, initial=0))[:-1]


@contextmanager
def _opened(piece: OpenPiece) -> Iterator[Any]:
    with arrow_file(piece, "Parquet") as file:
        yield pq.ParquetFile(
            file,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            # In nanoseconds, a year outside 1677 to 2262 would wrap round without an error.
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        )
