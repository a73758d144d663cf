"""Calls a Python mapper on the records of a split, one by one or in batches."""

import io
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import length_hint
from typing import Any

from mapreduce import counting, task
from mapreduce.errors import Fault
from mapreduce.formats.pairs import PairsWriter
from mapreduce.formats.read.file_format import FileFormats
from mapreduce.output.opening import output_format
from mapreduce.output.part_sink import Origin
from mapreduce.protocol.known_columns import empty_batch_of
from mapreduce.protocol.plan import Split
from mapreduce.runner.bad_records.skipped import UNKNOWN, SkippedRecords
from mapreduce.runner.bad_records.skipping import Guard
from mapreduce.runner.sinks import Sink, add_pairs
from mapreduce.runner.split_reader import RecordBlock, SplitReader
from mapreduce.runner.yielded_batches import sort_output
from mapreduce.spec import Input, Step
from mapreduce.task_context import TaskContext
from mapreduce.usercode.calling import Functions, UserFunction
from mapreduce.usercode.exceptions import brief

_COPY_ROWS = 1 << 16


def identity(key: Any, value: Any) -> list[tuple[Any, Any]]:
    return [(key, value)]


def _same_batch(batch: Any) -> Any:
    return batch


def _is_parquet_copy(context: TaskContext, split: Split, source: Input) -> bool:
    """Such a copy stays in Arrow, since Python's values would lose types such as int32."""
    plan, steps = context.plan, context.spec.steps or [Step()]
    if plan.partitions or plan.step < len(steps) - 1 or steps[-1].repeat:
        return False
    of_file = FileFormats(source).of
    formats = {of_file(plan.files[piece.file].path).name for piece in split.pieces}
    return (
        formats == {"parquet"}
        and not (context.spec.output.folder or context.spec.output.writer)
        and output_format(context).extension.endswith(".parquet")
    )


class PythonMapCalls:
    def __init__(
        self, context: TaskContext, functions: Functions, split: Split, reader: SplitReader
    ) -> None:
        source = reader.source
        chosen = source.mapper or functions.step.mapper
        mapper = functions.choose("mapper", chosen)
        self.reader, self._context, self._split = reader, context, split
        self.mapper: UserFunction = mapper if callable(mapper) else identity
        self.batch_size = chosen.batch_size if chosen else None
        if not callable(mapper) and _is_parquet_copy(context, split, source):
            self.mapper, self.batch_size = _same_batch, _COPY_ROWS
        self.records = 0
        # What a custom reader yields is checked as a mapper's output is.
        self._copies_blocks = not callable(mapper) and source.reader is None
        self._functions = functions
        self._block_size = 0
        self._block_bytes = (0, 0)
        self._cursor: Iterator[Any] = iter(())

    def position(self) -> tuple[int, float]:
        """Read off the iterator that the hot loop is draining, so it costs the loop nothing."""
        waiting = length_hint(self._cursor)
        start, end = self._block_bytes
        done = end - (end - start) * min(1, (waiting + 1) / max(1, self._block_size))
        steps = self.records - waiting + self.reader.bytes_done
        return steps, min(1.0, done / max(1, self.reader.bytes_total))

    def run(self, sink: Sink) -> None:
        if self.batch_size:
            for _, batch in self.reader.batches(self.batch_size):
                self._enter(batch.num_rows)
                self._set_batch_origin(sink, batch, is_copy=self.mapper is _same_batch)
                with self._functions.explaining(partial(self._batch_place, batch)):
                    add_output(sink, self.mapper(batch))
            return
        for block in self.reader.blocks():
            self._enter(len(block.values))
            _set_origin(sink, block)
            if self._copies_blocks:
                sink.add_columns(_as_list(block.keys), _as_list(block.values))
            else:
                self._map_block(sink, block)

    def run_guarded(self, guard: Guard, sink: Sink | None, skipped: SkippedRecords) -> None:
        if self.batch_size:
            for path, batch in self.reader.batches(self.batch_size, skipped.add_unreadable):
                self._enter(batch.num_rows)
                self._set_batch_origin(sink, batch, is_copy=False)
                skip = partial(self._skip_row, skipped, path, batch)
                with self._functions.explaining(partial(self._batch_place, batch)):
                    guard.call_batch(self.mapper, batch, skip)
            return
        for block in self.reader.blocks(skipped.add_unreadable):
            self._enter(len(block.values))
            records = _SavedBlock(block, skipped, may_change=not self._copies_blocks)
            _set_origin(sink, block, records.kept)
            if not self._copies_blocks:
                self._cursor = iter(range(len(block.values)))
                with self._functions.explaining(lambda: f"in the mapper, on {task.input_path}"):
                    guard.call_each(self.mapper, records.arguments, self._cursor, records.skip)
            elif sink:
                sink.add_columns(records.keys, records.values, skip=records.skip)

    def close(self, sink: Sink) -> None:
        if self.batch_size and self._split is self._context.plan.splits[0]:
            _note_columns_of_no_rows(self._context, self.mapper)
        sink.end_records()
        self._functions.close("mapper", partial(add_output if self.batch_size else add_pairs, sink))

    def _set_batch_origin(self, sink: Sink | None, batch: Any, *, is_copy: bool) -> None:
        if sink and sink.can_refuse:
            place, path = self._batch_place(batch), task.input_path
            position = self.reader.batch_position
            # Only in a copy is it known which row gave which.
            sink.origin = Origin(lambda row: f"at {path}, {position(row)}" if is_copy else place)

    def _skip_row(
        self, skipped: SkippedRecords, path: str, batch: Any, index: int, fault: Fault
    ) -> None:
        row = UNKNOWN
        with suppress(ValueError, OverflowError):  # Python has no such time or text.
            row = batch.slice(index, 1).to_pylist()[0]
        skipped.add_record(path, self.reader.batch_position(index), fault, None, row)

    def _enter(self, size: int) -> None:
        self.records += size
        self._block_size = 1 if self.batch_size else size
        self._block_bytes = (self._block_bytes[1], self.reader.bytes_done)

    def _map_block(self, sink: Sink, block: RecordBlock) -> None:
        values = _as_list(block.values)
        self._cursor = iter(values)

        def place() -> str:
            index = len(values) - length_hint(self._cursor) - 1
            key, position = block.keys[index], block.position(index)
            says_nothing = key is None or position == f"offset {brief(key)}"
            record = brief(values[index] if says_nothing else (key, values[index]))
            return f"in the mapper, at {block.path}, {position}: {record}"

        with self._functions.explaining(place):
            sink.map_block(self.mapper, iter(block.keys), self._cursor)

    def _batch_place(self, batch: Any) -> str:
        rows = f"the {batch.num_rows} rows from {self.reader.batch_position(0)}"
        return f"in the mapper, at {task.input_path}, on {rows}"


def add_output(sink: Sink, output: Any) -> None:
    """Take what a batch mapper yields."""
    for is_batch, run in sort_output(output):
        if is_batch:
            for batch in run:
                sink.add_batch(batch)
        else:
            add_pairs(sink, run)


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
        for is_batch, run in sort_output(mapper(empty_batch_of(plan.known_columns))):
            for batch in run if is_batch else ():
                context.yielded.add(batch, plan.stage)
    counting.restore(counters)


def _as_list(column: Any) -> list[Any]:
    return column if type(column) is list else list(column)


def _set_origin(sink: Sink | None, block: RecordBlock, kept: Any = None) -> None:
    if sink and sink.can_refuse:
        places = replace(block, keys=(), values=())
        sink.origin = Origin(
            lambda index: f"at {places.path}, {places.position(index)}", (block.places, kept)
        )


class _SavedBlock:
    """A mapper may change its record before it fails, so a second try needs a copy from before."""

    def __init__(self, block: RecordBlock, skipped: SkippedRecords, *, may_change: bool) -> None:
        self.keys, self.values = _as_list(block.keys), _as_list(block.values)
        self._block, self._skipped = block, skipped
        self._saved = b""
        if may_change and not set(map(type, self.values)) <= {str, bytes}:
            with suppress(Exception):  # A custom reader may yield objects that cannot be copied.
                self._saved = pickle.dumps(self.values, pickle.HIGHEST_PROTOCOL)
        self.kept = (self.keys, self.values, self._saved)
        self._copies: dict[str, list[Any]] = {}

    def _copy(self, purpose: str) -> list[Any]:
        if purpose not in self._copies:
            self._copies[purpose] = pickle.loads(self._saved) if self._saved else self.values
        return self._copies[purpose]

    def arguments(self, index: int, again: bool) -> tuple[Any, Any]:
        return self.keys[index], (self._copy("second try") if again else self.values)[index]

    def skip(self, index: int, fault: Fault) -> None:
        block, value = self._block, self._copy("list")[index]
        self._skipped.add_record(block.path, block.position(index), fault, self.keys[index], value)
