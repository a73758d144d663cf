"""Calls a Python reducer, or a builtin, on the keys of a partition."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mapreduce.errors import Fault
from mapreduce.output.part_sink import Origin, PartSink, records_of
from mapreduce.runner.bad_records.skipped import SkippedRecords
from mapreduce.runner.bad_records.skipping import Guard
from mapreduce.runner.bad_records.spilled_blocks import SpilledBlocks
from mapreduce.runner.interface import Merge
from mapreduce.shuffle import MergedInput, weigh
from mapreduce.shuffle.portable.stream import Values
from mapreduce.task_context import TaskContext
from mapreduce.usercode.calling import Functions, UserFunction
from mapreduce.usercode.exceptions import brief

_BLOCK_KEYS = 4096
_BLOCK_BYTES = 1 << 20


class PythonReduceCalls:
    def __init__(
        self,
        context: TaskContext,
        functions: Functions,
        reducer: UserFunction | str,
        merge_again: Merge,
    ) -> None:
        self.is_function = callable(reducer)
        self._functions, self._reducer, self._merge_again = functions, reducer, merge_again
        self._folder = context.attempt_folder

    def run(self, merged: MergedInput, sink: PartSink) -> None:
        if not self.is_function:
            self._run_builtin(merged, sink, None)
            return
        sink.origin = Origin(self._place_of_group)
        for keys, values in self._blocks(merged):
            sink.add_columns(keys, values, records_of(merged.origins()))

    def run_guarded(
        self, merged: MergedInput, guard: Guard, sink: PartSink | None, skipped: SkippedRecords
    ) -> None:
        if not callable(self._reducer):
            assert sink is not None
            self._run_builtin(merged, sink, skipped)
            return
        groups = _Groups(self._folder, guard, skipped)
        with self._functions.explaining(lambda: "in the reducer"):
            try:
                for key, values in merged.groups():
                    groups.add(key, values)
                    weight = groups.weight + groups.spilled.size
                    if len(groups.keys) >= _BLOCK_KEYS or weight >= _BLOCK_BYTES:
                        groups.reduce(self._reducer, sink)
                        groups = _Groups(self._folder, guard, skipped)
                groups.reduce(self._reducer, sink)
            finally:
                if groups.spilled.is_on_disk:
                    groups.spilled.clear()

    def _run_builtin(
        self, merged: MergedInput, sink: PartSink, skipped: SkippedRecords | None
    ) -> None:
        is_copy = self._reducer == "identity" and sink.is_only_text
        for keys, values in merged.copy_blocks(sink.add_text) if is_copy else self._blocks(merged):
            # Each pair of a builtin stands for itself, so it is skipped alone.
            sink.origin = Origin(partial(_place_of_key, keys))
            skip = None if skipped is None else partial(_skip_pair, skipped, keys, values)
            sink.add_columns(keys, values, skip=skip)

    def _blocks(self, merged: MergedInput) -> Iterator[tuple[Any, Any]]:
        """A generator, so that a failure to write a block is not put down to the current key."""
        with self._functions.explaining(lambda: _place_of_key([merged.current_key], 0)):
            yield from merged.reduce_blocks(self._reducer)

    def _place_of_group(self, number: int) -> str:
        """Merges again, so that a task in which nothing fails need not keep its keys."""
        key, _ = next(itertools.islice(self._merge_again().groups(), number, None))
        return _place_of_key([key], 0)


def _place_of_key(keys: Sequence[Any], index: int) -> str:
    return f"in the reducer, at key {brief(keys[index])}"


def _skip_pair(
    skipped: SkippedRecords, keys: Sequence[Any], values: Sequence[Any], index: int, fault: Fault
) -> None:
    skipped.add_key(keys[index], fault, [values[index]])


class _Groups:
    """A block of keys. Values are a stream, so they are set aside, to be read more than once."""

    def __init__(self, folder: Path, guard: Guard, skipped: SkippedRecords) -> None:
        self.keys: list[Any] = []
        self.spilled = SpilledBlocks(folder)
        self.weight = 0
        self._guard, self._skipped = guard, skipped
        self._starts = [0]
        self._current = Values(iter(()))

    def add(self, key: Any, values: Iterator[Any]) -> None:
        block, weight = [], 0
        for value in values:
            block.append(value)
            if (weight := weight + weigh(value)) >= _BLOCK_BYTES:
                self.spilled.append(block)
                block, weight = [], 0
        if block:
            self.spilled.append(block)
        self.keys.append(key)
        self.weight += weigh(key)
        self._starts.append(len(self.spilled))

    def _values(self, index: int) -> Iterator[Any]:
        for block in range(self._starts[index], self._starts[index + 1]):
            for value in self.spilled.read(block):
                self._guard.advance()
                yield value

    def _arguments(self, index: int, _again: bool) -> tuple[Any, Any]:
        self._current.expire()
        self._current = Values(self._values(index))
        return self.keys[index], self._current

    def _skip(self, index: int, fault: Fault) -> None:
        self._skipped.add_key(self.keys[index], fault, self._values(index))

    def reduce(self, reducer: UserFunction, sink: PartSink | None) -> None:
        if sink:
            sink.origin = Origin(
                partial(_place_of_key, self.keys), (self.keys, self.spilled.blocks)
            )
        self._guard.call_each(reducer, self._arguments, iter(range(len(self.keys))), self._skip)
        self._current.expire()
        if self.spilled.is_on_disk:
            if sink:
                sink.flush()  # Until then it may skip a key, which needs the values.
            self.spilled.clear()
