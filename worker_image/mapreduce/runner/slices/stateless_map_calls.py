"""One pass of a stateless Python mapper over the records of a split."""

from typing import Any

from mapreduce.runner.bad_records.skipped import SkippedRecords
from mapreduce.runner.calls.call import Crashes
from mapreduce.runner.calls.ordered_calls import OrderedCalls
from mapreduce.runner.map_calls import PythonMapCalls
from mapreduce.runner.sinks import Sink
from mapreduce.runner.slices.divided_map import DividedMap
from mapreduce.runner.slices.opening import divided_calls, split_identity
from mapreduce.values import capture


class StatelessMapCalls(PythonMapCalls):
    _divided: DividedMap | None = None

    def position(self) -> tuple[int, float]:
        steps, fraction = self._divided.position() if self._divided else (0, 0.0)
        return steps + self.reader.bytes_done, fraction

    def run(self, sink: Sink, skipped: SkippedRecords, crashes: Crashes) -> None:
        context, functions, source = self._context, self._functions, self.reader.source
        chosen, folder = source.mapper or functions.step.mapper, context.attempt_folder
        assert chosen is not None
        with (
            OrderedCalls(
                self.mapper, self.policy, sink.capture, functions.explainer, folder, crashes
            ) as own,
            divided_calls(
                context,
                functions,
                own,
                chosen,
                role="mapper",
                sink="part" if sink.capture is capture else "shuffle",
                input_identity=split_identity(context, self._split),
                has_reader=source.reader is not None,
            ) as divided,
        ):
            self._divided = DividedMap(divided, functions, self.mapper, sink)
            self._divided.run(self.blocks(skipped))
        self._list_unreadable(skipped)

    def _note_unreadable(self, skipped: SkippedRecords, *record: Any) -> None:
        """Reading may run ahead of the calls, and the list must be in input order."""
        self._unreadable.append(record)
        if len(self._unreadable) > skipped.limit:
            self._list_unreadable(skipped)
