"""The runner of a step that has only Python functions and builtins."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from mapreduce.protocol.plan import Split
from mapreduce.runner.interface import MapCalls, Merge, ReduceCalls, Runner
from mapreduce.runner.map_calls import PythonMapCalls
from mapreduce.runner.reduce_calls import PythonReduceCalls
from mapreduce.runner.sinks import ShuffleSink
from mapreduce.runner.split_reader import SplitReader
from mapreduce.shuffle import KeyOrder, MapOutputWriter
from mapreduce.spec import Input

if TYPE_CHECKING:
    from mapreduce.runner.key_sample import KeySample
    from mapreduce.runner.sample_reader import SamplePoint


class PythonRunner(Runner):
    def map_calls(self, split: Split, reader: SplitReader) -> MapCalls:
        return PythonMapCalls(self.context, self.functions, split, reader)

    def open_shuffle(self, split: Split) -> ShuffleSink:
        step, plan = self.step, self.plan
        by_range = step.partitioner is not None and step.partitioner.builtin == "range"
        writer = MapOutputWriter(
            self.context.attempt_folder,
            KeyOrder(step.group_by, step.order),
            plan.partitions,
            plan.boundaries if by_range else self.functions.partitioner(),
            self.functions.combiner(),
            self.context.progress.tick,
        )
        return ShuffleSink(self.context, writer)

    def reduce_calls(self, merge_again: Merge) -> ReduceCalls:
        reducer = self.functions.choose("reducer", self.step.reducer)
        return PythonReduceCalls(self.context, self.functions, reducer, merge_again)

    def map_sample(
        self, source: Input, points: Iterable["SamplePoint"], sample: "KeySample"
    ) -> None:
        # Imported late, since most jobs sample nothing.
        from mapreduce.runner.key_sample import InputSampler

        InputSampler(self.context, self.functions, source, sample).run(points)

    def sampled_keys(self, sample: "KeySample") -> tuple[list[Any], KeyOrder]:
        return sample.keys(), KeyOrder(self.step.group_by, self.step.order)
