"""A mapper's records and batches, as blocks of calls."""

import copy
import pickle
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from mapreduce.errors import Fault
from mapreduce.formats.read.piece import RecordBlock
from mapreduce.output.part_sink import PairOrigin
from mapreduce.runner.bad_records.skipped import UNKNOWN, SkippedRecords
from mapreduce.runner.calls.call import Call, CallBlock
from mapreduce.shuffle import weigh
from mapreduce.stopwatch import READING, spent_on
from mapreduce.usercode.exceptions import brief


@spent_on(READING)
def as_list(column: Any) -> list[Any]:
    return column if type(column) is list else list(column)


def record_place(block: RecordBlock, index: int, value: Any) -> str:
    key, position = block.keys[index], block.position(index)
    says_nothing = key is None or position == f"offset {brief(key)}"
    record = brief(value if says_nothing else (key, value))
    return f"in the mapper, at {block.path}, {position}: {record}"


def record_origin(block: RecordBlock, held: Any = None) -> PairOrigin:
    bare = replace(block, keys=(), values=())
    return PairOrigin(
        lambda index: f"at {bare.path}, {bare.position(index)}", (block.positions, held)
    )


class MapBlock(CallBlock):
    def __init__(self, path: str, size: int, skipped: SkippedRecords | None) -> None:
        """With no `skipped`, what fails is not listed."""
        self.path, self.size, self._skipped = path, size, skipped
        self.unreadable: list[tuple[str, str, Fault, str | None]] = []
        """What the reader left out on its way here. It is listed in this block's turn."""

    def begin(self) -> None:
        for record in self.unreadable:
            assert self._skipped is not None
            self._skipped.add_unreadable(*record)

    def _list(self, position: str, fault: Fault, key: Any, value: Any) -> None:
        if self._skipped is not None:
            self._skipped.add_record(self.path or "", position, fault, key, value)


class Records(MapBlock):
    """A mapper may change its record before it fails, so `saves` keeps a copy from before."""

    def __init__(self, block: RecordBlock, skipped: SkippedRecords | None, *, saves: bool) -> None:
        super().__init__(block.path, len(block), skipped)
        self.keys, self.values = as_list(block.keys), as_list(block.values)
        self.records = block
        self._saved = b""
        if saves and not set(map(type, self.values)) <= {str, bytes}:
            with suppress(Exception):  # A custom reader may yield objects that cannot be copied.
                self._saved = pickle.dumps(self.values, pickle.HIGHEST_PROTOCOL)

    @cached_property
    def weight(self) -> int:  # type: ignore[override]
        try:
            return weigh((self.keys, self.values)) // self.size
        except RecursionError:  # A reader or the mapper has made a record hold itself.
            return 0

    @cached_property
    def _unchanged(self) -> list[Any]:
        return as_list(pickle.loads(self._saved)) if self._saved else self.values

    def arguments(self, call: Call, again: bool) -> tuple[Any, ...]:
        if again and self._saved:
            return self.keys[call.index], copy.deepcopy(self._unchanged[call.index])
        return self.keys[call.index], self.values[call.index]

    def place(self, call: Call) -> str:
        return record_place(self.records, call.index, self._unchanged[call.index])

    def origin(self) -> PairOrigin:
        return record_origin(self.records, (self.keys, self.values, self._saved))

    def skip(self, index: int, fault: Fault) -> None:
        self._list(self.records.position(index), fault, self.keys[index], self._unchanged[index])


class BatchRows(MapBlock):
    is_batch = True
    is_copied = False
    """Only in a copy is it known which row gave which."""

    def __init__(
        self, path: str, batch: Any, position: Callable[[int], str], skipped: SkippedRecords | None
    ) -> None:
        super().__init__(path, batch.num_rows, skipped)
        self.weight = batch.nbytes // max(1, self.size)
        self._batch, self._position = batch, position

    def arguments(self, call: Call, again: bool) -> tuple[Any, ...]:
        return (self._batch.slice(call.index, call.size),)

    def place(self, call: Call) -> str:
        first = self._position(call.index)
        return f"in the mapper, at {self.path}, on the {call.size} rows from {first}"

    def origin(self) -> PairOrigin:
        place, path, position = self.place(Call(self, 0, self.size)), self.path, self._position
        if self.is_copied:
            return PairOrigin(lambda row: f"at {path}, {position(row)}")
        return PairOrigin(lambda _: place)

    def skip(self, index: int, fault: Fault) -> None:
        row = UNKNOWN
        with suppress(ValueError, OverflowError):  # Python has no such time or text.
            row = self._batch.slice(index, 1).to_pylist()[0]
        self._list(self._position(index), fault, None, row)
