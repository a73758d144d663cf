"""Calls the user's function so that a call that fails leaves no trace, and can be skipped.

These loops run only with `faults.maxSkippedRecords`. They hold back what each call yields and
counts until it returns, try a failed call once more, and skip it if it fails again.
"""

import errno
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator, MutableSequence
from datetime import date, datetime
from decimal import Decimal
from operator import length_hint
from pathlib import Path
from typing import Any

from mapreduce import counting
from mapreduce.errors import Fault, RecordError, Skip
from mapreduce.runner.bad_records.spilled_blocks import SpilledBlocks
from mapreduce.runner.sinks import Sink
from mapreduce.runner.yielded_batches import copy_batch, sort_output
from mapreduce.shuffle import weigh
from mapreduce.usercode.calling import UserFunction
from mapreduce.usercode.exceptions import ErrorExplainer
from mapreduce.values import as_pair, check_key, iterate_result

_BLOCK_BYTES = 1 << 20
_PAIR_BYTES, _ITEM_BYTES = 128, 32
_SCALARS = frozenset({type(None), bool, int, float, str, bytes, date, datetime, Decimal})

Arguments = Callable[[int, bool], tuple[Any, Any]]
"""A block's record by its index. True asks for an unchanged copy, for a second try."""
Crashes = dict[tuple[int, int], str]
"""How the process dies on a record or on a run of rows, by first number in the task and length."""
Counters = dict[str, int]


def _flat_copy(value: Any) -> tuple[Any, int] | None:
    """A row of scalars with its weight. Most values are such, and need no walk in Python."""
    if type(value) is dict:
        items = [*value, *value.values()]
    elif type(value) is tuple or type(value) is list:
        items = [*value]
    else:
        return None
    if not _SCALARS.issuperset(map(type, items)):
        return None
    return type(value)(value), _ITEM_BYTES * len(items) + sum(map(length_hint, items))


class Guard(ABC):
    """One pass over a task's records, which it numbers from 0."""

    def __init__(self, crashes: Crashes) -> None:
        self.crashes = crashes
        self._first = 0
        self._steps: MutableSequence[int] | memoryview = [0]

    @property
    def steps(self) -> int:
        """Rises with each call and each pair, to show progress."""
        return self._steps[0]

    def advance(self) -> None:
        self._steps[0] += 1

    @abstractmethod
    def call_each(
        self, function: UserFunction, arguments: Arguments, indexes: Iterator[int], skip: Skip
    ) -> None:
        """Call the function on each record of a block, in the order of `indexes`."""

    @abstractmethod
    def _try_rows(self, function: UserFunction, rows: Any, first: int) -> Fault | None: ...

    def call_batch(self, function: UserFunction, batch: Any, skip: Skip) -> None:
        """A batch that fails is halved until the bad rows stand alone."""
        spans = [(0, batch.num_rows)]
        while spans:
            start, size = spans.pop()
            rows, first = batch.slice(start, size), self._first + start
            if (fault := self._try_rows(function, rows, first)) is None:
                continue
            if size > 1:
                spans += [(start + size // 2, size - size // 2), (start, size // 2)]
            elif self._try_rows(function, rows, first) is not None:
                skip(start, fault)
        self._first += batch.num_rows


class HoldingGuard(Guard):
    """The real run. It leaves out the records that the crash search saw crash."""

    def __init__(
        self, crashes: Crashes, explainer: ErrorExplainer, folder: Path, sink: Sink
    ) -> None:
        super().__init__(crashes)
        self._explainer = explainer
        self._sink = sink
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._ends: list[int] = []
        """Where each held record's pairs end."""
        self._counted: dict[int, tuple[Counters, Counters]] = {}
        """For a held record that counted: the counters before and after it."""
        self._weight = 0
        self._overflow = SpilledBlocks(folder)
        self._counters: dict[str, int] = {}
        self._counted_at = -1

    def call_each(
        self, function: UserFunction, arguments: Arguments, indexes: Iterator[int], skip: Skip
    ) -> None:
        crashes, index = self.crashes, -1
        for index in indexes:
            if crashes and (death := crashes.get((self._first, 1))):
                skip(index, death)
            elif (fault := self._try(function, arguments(index, False))) is not None:
                failed_again = self._try(function, arguments(index, True)) is not None
                if failed_again:
                    skip(index, fault)
            self._first += 1
            self._ends.append(len(self._keys))
            if counting.calls != self._counted_at:
                before = self._counters
                self._remember_counters()
                self._counted[index] = before, self._counters
                self._weight += _ITEM_BYTES * len(self._counters)
            if self._weight >= _BLOCK_BYTES or self._overflow.size:
                self._release(index, skip)
        self._release(index, skip)

    def _try(self, function: UserFunction, arguments: tuple[Any, Any]) -> Fault | None:
        keys, values, steps = self._keys, self._values, self._steps
        mark, capture = len(keys), self._sink.capture
        weight = 0
        steps[0] += 1
        self._remember_counters()
        try:
            if (output := function(*arguments)) is not None:
                for item in iterate_result(output):
                    key, value = item if type(item) is tuple and len(item) == 2 else as_pair(item)
                    if weight >= _BLOCK_BYTES:
                        weight = 0
                        self._set_aside(mark)
                    if type(key) is str:
                        weight += len(key)
                    else:
                        weight += weigh(key := check_key(key))
                    keys.append(key)
                    if type(value) is not int:
                        value, size = _flat_copy(value) or (held := capture(value), weigh(held))
                        weight += size
                    values.append(value)
                    weight += _PAIR_BYTES
                    steps[0] += 1
            if self._overflow.size:
                self._set_aside(mark)
        except BaseException as error:
            del keys[mark:], values[mark:]
            self._overflow.clear()
            return self._undo(error)
        self._weight += weight
        return None

    def _set_aside(self, mark: int) -> None:
        """A record that yields this much is written in pieces, so each is checked beforehand."""
        pairs = self._keys[mark:], self._values[mark:]
        self._sink.check(*pairs)
        self._overflow.append(pairs)
        del self._keys[mark:], self._values[mark:]

    def _release(self, last: int, skip: Skip) -> None:
        """Hand on what the records up to the index `last` have yielded."""
        keys, values, ends, counted = self._keys, self._values, self._ends, self._counted
        self._keys, self._values, self._ends, self._counted, self._weight = [], [], [], {}, 0

        def record_of(pair: int) -> int:
            return last + 1 - len(ends) + bisect_right(ends, pair)

        def skip_refused(index: int, fault: Fault) -> None:
            if index in counted:
                counting.take_back(*counted[index])
            skip(index, fault)

        if keys:
            counters = _ITEM_BYTES * len(self._counters) * len(counted)
            self._sink.add_columns(keys, values, record_of, skip_refused, counters)
        for pairs in map(self._overflow.read, range(len(self._overflow))):
            self._sink.add_columns(pairs[0], pairs[1], lambda _: last)
        self._overflow.clear()

    def _try_rows(self, function: UserFunction, rows: Any, first: int) -> Fault | None:
        if death := self.crashes.get((first, rows.num_rows)):
            return death
        self._remember_counters()
        self.advance()
        try:
            pieces: list[Any] = []
            for is_batch, run in sort_output(function(rows)):
                if is_batch:
                    pieces += map(copy_batch, run)
                else:
                    pieces.append(tuple(map(list, zip(*map(self._captured, run), strict=True))))
        except BaseException as error:
            return self._undo(error)
        try:
            self._sink.add_whole(pieces)
        except RecordError as error:
            if not self._sink.can_refuse:
                raise
            return self._undo(error)
        return None

    def _remember_counters(self) -> None:
        if counting.calls != self._counted_at:
            self._counters, self._counted_at = counting.counters.copy(), counting.calls

    def _undo(self, error: BaseException) -> BaseException:
        if isinstance(error, counting.CounterError) or not self._explainer.is_users(error):
            raise error
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise error  # A full disk says nothing about the record.
        counting.restore(self._counters)
        return error

    def _captured(self, item: Any) -> tuple[Any, Any]:
        key, value = as_pair(item)
        return check_key(key), self._sink.capture(value)
