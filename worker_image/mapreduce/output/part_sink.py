"""Takes pairs to a task's part, and traces one that the output refuses back to its record.

Pairs are encoded a block at a time. Only a block that is refused costs more: it is written in
halves until the record at fault stands alone, which changes no byte of the part.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from mapreduce.errors import JobError, RecordError, Skip
from mapreduce.formats.read.as_lines import count_lines
from mapreduce.formats.write.pairs_as_rows import batch_pairs
from mapreduce.output.parts import PartWriter
from mapreduce.shuffle import collect_blocks, weigh
from mapreduce.usercode.calling import UserFunction
from mapreduce.usercode.exceptions import ExplainedError, brief, summary
from mapreduce.values import capture

# Encoding has a cost for each column and each folder, so blocks wait until that is a small share.
_WEIGHT_FOR_ARROW = 1 << 20
_FEW_COLUMNS = 64
_WEIGHT_PER_COLUMN = 16 << 10
_WEIGHT_FOR_FOLDERS = 16 << 20
_MOST_WEIGHT = 32 << 20
_BLOCK_WEIGHT = 1 << 10


class PairOrigin(NamedTuple):
    """The records whose pairs are coming. It outlives them, so it should hold little."""

    place: Callable[[int], str]
    """Such as "at in/a.csv, offset 20", for a record's index."""
    held: Any = None
    """What stays in memory so that one of them can be named or skipped."""


class _WaitingPairs(NamedTuple):
    keys: Sequence[Any]
    values: Sequence[Any]
    folders: list[str] | None
    place: Callable[[int], str]
    record_of: Callable[[int], int]
    skip: Skip | None


def _columns_in(value: Any) -> int:
    return sum(map(_columns_in, value.values())) if type(value) is dict else 1


def records_of(origins: bytes) -> Callable[[int], int]:
    return memoryview(origins).cast("q").__getitem__


class PartSink:
    can_refuse = True

    def __init__(self, part: PartWriter, role: str) -> None:
        self.origin = PairOrigin(lambda _: f"in the {role}")
        self._part, self._role = part, role
        self._taken = 0
        self._collecting: Any = None
        self._waiting: list[_WaitingPairs] = []
        self._weight = self._wanted = 0

    capture = staticmethod(capture)

    @property
    def pairs(self) -> int:
        collecting = self._collecting
        return self._taken + (collecting.pairs if collecting else 0)

    @property
    def is_only_text(self) -> bool:
        return self._part.is_only_text

    def map_block(self, mapper: UserFunction, keys: Iterator[Any], values: Iterator[Any]) -> None:
        blocks = self._collecting = collect_blocks(mapper, keys, values)
        for block in blocks:
            self._take(*block, records_of(blocks.origins()))
        self._taken, self._collecting = self.pairs, None

    def add_columns(
        self,
        keys: Sequence[Any],
        values: Sequence[Any],
        record_of: Callable[[int], int] = int,
        skip: Skip | None = None,
        skip_weight: int = 0,
    ) -> None:
        """`record_of` is for a pair's index. With `skip`, a record's pairs must all be here."""
        self._taken += len(keys)
        if len(keys):
            self._weight += skip_weight
            self._take(keys, values, record_of, skip)

    def add_batch(self, batch: Any) -> None:
        self._part.note_columns(batch)
        if self._part.is_only_folders:
            self.add_columns(*batch_pairs(batch))
            return
        self.flush()
        self._taken += batch.num_rows
        self._write_rows(batch, 0)

    def add_lines(self, data: bytes) -> None:
        self.add_text(data, count_lines(data))

    def add_text(self, data: bytes, lines: int) -> None:
        if data and self._part.is_only_folders:
            self.add_columns(*self._part.line_pairs(data))
            return
        self.flush()
        self._taken += lines
        self._write_lines(data, lines)

    def check(self, keys: Sequence[Any], values: Sequence[Any]) -> None:
        """Raises `RecordError` if the output cannot hold these."""
        self._part.check(lambda form: form.encode(keys, values))

    def add_whole(self, portions: Iterable[Any]) -> None:
        """Take batches and tuples of keys and values, or raise `RecordError` and take none."""
        self.flush()
        for portion in portions:
            if not isinstance(portion, tuple):
                self._part.note_columns(portion)
        for portion in islice(portions, 1, None):
            if isinstance(portion, tuple):
                self.check(*portion)
            else:
                self._part.check(partial(lambda batch, form: form.encode_batch(batch), portion))
        for number, portion in enumerate(portions):
            try:
                if isinstance(portion, tuple):
                    self._part.write(*portion)
                else:
                    self._part.write_batch(portion)
            except JobError as error:
                if isinstance(error, ExplainedError) or (type(error) is RecordError and not number):
                    raise
                raise ExplainedError(f"{summary(error)}\n{self.origin.place(0)}") from None
            self._taken += len(portion[0] if isinstance(portion, tuple) else portion)

    def end_records(self) -> None:
        """Every record is now written or skipped."""
        self.flush()
        self.origin = PairOrigin(lambda _: f"in the {self._role}'s close()")

    def finish(self, input_digest: int, skipped: bytes) -> tuple[int, int]:
        self.flush()
        return self._part.finish(input_digest, skipped)

    def _take(
        self,
        keys: Sequence[Any],
        values: Sequence[Any],
        record_of: Callable[[int], int],
        skip: Skip | None = None,
    ) -> None:
        keys, values = (side if type(side) is list else list(side) for side in (keys, values))
        folders = self._part.folders_of(keys, values)
        self._waiting.append(
            _WaitingPairs(keys, values, folders, self.origin.place, record_of, skip)
        )
        if self._part.is_columnar and not skip:
            self._wanted = max(self._wanted, _WEIGHT_FOR_ARROW)
        if folders:
            self._wanted = max(self._wanted, _WEIGHT_FOR_FOLDERS)
        if (columns := _columns_in(values[0])) > _FEW_COLUMNS:
            self._wanted = max(self._wanted, min(columns * _WEIGHT_PER_COLUMN, _MOST_WEIGHT))
        if self._wanted:
            self._weight += _BLOCK_WEIGHT + weigh((keys, values))
            try:
                self._weight += weigh(self.origin.held)
            except RecursionError:  # The mapper or a reader has made a record hold itself.
                self._weight = self._wanted
        if self._weight >= self._wanted:
            self.flush()

    def flush(self) -> None:
        blocks, self._waiting, self._weight, self._wanted = self._waiting, [], 0, 0
        if len(blocks) > 1:
            sides = zip(
                *((block.keys, block.values, block.folders or ()) for block in blocks), strict=True
            )
            keys, values, folders = (list(chain.from_iterable(side)) for side in sides)
            if not _refusal(self._part.write, keys, values, folders):
                return
        for block in blocks:
            self._write_pairs(block, 0, len(block.keys))

    def _write_pairs(self, block: _WaitingPairs, start: int, end: int) -> None:
        keys, values, folders = block.keys, block.values, block.folders
        if end - start < len(keys):
            keys, values, folders = (
                keys[start:end],
                values[start:end],
                folders and folders[start:end],
            )
        if (error := _refusal(self._part.write, keys, values, folders)) is None:
            return
        record_of, middle = block.record_of, (start + end) // 2
        if block.skip and record_of(start) != record_of(end - 1):
            # Between two records, so that each is written or skipped whole.
            near = (range(end), record_of(middle), start)
            middle = bisect_left(*near, key=record_of)
            middle = middle if middle > start else bisect_right(*near, key=record_of)
        elif block.skip and isinstance(error, RecordError):
            self._taken -= end - start
            block.skip(record_of(start), error)
            return
        elif block.skip or end - start == 1:
            raise _explained(error, block.place(record_of(start)), "pair", (keys[0], values[0]))
        self._write_pairs(block, start, middle)
        self._write_pairs(block, middle, end)

    def _write_rows(self, batch: Any, first: int) -> None:
        if (error := _refusal(self._part.write_batch, batch)) is None:
            return
        if not (half := batch.num_rows // 2):
            raise _explained(error, self.origin.place(first), "row", _row(batch))
        self._write_rows(batch.slice(0, half), first)
        self._write_rows(batch.slice(half), first + half)

    def _write_lines(self, data: bytes, lines: int) -> None:
        if (error := _refusal(self._part.write_lines, data, lines)) is None:
            return
        cut = data.find(b"\n", len(data) // 2, -1) + 1 or data.rfind(b"\n", 0, -1) + 1
        if not cut:
            raise _explained(error, self.origin.place(0), "line", data)
        first = count_lines(data[:cut])
        self._write_lines(data[:cut], first)
        self._write_lines(data[cut:], lines - first)


def _refusal(write: Callable[..., None], *pairs: Any) -> JobError | None:
    try:
        write(*pairs)
    except ExplainedError:
        raise
    except JobError as error:
        return error.with_traceback(None)
    return None


def _row(batch: Any) -> Any:
    try:
        return batch.to_pylist()[0] if batch.num_rows else {}
    except (ValueError, OverflowError):  # Python has no such time or text.
        return batch.schema.names


def _explained(error: JobError, place: str, what: str, item: Any) -> ExplainedError:
    return ExplainedError(f"{summary(error)}\n{place}, writing the {what} {brief(item)}")
