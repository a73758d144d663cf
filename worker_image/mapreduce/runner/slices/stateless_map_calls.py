"""One pass of a stateless Python mapper over the records of a split."""

from typing import Any

from mapreduce.runner.bad_records.skipped import SkippedRecords
from mapreduce.runner.calls.call import Crashes
from mapreduce.runner.calls.ordered_calls import OrderedCalls
from mapreduce.runner.map_calls import PythonMapCalls
from mapreduce.runner.sinks import Sink
from mapreduce.runner.slices.divided_map import DividedMap
from mapreduce.runner.slices.opening import StatelessFunction, split_identity
from mapreduce.spec import Input


class StatelessMapCalls(PythonMapCalls):
    _divided: DividedMap | None = None

    def position(self) -> tuple[int, float]:
        steps, fraction = self._divided.position() if self._divided else (0, 0.0)
        return steps + self.reader.bytes_done, fraction

    def run(self, sink: Sink, skipped: SkippedRecords, crashes: Crashes) -> None:
        functions, folder = self._functions, self._context.attempt_folder
        with (
            OrderedCalls(
                self.mapper, self.policy, sink.capture, functions.explainer, folder, crashes
            ) as own,
            self._stateless().divided_calls(own) as divided,
        ):
            self._divided = DividedMap(divided, functions, self.mapper, sink)
            self._divided.run(self.blocks(skipped))
        self._list_unreadable(skipped)

    def find_crashes(self, skipped: SkippedRecords) -> Crashes:
        search = self._stateless().crash_search(self.mapper, self.policy)
        return search.run(self.blocks(skipped), self._context.progress)

    def _stateless(self) -> StatelessFunction:
        context, step, source = self._context, self._functions.step, self.reader.source
        chosen = source.mapper or step.mapper
        assert chosen is not None
        # As `LineShuffle.capture` has it.
        has_command = step.has_command(map(Input.model_validate, context.plan.inputs))
        is_shuffled = context.plan.partitions and (context.spec.cache or not has_command)
        identity = split_identity(context, self._split)
        return StatelessFunction(
            context,
            self._functions,
            chosen,
            "mapper",
            "shuffle" if is_shuffled else "part",
            identity,
            has_reader=source.reader is not None,
            split=self._split,
        )

    def _note_unreadable(self, skipped: SkippedRecords, *record: Any) -> None:
        """Reading may run ahead of the calls, and the list must be in input order."""
        self._unreadable.append(record)
        if len(self._unreadable) > skipped.limit:
            self._list_unreadable(skipped)
