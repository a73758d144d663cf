"""The runner of a step that has only Python functions and builtins."""

from typing import Literal

from mapreduce.protocol.plan import Split
from mapreduce.runner.interface import MapCalls, OpenMerge, ReduceCalls, Runner
from mapreduce.runner.map_calls import PythonMapCalls
from mapreduce.runner.reduce_calls import PythonReduceCalls
from mapreduce.runner.sinks import ShuffleSink
from mapreduce.runner.split_reader import SplitReader
from mapreduce.shuffle import KeyOrder, MapOutputWriter
from mapreduce.shuffle.limits import Limits
from mapreduce.shuffle.map_output import Partitioning
from mapreduce.shuffle.pair_journal import PairJournal
from mapreduce.spec import Input, Reducer
from mapreduce.usercode.calling import UserFunction


class PythonRunner(Runner):
    def map_calls(self, split: Split, reader: SplitReader) -> MapCalls:
        return PythonMapCalls(self.context, self.functions, split, reader)

    def partitioning(self) -> tuple[KeyOrder, Partitioning]:
        by_range = self.step.partitioner is not None and self.step.partitioner.builtin == "range"
        return self.step_order, self.plan.boundaries if by_range else self.functions.partitioner()

    def open_shuffle(self, split: Split, journal: PairJournal | None = None) -> ShuffleSink:
        order, partitioner = self.partitioning()
        source = Input.model_validate(self.plan.inputs[split.input])
        limits = Limits.from_environment()
        if self.functions.attribute(source.mapper, "__spills_early__"):
            # Spills show in the file's bytes, and a cache keeps the file for any R.
            limits = limits.spilling_early(1 if self.plan.cache_key else self.plan.partitions)
        writer = MapOutputWriter(
            self.context.attempt_folder,
            order,
            self.plan.partitions,
            partitioner,
            self.functions.combiner(),
            self.context.progress.tick,
            limits,
            journal=journal.write_block if journal else None,
        )
        return ShuffleSink(self.context, writer)

    def reducer(self) -> UserFunction | str:
        return self.functions.choose("reducer", self.step.reducer)

    def reduce_calls(self, merge_again: OpenMerge, input_digest: int) -> ReduceCalls:
        reducer = self.reducer()
        return PythonReduceCalls(self.context, self.functions, reducer, merge_again, input_digest)

    def to_help_with(
        self, role: Literal["mapper", "reducer"], chosen: Reducer
    ) -> UserFunction | str:
        return self.reducer() if role == "reducer" else self.functions.choose(role, chosen)
