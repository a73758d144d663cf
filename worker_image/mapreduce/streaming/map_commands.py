"""A streaming step's map task: a command as the mapper, and a sink that takes lines."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from mapreduce.formats.read.as_lines import count_lines, pairs_as_lines
from mapreduce.formats.read.input_formats import OnBad
from mapreduce.formats.write.rows import batch_pairs
from mapreduce.output.part_sink import PartSink
from mapreduce.protocol.intermediates import MapOutput, Segment
from mapreduce.protocol.plan import Split
from mapreduce.runner.bad_records.skipped import SkippedRecords
from mapreduce.runner.bad_records.skipping import Guard
from mapreduce.runner.sinks import Sink
from mapreduce.shuffle import MapOutputWriter, MergedInput, collect_blocks
from mapreduce.shuffle.loops import rejoin_lines
from mapreduce.spec.streaming import LineCut, Streaming
from mapreduce.storage import Storage
from mapreduce.streaming.commands import Commands
from mapreduce.streaming.python_functions import as_combiner
from mapreduce.streaming.shuffle_keys import choose_partitioner, keying
from mapreduce.streaming.splits import hadoop_range
from mapreduce.task_context import TaskContext
from mapreduce.tasks.split_reader import SplitReader
from mapreduce.usercode.calling import Functions, UserFunction
from mapreduce.values import capture


def write_printed(sink: PartSink, data: bytes, cut: LineCut, settings: Streaming) -> None:
    joint = settings.output_separator.encode()
    sink.add_lines(rejoin_lines(data, cut.separator.encode(), cut.key_fields, joint))


class CommandMapping:
    """What `Mapping` is for a function."""

    batch_size = None

    def __init__(
        self, context: TaskContext, functions: Functions, split: Split, storage: Storage, text: str
    ) -> None:
        plan = context.stage_plan
        assert plan is not None
        reader = functions.reader(plan.inputs[split.input].get("reader"))
        self.reader = SplitReader(context, split, storage, reader)
        self.records = 0
        self._text = text
        self._commands = commands_of(context, functions, split)

    def position(self) -> tuple[int, float]:
        return self.records, self.reader.bytes_done / max(1, self.reader.bytes_total)

    def run(self, sink: Sink, on_bad: OnBad | None = None) -> None:
        settings = self._commands.settings
        for data in self._commands.run("mapper", self._text, self._input(on_bad)):
            if isinstance(sink, LineShuffle):
                sink.add_lines(data)
            else:
                assert isinstance(sink, PartSink)
                write_printed(sink, data, settings.map_output, settings)

    def run_guarded(self, guard: Guard, sink: Sink | None, skipped: SkippedRecords) -> None:
        """Only records that cannot be read are skipped: a command does not say where it failed."""
        if sink is not None:
            self.run(sink, skipped.add_unreadable)

    def _input(self, on_bad: OnBad | None) -> Iterator[bytes]:
        for data in self.reader.lines(on_bad):
            self.records += count_lines(data)
            yield data


def commands_of(context: TaskContext, functions: Functions, split: Split) -> Commands:
    assert context.stage_plan is not None
    commands = Commands(context, functions.step, functions.attempt)
    for piece in split.pieces[:1]:
        file = context.stage_plan.files[piece.file]
        start, end = piece.start, piece.end
        if commands.settings.hadoop_splits:
            start, end = hadoop_range(piece, file)
        commands.environment.set_input(file.name, start, end - start)
    return commands


class LineShuffle:
    """Both the sink and the `MapOutputWriter` of a map task."""

    capture = staticmethod(capture)

    def __init__(self, context: TaskContext, functions: Functions, split: Split) -> None:
        plan, step = context.stage_plan, functions.step
        assert plan is not None
        self.key_types: set[str] = set()
        self._context, self._partitions = context, plan.partitions
        self._commands = commands_of(context, functions, split)
        self._settings = self._commands.settings
        self._keys = keying(step, choose_partitioner(functions, plan.boundaries))
        self._combiner = step.combiner.command if step.combiner else None
        if self._combiner:
            # One sorted run for one process, where Hadoop starts one for each partition and spill.
            self._uncombined = context.attempt_folder / "uncombined"
            self._writer = MapOutputWriter(
                self._uncombined, self._keys.order, 1, [], None, context.progress.tick
            )
        else:
            function = functions.combiner()
            self._writer = self._final_writer(function and as_combiner(self._keys, function))

    @property
    def pairs(self) -> int:
        return self._writer.pairs

    def add_lines(self, data: bytes) -> None:
        self._keys.add(self._writer, data, self._settings.map_output)

    def map_block(self, mapper: UserFunction, keys: Iterator[Any], values: Iterator[Any]) -> None:
        for block in collect_blocks(mapper, keys, values):
            self._context.progress.tick()
            self.add_columns(*block)

    def add_columns(self, keys: Sequence[Any], values: Sequence[Any]) -> None:
        self.add_lines(pairs_as_lines(keys, values))

    def add_batch(self, batch: Any) -> None:
        self.add_columns(*batch_pairs(batch))

    def finish(self, last_pairs: Callable[[], Iterable[Any] | None] | None = None) -> MapOutput:
        output = self._writer.finish(last_pairs and (lambda: self._held(last_pairs)))
        if not self._combiner:
            return output
        writer = self._final_writer(None)
        if self.pairs:
            self._combine(self._combiner, output, writer)
        os.unlink(output.path)
        return writer.finish()

    def _held(self, last_pairs: Callable[[], Iterable[Any] | None]) -> None:
        self.map_block(lambda _key, _value: last_pairs(), iter([None]), iter([None]))

    def _final_writer(self, combiner: Any) -> MapOutputWriter:
        context, keys = self._context, self._keys
        return MapOutputWriter(
            context.attempt_folder,
            keys.order,
            self._partitions,
            keys.partitioner,
            combiner,
            context.progress.tick,
        )

    def _combine(self, text: str, output: MapOutput, writer: MapOutputWriter) -> None:
        settings, (start, entry) = self._settings, output.locate(0, 0)
        segment = Segment(0, output.path, start, entry.length, entry.checksum)
        tick = self._context.progress.tick
        merged = MergedInput([segment], self._keys.order, self._uncombined, tick)
        lines = self._keys.lines(merged, settings.reduce_input_separator.encode())
        # A combiner prints as a reducer does, but its keys must stay the mapper's.
        alike = settings.reduce_output.separator == settings.map_output.separator
        for data in self._commands.run("combiner", text, lines):
            self._keys.add(writer, data, settings.map_output if alike else settings.reduce_output)
