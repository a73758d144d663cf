"""The records of one split, as blocks or as Arrow batches."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any, BinaryIO, TypeVar, cast

from mapreduce import task
from mapreduce.formats.compression import bytes_ahead
from mapreduce.formats.read.arrow_batches import SizedBatch
from mapreduce.formats.read.compressed_pieces import PieceContent
from mapreduce.formats.read.file_format import FileFormats
from mapreduce.formats.read.folder_fields import folder_fields
from mapreduce.formats.read.input_formats import (
    Reader,
    files_in,
    open_piece,
    read_batches,
    read_blocks,
    read_lines,
)
from mapreduce.formats.read.piece import OnBad, OpenPiece, RecordBlock
from mapreduce.protocol.plan import Split
from mapreduce.spec import Input
from mapreduce.stopwatch import READING, each_spent_on
from mapreduce.storage import PlannedFile, Storage
from mapreduce.task_context import TaskContext

__all__ = ["RecordBlock", "SplitReader", "first_records"]

Item = TypeVar("Item")
_READ_IN_ORDER = ("text", "csv", "jsonl", "warc", "fixed", "pairs")
"""The other formats may skip bytes, or take a file in one read."""


class SplitReader:
    """A record that cannot be parsed raises `RecordError`, or goes to `on_bad` and is left out."""

    def __init__(
        self, context: TaskContext, split: Split, storage: Storage, reader: Reader | None = None
    ) -> None:
        self.source = Input.model_validate(context.plan.inputs[split.input])
        self.bytes_total = sum(piece.end - piece.start for piece in split.pieces)
        self.bytes_done = 0
        """Includes the latest block or batch."""
        self.path = ""
        """The file that is being read."""
        self._open: OpenPiece | None = None
        self._batch: SizedBatch | None = None
        self._context, self._split = context, split
        self._storage = storage
        self._reader = reader

    def blocks(self, on_bad: OnBad | None = None) -> Iterator[RecordBlock]:
        """Blocks are never empty."""
        return self._read(lambda piece: read_blocks(piece, self._reader), on_bad)

    def batches(self, rows: int, on_bad: OnBad | None = None) -> Iterator[tuple[str, Any]]:
        """Each `pyarrow.RecordBatch` with the path of its file."""
        for batch in self._read(lambda piece: read_batches(piece, rows, self._reader), on_bad):
            self._batch = batch
            yield self.path, batch.records

    def lines(self, on_bad: OnBad | None = None) -> Iterator[bytes]:
        """Blocks of the lines that a command reads."""
        return self._read(lambda piece: read_lines(piece, self._reader), on_bad)

    def header(self) -> Sequence[str]:
        """The columns in the header of the file that is being read, if it is CSV."""
        return self._open.header if self._open else ()

    @property
    def batch_position(self) -> Callable[[int], str]:
        """Says where a row of the latest batch is in its file, even once later ones are read."""
        assert self._batch is not None
        return self._batch.position

    def _read(
        self, read: Callable[[OpenPiece], Iterator[Item]], on_bad: OnBad | None
    ) -> Iterator[Item]:
        items = each_spent_on(READING, self._read_pieces(read, on_bad))
        if self.source.limit:
            items = _limited(items, self.source.start_at or 0, self.source.limit)
        chosen = self._context.record_filter
        return chosen(self._context, self._split, items) if chosen else items

    def _read_pieces(
        self, read: Callable[[OpenPiece], Iterator[Item]], on_bad: OnBad | None
    ) -> Iterator[Item]:
        context, formats = self._context, FileFormats(self.source)
        memory: dict[str, Any] = {}

        def prepared(opened: OpenPiece) -> OpenPiece:
            # A custom reader runs before any block could tell its path.
            self.path = task.input_path = opened.path
            if "=" in opened.path:
                pattern = str(context.spec.locate(self.source.path))
                opened.folder_fields = folder_fields(pattern, opened.path)
            opened.known_columns, opened.memory = context.plan.known_columns, memory
            opened.scratch, opened.tick = context.settings.scratch, context.progress.tick
            opened.on_bad, self._open = on_bad, opened
            return opened

        self.bytes_done = 0
        files = [context.plan.files[piece.file] for piece in self._split.pieces]
        sources = self._storage.open_each(files, bare=self._reader is None)
        for piece, file, stored in zip(self._split.pieces, files, sources, strict=True):
            before, size = self.bytes_done, piece.end - piece.start
            earlier = latest = 0
            with stored:
                format = formats.of(file.path)
                reads_all = format.name in _READ_IN_ORDER and not self.source.limit
                if reads_all and isinstance(stored, PlannedFile):
                    stored.will_read(piece.start, piece.end)
                opened = open_piece(cast(BinaryIO, stored), file.name, format, piece)
                opened.is_whole, opened.grew = size >= file.size, partial(getattr, stored, "grew")
                opened.scratch, opened.tick = context.settings.scratch, context.progress.tick
                for item in chain.from_iterable(read(prepared(each)) for each in files_in(opened)):
                    if opened.share_read is not None:
                        now = int(size * opened.share_read)
                    else:  # A custom reader may have closed the file.
                        read_to = piece.end if stored.closed else stored.tell()
                        now = min(size, read_to - bytes_ahead(opened.file) - piece.start)
                    earlier, latest = (latest, now) if now > latest else (earlier, latest)
                    rest = item.rest if isinstance(item, SizedBatch) else 0
                    done = latest - int((latest - earlier) * rest)
                    self.bytes_done = max(self.bytes_done, before + done)
                    yield item
                if isinstance(content := getattr(opened.file, "raw", None), PieceContent):
                    content.leave_for_next_piece()
            self.bytes_done = before + size
            context.progress.tick()


def _limited(items: Iterator[Any], start: int, end: int) -> Iterator[Any]:
    for item in items:
        item, size = first_records(item, end)
        if start < size:
            yield item.after(start) if start > 0 else item
        start, end = start - size, end - size
        if not end:
            return


def first_records(item: RecordBlock | SizedBatch | bytes, most: int) -> tuple[Any, int]:
    """The start of a block, a batch or some lines, and how many records it holds."""
    if isinstance(item, bytes):
        lines = list(islice(io.BytesIO(item), most))
        return b"".join(lines), len(lines)
    if isinstance(item, SizedBatch):
        item.records = item.records.slice(0, most)
        return item, item.records.num_rows
    values = list(islice(item.values, most))
    return replace(item, keys=list(islice(item.keys, most)), values=values), len(values)
