"""Calls a Python mapper on the records of a split, one by one or in batches."""

import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from mapreduce import allocator, counting
from mapreduce.formats.pairs import PairsWriter
from mapreduce.formats.read.file_format import TYPED_FORMATS, FileFormats
from mapreduce.output.opening import output_format
from mapreduce.protocol.known_columns import empty_batch_of
from mapreduce.protocol.plan import Split
from mapreduce.runner.bad_records.crash_notes import CrashNotes
from mapreduce.runner.bad_records.skipped import SkippedRecords
from mapreduce.runner.calls.call_policy import CallPolicy
from mapreduce.runner.calls.rate_limiter import RateLimiter
from mapreduce.runner.map_blocks import (
    BatchRows,
    MapBlock,
    Records,
    record_origin,
)
from mapreduce.runner.sinks import Sink, add_output, add_pairs
from mapreduce.runner.slices.map_loop import MapLoop
from mapreduce.runner.slices.task_function import TaskFunction, split_identity
from mapreduce.runner.split_reader import SplitReader
from mapreduce.runner.yielded_batches import sort_output
from mapreduce.spec import Input, Step
from mapreduce.task_context import TaskContext
from mapreduce.usercode.calling import Functions, UserFunction
from mapreduce.usercode.event_loop import run_on_loop

_COPY_ROWS = 1 << 16


def identity(key: Any, value: Any) -> list[tuple[Any, Any]]:
    return [(key, value)]


def _same_batch(batch: Any) -> Any:
    return batch


def _is_typed_copy(context: TaskContext, split: Split, source: Input) -> bool:
    """Such a copy stays in Arrow, since Python's values would lose types such as int32."""
    plan, steps = context.plan, context.spec.steps or [Step()]
    if plan.partitions or plan.step < len(steps) - 1 or steps[-1].repeat:
        return False
    of_file = FileFormats(source).of
    formats = {of_file(plan.files[piece.file].path).name for piece in split.pieces}
    return (
        bool(formats)
        and formats <= set(TYPED_FORMATS)
        and not (context.spec.output.folder or context.spec.output.writer)
        and output_format(context).extension.endswith((".parquet", ".arrow"))
    )


class PythonMapCalls:
    def __init__(
        self, context: TaskContext, functions: Functions, split: Split, reader: SplitReader
    ) -> None:
        source = reader.source
        chosen = source.mapper or functions.step.mapper
        self.reader, self._context, self._split = reader, context, split
        self._functions, self._chosen = functions, chosen
        mapper = self._task_function().choose(reader.bytes_total)
        self.mapper: UserFunction = mapper if callable(mapper) else identity
        self.batch_size = chosen.batch_size if chosen else None
        if not callable(mapper) and _is_typed_copy(context, split, source):
            self.mapper, self.batch_size = _same_batch, _COPY_ROWS
        skips = bool(context.spec.faults.max_skipped_records)
        self.policy = CallPolicy.of(chosen, is_async=functions.is_async(chosen), skips=skips)
        self.records = 0
        self._loop: MapLoop | None = None
        self._unreadable: list[Any] = []
        # What a custom reader yields is checked as a mapper's output is.
        self._copies_blocks = not callable(mapper) and source.reader is None

    def how_far(self) -> tuple[int, float]:
        read = self.reader.bytes_done
        copied = self.records, min(1.0, read / max(1, self.reader.bytes_total))
        advances, fraction = self._loop.how_far() if self._loop else copied
        return advances + read, fraction

    def run(self, sink: Sink, skipped: SkippedRecords, crashes: CrashNotes | None) -> None:
        if self._copies_blocks and not self.batch_size:
            self._copy(sink, skipped)
            return
        with self._task_function().ordered_calls(
            self.mapper, self.policy, sink.capture, crashes
        ) as ordered:
            self._loop = MapLoop(ordered, self._functions, self.mapper, sink)
            self._loop.run(self.blocks(skipped))
        self._list_unreadable(skipped)

    def find_crashes(self, skipped: SkippedRecords) -> CrashNotes | None:
        if self._copies_blocks:
            return None
        blocks, name = self.blocks(skipped), self._functions.attempt.task_name
        return self._task_function().find_crashes(self.mapper, self.policy, blocks, name)

    def blocks(self, skipped: SkippedRecords) -> Iterator[MapBlock]:
        """The split as blocks of calls. Reading may run ahead of their replay."""
        if sampled := self._task_function().sampled_calls(self._split.input):
            sampled.read(self._split)
        end = 0
        for block in self._read_blocks(skipped):
            block.first, self.records = self.records, self.records + block.size
            start, end = end, self.reader.bytes_done
            block.share = (end - start) / max(1, self.reader.bytes_total) / max(1, block.size)
            block.unreadable, self._unreadable = self._unreadable, []
            if sampled and isinstance(block, Records):
                block.sampled = sampled.of_block(block)
            yield block

    def close(self, sink: Sink) -> None:
        if self.batch_size and self._split is self._context.plan.splits[0]:
            _note_columns_of_no_rows(self._context, self._call_once)
        sink.end_records()
        self._functions.close("mapper", partial(add_output if self.batch_size else add_pairs, sink))

    def _task_function(self) -> TaskFunction:
        context, plan = self._context, self._context.plan
        # As `LineShuffle.capture` has it.
        has_command = self._functions.step.has_command(map(Input.model_validate, plan.inputs))
        is_shuffled = plan.partitions and (context.spec.cache or not has_command)
        return TaskFunction(
            context,
            self._functions,
            self._chosen,
            "mapper",
            "shuffle" if is_shuffled else "part",
            split_identity(context, self._split),
            has_reader=self.reader.source.reader is not None,
        )

    def _read_blocks(self, skipped: SkippedRecords) -> Iterator[MapBlock]:
        reader, policy = self.reader, self.policy
        on_bad = partial(self._note_unreadable, skipped) if policy.skips else None
        if self.batch_size:
            allocator.reuse_freed_memory(allocator.FOR_BATCHES)
            for path, batch in reader.batches(self.batch_size, on_bad):
                rows = BatchRows(path, batch, reader.batch_position, skipped)
                rows.is_copied = self.mapper is _same_batch and policy.is_plain
                yield rows
            return
        for block in reader.blocks(on_bad):
            yield Records(block, skipped, saves=policy.skips or policy.retries > 0)

    def _note_unreadable(self, skipped: SkippedRecords, *record: Any) -> None:
        """Reading may run ahead of the calls, and the list must be in input order."""
        self._unreadable.append(record)
        if len(self._unreadable) > skipped.limit:
            self._list_unreadable(skipped)

    def _list_unreadable(self, skipped: SkippedRecords) -> None:
        for record in self._unreadable:
            skipped.add_unreadable(*record)
        self._unreadable.clear()

    def _copy(self, sink: Sink, skipped: SkippedRecords) -> None:
        skips = self.policy.skips
        for block in self.reader.blocks(skipped.add_unreadable if skips else None):
            self.records += len(block.values)
            records = Records(block, skipped, saves=False)
            if sink.can_refuse:
                sink.origin = records.origin() if skips else record_origin(block)
            sink.add_columns(records.keys, records.values, skip=records.skip if skips else None)

    def _call_once(self, batch: Any) -> Any:
        if self.policy.rate_limit:
            RateLimiter(self.policy.rate_limit, self._context.progress.tick).wait()
        call = partial(self.mapper, batch)
        return run_on_loop(call) if self.policy.is_async else call()


def _note_columns_of_no_rows(context: TaskContext, mapper: Callable[[Any], Any]) -> None:
    """If the step before yielded only empty batches, see what a batch mapper makes of one."""
    plan = context.plan
    if not any(column.is_current for column in plan.known_columns):
        return
    PairsWriter(empty := io.BytesIO()).close()
    if any(file.size != empty.tell() for file in plan.files):
        return
    counters = counting.counters.copy()
    with suppress(Exception):  # A mapper need not expect a batch with no rows.
        for is_batch, alike in sort_output(mapper(empty_batch_of(plan.known_columns))):
            for batch in alike if is_batch else ():
                context.yielded.add(batch, plan.stage)
    counting.restore(counters)
