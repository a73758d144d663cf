"""A reduce task: merge a partition's segments, call the reducer for each key, and write a part."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mapreduce import counting
from mapreduce.output.part_sink import Origin, PartSink, records_of
from mapreduce.protocol.intermediates import ReduceInput
from mapreduce.protocol.work import Assignment, Counts, Success
from mapreduce.runner.bad_records.skipped import Fault, SkippedRecords, describe_last
from mapreduce.runner.bad_records.skipping import Crashes, Guard, HoldingGuard
from mapreduce.runner.bad_records.spilled_blocks import SpilledBlocks
from mapreduce.runner.sinks import add_pairs, open_part
from mapreduce.shuffle import KeyOrder, MergedInput, weigh
from mapreduce.shuffle.portable.stream import Values
from mapreduce.streaming.reduce_commands import reduce_lines, streaming_reducer
from mapreduce.task_context import TaskContext
from mapreduce.usercode.calling import Functions, UserFunction, user_code
from mapreduce.usercode.exceptions import brief

_BLOCK_KEYS = 4096
_BLOCK_BYTES = 1 << 20


def run_reduce(assignment: Assignment, context: TaskContext, fetched: ReduceInput) -> Success:
    assert context.stage_plan is not None
    with user_code(context, context.stage_plan, assignment.attempt) as functions:
        crashes: Crashes = {}
        if assignment.after_crash and context.spec.faults.max_skipped_records:
            crashes = _scout(context, functions, fetched)
        skipped = SkippedRecords(context, functions.explainer)
        context.yielded.columns = fetched.columns
        with open_part(context, functions, assignment.attempt) as part:
            sink = PartSink(part, "reducer")
            groups = _reduce(context, functions, fetched, crashes, sink, skipped)
            records, size = sink.finish(fetched.digest, fetched.skipped + skipped.as_json_lines())
            functions.close_the_rest()
        counts = Counts(
            shuffled_bytes=sum(segment.length for segment in fetched.segments),
            reduce_groups=groups,
            output_records=records,
            output_bytes=size,
            skipped_records=len(skipped),
        )
        last = describe_last(skipped.as_json_lines())
        return Success(counts, counting.totals(), fetched.digest, last_skipped=last)


def _reducer(functions: Functions) -> UserFunction | str | None:
    """None when the reducer takes whole blocks of lines."""
    if functions.is_streaming:
        return streaming_reducer(functions)
    return functions.choose("reducer", functions.step.reducer)


def _merge(context: TaskContext, functions: Functions, fetched: ReduceInput) -> MergedInput:
    order = KeyOrder(functions.step.group_by, functions.step.order)
    context.attempt_folder.mkdir(parents=True, exist_ok=True)
    return MergedInput(fetched.segments, order, context.attempt_folder, context.progress.tick)


def _reduce(
    context: TaskContext,
    functions: Functions,
    fetched: ReduceInput,
    crashes: Crashes,
    sink: PartSink,
    skipped: SkippedRecords,
) -> int:
    """Returns the number of keys."""
    reducer = _reducer(functions)
    merged = _merge(context, functions, fetched)
    guard = HoldingGuard(crashes, functions.explainer, context.attempt_folder, sink)

    def position() -> tuple[int, float]:
        steps, fraction = merged.position()
        return steps + sink.pairs + guard.steps + counting.calls, fraction

    context.progress.position = position
    if reducer is None:
        reduce_lines(context, functions, merged, sink)
    elif context.spec.faults.max_skipped_records and callable(reducer):
        with functions.explaining(lambda: "in the reducer"):
            _reduce_guarded(context, merged, reducer, guard, skipped, sink)
    elif callable(reducer):
        sink.origin = Origin(partial(_place_of_group, context, functions, fetched))
        for keys, values in _explained_blocks(functions, merged, reducer):
            sink.add_columns(keys, values, records_of(merged.origins()))
    else:
        is_copy = reducer == "identity" and sink.is_only_text
        blocks = (
            merged.copy_blocks(sink.add_text)
            if is_copy
            else _explained_blocks(functions, merged, reducer)
        )
        for keys, values in blocks:
            # Each pair of a builtin stands for itself, so it is skipped alone.
            sink.origin = Origin(partial(_place_of_key, keys))
            skip = partial(_skip_pair, skipped, keys, values)
            sink.add_columns(
                keys, values, skip=skip if context.spec.faults.max_skipped_records else None
            )
    sink.end_records()
    functions.close("reducer", partial(add_pairs, sink))
    return merged.group_count


def _place_of_key(keys: Sequence[Any], index: int) -> str:
    return f"in the reducer, at key {brief(keys[index])}"


def _place_of_group(
    context: TaskContext, functions: Functions, fetched: ReduceInput, number: int
) -> str:
    """Merges again, so that a task in which nothing fails need not keep its keys."""
    again = replace(context, attempt_folder=context.attempt_folder / "again")
    key, _ = next(itertools.islice(_merge(again, functions, fetched).groups(), number, None))
    return _place_of_key([key], 0)


def _skip_pair(
    skipped: SkippedRecords, keys: Sequence[Any], values: Sequence[Any], index: int, fault: Fault
) -> None:
    skipped.add_key(keys[index], fault, [values[index]])


def _explained_blocks(
    functions: Functions, merged: MergedInput, reducer: UserFunction | str
) -> Iterator[tuple[Any, Any]]:
    """A generator, so that a failure to write a block is not put down to the current key."""
    with functions.explaining(lambda: f"in the reducer, at key {brief(merged.current_key)}"):
        yield from merged.reduce_blocks(reducer)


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


def _reduce_guarded(
    context: TaskContext,
    merged: MergedInput,
    reducer: UserFunction,
    guard: Guard,
    skipped: SkippedRecords,
    sink: PartSink | None = None,
) -> None:
    groups = _Groups(context.attempt_folder, guard, skipped)
    try:
        for key, values in merged.groups():
            groups.add(key, values)
            if (
                len(groups.keys) >= _BLOCK_KEYS
                or groups.weight + groups.spilled.size >= _BLOCK_BYTES
            ):
                groups.reduce(reducer, sink)
                groups = _Groups(context.attempt_folder, guard, skipped)
        groups.reduce(reducer, sink)
    finally:
        if groups.spilled.is_on_disk:
            groups.spilled.clear()


def _scout(context: TaskContext, functions: Functions, fetched: ReduceInput) -> Crashes:
    from mapreduce.runner.bad_records.crash_search import CrashSearch

    reducer = _reducer(functions)
    if not callable(reducer):
        return {}
    scout, merged = CrashSearch(), _merge(context, functions, fetched)
    context.progress.position = lambda: (scout.steps + merged.position()[0], 0.0)
    _reduce_guarded(context, merged, reducer, scout, SkippedRecords(context, functions.explainer))
    counting.restore({})
    return scout.crashes
