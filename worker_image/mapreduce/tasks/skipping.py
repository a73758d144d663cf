"""Calls the user's function so that a call that fails leaves no trace, and can be skipped.

These loops run only with `faults.maxSkippedRecords`. They hold back what each call yields and
counts until it returns, try a failed call once more, and skip it if it fails again.
"""

import errno
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, MutableSequence
from datetime import date, datetime
from decimal import Decimal
from operator import length_hint
from pathlib import Path
from typing import Any

from mapreduce import counting
from mapreduce.tasks.batches import copy_batch, sort_output
from mapreduce.tasks.blame import Blame
from mapreduce.tasks.functions import UserFunction
from mapreduce.tasks.sinks import Sink
from mapreduce.tasks.skipped import Fault
from mapreduce.tasks.spool import Spool
from mapreduce.values import as_pair, check_key, iterate_result, weigh

_BLOCK_BYTES = 1 << 20
_PAIR_BYTES, _ITEM_BYTES = 128, 32
_SCALARS = frozenset({type(None), bool, int, float, str, bytes, date, datetime, Decimal})

Arguments = Callable[[int, bool], tuple[Any, Any]]
"""A block's record by its index. True asks for an unchanged copy, for a second try."""
Skip = Callable[[int, Fault], None]
Crashes = dict[tuple[int, int], str]
"""How the process dies on a record or on a run of rows, by first number in the task and length."""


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
    """The real run. It leaves out the records that a scout saw crash."""

    def __init__(self, crashes: Crashes, blame: Blame, folder: Path, sink: Sink) -> None:
        super().__init__(crashes)
        self._blame = blame
        self._sink = sink
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._weight = 0
        self._overflow = Spool(folder)
        self._counters: dict[str, int] = {}
        self._counted_at = -1

    def call_each(
        self, function: UserFunction, arguments: Arguments, indexes: Iterator[int], skip: Skip
    ) -> None:
        crashes = self.crashes
        for index in indexes:
            if crashes and (death := crashes.get((self._first, 1))):
                skip(index, death)
            elif (fault := self._try(function, arguments(index, False))) is not None:
                failed_again = self._try(function, arguments(index, True)) is not None
                if failed_again:
                    skip(index, fault)
            self._first += 1
            if self._weight >= _BLOCK_BYTES or self._overflow.size:
                self._release()
        self._release()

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
                    keys.append(key if type(key) is str else check_key(key))
                    if type(value) is not int:
                        value, size = _flat_copy(value) or (held := capture(value), weigh(held))
                        weight += size
                    values.append(value)
                    weight += _PAIR_BYTES
                    steps[0] += 1
                    if weight >= _BLOCK_BYTES:
                        weight = 0
                        self._overflow.append((keys[mark:], values[mark:]))
                        del keys[mark:], values[mark:]
        except BaseException as error:
            del keys[mark:], values[mark:]
            self._overflow.clear()
            return self._undo(error)
        if self._overflow.size:
            self._overflow.append((keys[mark:], values[mark:]))
            del keys[mark:], values[mark:]
        self._weight += weight
        return None

    def _release(self) -> None:
        self._weight = 0
        keys, values, self._keys, self._values = self._keys, self._values, [], []
        if keys:
            self._sink.add_columns(keys, values)
        for index in range(len(self._overflow)):
            self._sink.add_columns(*self._overflow.read(index))
        self._overflow.clear()

    def _try_rows(self, function: UserFunction, rows: Any, first: int) -> Fault | None:
        if death := self.crashes.get((first, rows.num_rows)):
            return death
        self._remember_counters()
        self.advance()
        try:
            runs = [
                (is_batch, list(map(copy_batch if is_batch else self._captured, run)))
                for is_batch, run in sort_output(function(rows))
            ]
        except BaseException as error:
            return self._undo(error)
        for is_batch, run in runs:
            if is_batch:
                for batch in run:
                    self._sink.add_batch(batch)
            else:
                self._sink.add_columns([key for key, _ in run], [value for _, value in run])
        return None

    def _remember_counters(self) -> None:
        if counting.calls != self._counted_at:
            self._counters, self._counted_at = counting.counters.copy(), counting.calls

    def _undo(self, error: BaseException) -> BaseException:
        if isinstance(error, counting.CounterError) or not self._blame.is_users(error):
            raise error
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise error  # A full disk says nothing about the record.
        counting.restore(self._counters)
        return error

    def _captured(self, item: Any) -> tuple[Any, Any]:
        key, value = as_pair(item)
        return check_key(key), self._sink.capture(value)
