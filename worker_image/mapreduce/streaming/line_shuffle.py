"""The sink of a streaming step's map task: it holds lines, and combines them."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mapreduce.formats.read.as_lines import pairs_as_lines
from mapreduce.formats.write.pairs_as_rows import batch_pairs
from mapreduce.output.side_output import refuse_side_output
from mapreduce.protocol.intermediates import MapOutput
from mapreduce.runner.sinks import ShuffleSink, add_pairs
from mapreduce.shuffle import MapOutputWriter, MergedInput, collect_blocks
from mapreduce.shuffle.collecting import PairBlock
from mapreduce.shuffle.map_output import JournalWriter
from mapreduce.shuffle.pair_journal import PairJournal
from mapreduce.streaming.commands import Commands
from mapreduce.streaming.python_functions import as_combiner
from mapreduce.streaming.shuffle_keys import choose_partitioner, keying
from mapreduce.task_context import TaskContext
from mapreduce.usercode.calling import Functions, UserFunction
from mapreduce.values import capture


class LineShuffle(ShuffleSink):
    has_columns = False

    def __init__(
        self,
        context: TaskContext,
        functions: Functions,
        commands: Commands,
        journal: PairJournal | None,
    ) -> None:
        plan, step = context.plan, functions.step
        self._context, self._commands, self._settings = context, commands, commands.settings
        self._keys = keying(step, choose_partitioner(functions, plan.boundaries))
        self._journal = journal
        self._journaling = journal and ShuffleSink(context, JournalWriter(self._journal_and_take))
        """Journals a function's pairs as they are, to serve the step if its last command goes."""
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
    def key_types(self) -> set[str]:
        return set()

    def capture(self, value: Any) -> Any:
        return super().capture(value) if self._context.spec.cache else capture(value)

    def add_columns(self, keys: Sequence[Any], values: Sequence[Any], *_: Any, **__: Any) -> None:
        if self._journaling:
            self._journaling.take(keys, values)
        else:
            self.take(keys, list(map(capture, values)) if self._context.spec.cache else values)

    def add_lines(self, data: bytes) -> None:
        if self._journal:
            self._journal.write_lines(data)
        self._hold(data)

    def map_block(self, mapper: UserFunction, keys: Iterator[Any], values: Iterator[Any]) -> None:
        if self._journaling:
            self._journaling.map_block(mapper, keys, values)
            return
        for block in collect_blocks(mapper, keys, values):
            self._context.progress.tick()
            self.take(*block)

    def take(self, keys: Sequence[Any], values: Sequence[Any]) -> None:
        self._hold(pairs_as_lines(keys, values))

    def add_batch(self, batch: Any) -> None:
        if self._journaling:
            self._journaling.add_batch(batch)
        else:
            self.take(*batch_pairs(batch))

    def add_journaled(self, block: PairBlock | bytes) -> None:
        if isinstance(block, bytes):
            self._hold(block)
        else:
            self.take(block[0], list(map(capture, block[1])))

    def end_journal(self) -> None:
        if self._journaling:
            self._journaling.end_journal()
        self._journal = self._journaling = None

    def _journal_and_take(self, distances: bytes, keys: bytes, values: bytes) -> None:
        assert self._journal is not None
        self._journal.write_block(distances, keys, values)
        self.add_journaled(self._journal.decode(distances, keys, values))

    def _hold(self, data: bytes) -> None:
        self._keys.add(self._writer, data, self._settings.map_output)

    def finish(self, close_combiner: Callable[[], Any] | None) -> MapOutput:
        output = self._writer.finish(close_combiner and (lambda: add_pairs(self, close_combiner())))
        if self._combiner:
            writer = self._final_writer(None)
            if self.pairs:
                self._combine(self._combiner, output, writer)
            os.unlink(output.path)
            output = writer.finish()
        refuse_side_output(self._context)
        return output

    def _final_writer(self, combiner: Any) -> MapOutputWriter:
        context, keys = self._context, self._keys
        return MapOutputWriter(
            context.attempt_folder,
            keys.order,
            context.plan.partitions,
            keys.partitioner,
            combiner,
            context.progress.tick,
        )

    def _combine(self, text: str, output: MapOutput, writer: MapOutputWriter) -> None:
        settings, tick = self._settings, self._context.progress.tick
        merged = MergedInput([output.segment(0)], self._keys.order, self._uncombined, tick)
        lines = self._keys.lines(merged, settings.reduce_input_separator.encode())
        # A combiner prints as a reducer does, but its keys must stay the mapper's.
        alike = settings.reduce_output.separator == settings.map_output.separator
        for data in self._commands.run("combiner", text, lines):
            self._keys.add(writer, data, settings.map_output if alike else settings.reduce_output)
