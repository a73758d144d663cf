"""A reduce task: merge a partition's segments, call the reducer for each key, and write a part."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

from mapreduce import counting
from mapreduce.protocol.intermediates import ReduceInput
from mapreduce.protocol.work import Assignment, Counts, Success
from mapreduce.shuffle import KeyOrder, MergedInput
from mapreduce.shuffle.portable.stream import Values
from mapreduce.tasks.blame import brief
from mapreduce.tasks.context import TaskContext
from mapreduce.tasks.functions import Functions, UserFunction, user_code
from mapreduce.tasks.sinks import PartSink, add_pairs, open_part
from mapreduce.tasks.skipped import Fault, SkippedRecords, describe_last
from mapreduce.tasks.skipping import Crashes, Guard, HoldingGuard
from mapreduce.tasks.spool import Spool
from mapreduce.tasks.streaming.reducing import reduce_lines, streaming_reducer

_BLOCK_KEYS = 4096
_BLOCK_BYTES = 1 << 20
_FIRST_VALUES, _MOST_VALUES = 16, 8192


def run_reduce(assignment: Assignment, context: TaskContext, fetched: ReduceInput) -> Success:
    assert context.stage_plan is not None
    with user_code(context, context.stage_plan, assignment.attempt) as functions:
        crashes: Crashes = {}
        if assignment.after_crash and context.spec.faults.max_skipped_records:
            crashes = _scout(context, functions, fetched)
        skipped = SkippedRecords(context, functions.blame)
        with open_part(context, functions, assignment.attempt) as part:
            groups = _reduce(context, functions, fetched, crashes, PartSink(part), skipped)
            records, size = part.finish(fetched.digest, fetched.skipped + skipped.as_json_lines())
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
    guard = HoldingGuard(crashes, functions.blame, context.attempt_folder, sink)

    def position() -> tuple[int, float]:
        steps, fraction = merged.position()
        return steps + sink.pairs + guard.steps + counting.calls, fraction

    context.progress.position = position
    if reducer is None:
        reduce_lines(context, functions, merged, sink)
    elif context.spec.faults.max_skipped_records and callable(reducer):
        with functions.blaming(lambda: "in the reducer"):
            _reduce_guarded(context, merged, reducer, guard, skipped)
    elif reducer == "identity" and sink.is_only_text:
        for keys, values in merged.copy_blocks(sink.add_text):
            sink.add_columns(keys, values)
    else:
        for keys, values in _explained_blocks(functions, merged, reducer):
            sink.add_columns(keys, values)
    functions.close("reducer", partial(add_pairs, sink))
    return merged.group_count


def _explained_blocks(
    functions: Functions, merged: MergedInput, reducer: UserFunction | str
) -> Iterator[tuple[Any, Any]]:
    """A generator, so that a failure to write a block is not blamed on the current key."""
    with functions.blaming(lambda: f"in the reducer, at key {brief(merged.current_key)}"):
        yield from merged.reduce_blocks(reducer)


def _reduce_guarded(
    context: TaskContext,
    merged: MergedInput,
    reducer: UserFunction,
    guard: Guard,
    skipped: SkippedRecords,
) -> None:
    """Values are a stream, so they are set aside first, for a second try to read them again."""
    spool = Spool(context.attempt_folder)
    keys: list[Any] = []
    starts = [0]
    current = Values(iter(()))

    def stream(index: int) -> Iterator[Any]:
        for block in range(starts[index], starts[index + 1]):
            for value in spool.read(block):
                guard.advance()
                yield value

    def arguments(index: int, _again: bool) -> tuple[Any, Any]:
        nonlocal current
        current.expire()
        current = Values(stream(index))
        return keys[index], current

    def skip(index: int, fault: Fault) -> None:
        skipped.add_key(keys[index], fault)

    def reduce_block() -> None:
        guard.call_each(reducer, arguments, iter(range(len(keys))), skip)
        current.expire()
        del keys[:], starts[1:]
        spool.clear()

    try:
        for key, values in merged.groups():
            _set_aside(iter(values), spool)
            keys.append(key)
            starts.append(len(spool))
            if len(keys) >= _BLOCK_KEYS or spool.size >= _BLOCK_BYTES:
                reduce_block()
        reduce_block()
    finally:
        spool.clear()


def _set_aside(values: Iterator[Any], spool: Spool) -> None:
    count = _FIRST_VALUES
    while block := list(itertools.islice(values, count)):
        before = spool.size
        spool.append(block)
        count = max(1, min(count * _BLOCK_BYTES // (spool.size - before), 4 * count, _MOST_VALUES))


def _scout(context: TaskContext, functions: Functions, fetched: ReduceInput) -> Crashes:
    from mapreduce.tasks.scouting import Scout

    reducer = _reducer(functions)
    if not callable(reducer):
        return {}
    scout, merged = Scout(), _merge(context, functions, fetched)
    context.progress.position = lambda: (scout.steps + merged.position()[0], 0.0)
    _reduce_guarded(context, merged, reducer, scout, SkippedRecords(context, functions.blame))
    counting.restore({})
    return scout.crashes
