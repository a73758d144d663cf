"""Takes outcomes, in input order, to a task's sink, its counters and its skipped records."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from typing import Any

from mapreduce import counting, task
from mapreduce.errors import Fault, RecordError
from mapreduce.output.part_sink import PartSink
from mapreduce.runner.calls.call import Call, CallBlock
from mapreduce.runner.calls.outcome import PORTION_BYTES, Outcome
from mapreduce.runner.sinks import Sink
from mapreduce.usercode.calling import Functions

_COUNTER_BYTES = 64


class Replay:
    """Needs every call of a block, one after another. Records' pairs go on together."""

    def __init__(
        self,
        sink: Sink,
        functions: Functions,
        outcome_of_half: Callable[[Call], Outcome],
        *,
        skips: bool,
    ) -> None:
        self._sink, self._functions, self._skips = sink, functions, skips
        self._outcome_of_half = outcome_of_half
        self._block: CallBlock | None = None
        self._hold_nothing()

    def add_all(self, outcomes: Iterable[tuple[Call, Outcome]]) -> None:
        for call, outcome in outcomes:
            self.add(call, outcome)

    def add(self, call: Call, outcome: Outcome) -> None:
        block, portions = call.block, outcome.portions
        if block is not self._block:
            self._block = block
            block.begin()
            if self._sink.can_refuse:
                self._sink.origin = block.origin()
        if block.is_batch or outcome.is_fatal or len(portions) > 1:
            self._release(block)
            self._with_path(
                block, lambda: self._add_alone(call, outcome), lambda: block.place(call)
            )
            return
        if not self._ends:
            self._first = call.index
        if outcome.fault is not None:
            block.skip(call.index, outcome.error or outcome.fault)
        else:
            for keys, values in portions:
                self._keys += keys
                self._values += values
            self._weight += outcome.weight
            if counters := outcome.counters:
                self._count(call, counters)
        self._ends.append(len(self._keys))
        if self._weight >= PORTION_BYTES or call.index + 1 == block.size:
            self._release(block)

    def flush(self) -> None:
        """For a caller that takes the rest of a block to the sink itself."""
        if self._block is not None:
            self._release(self._block)
        self._block = None

    def _hold_nothing(self) -> None:
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._ends: list[int] = []
        """Where each held record's pairs end."""
        self._counted: dict[int, dict[str, int]] = {}
        self._first = self._weight = 0

    def _count(self, call: Call, counters: dict[str, int]) -> None:
        try:
            counting.add(counters)
        except counting.CounterError as error:
            raise self._functions.explainer.explain(error, call.block.place(call)) from None
        self._counted[call.index] = counters
        self._weight += _COUNTER_BYTES * len(counters)

    def _release(self, block: CallBlock) -> None:
        keys, values, ends, counted = self._keys, self._values, self._ends, self._counted
        first = self._first
        self._hold_nothing()

        def record_of(pair: int) -> int:
            return first + bisect_right(ends, pair)

        def skip(index: int, fault: Fault) -> None:
            counting.take_back(counted.get(index, {}))
            block.skip(index, fault)

        def write() -> None:
            weight = _COUNTER_BYTES * sum(map(len, counted.values()))
            self._sink.add_columns(keys, values, record_of, skip if self._skips else None, weight)

        if keys:
            place = f"in the mapper, on {block.path}" if block.path else "in the reducer"
            self._with_path(block, write, lambda: place)

    def _with_path(
        self, block: CallBlock, write: Callable[[], None], place: Callable[[], str]
    ) -> None:
        """The sink calls the job's other functions, and the reader may be in a later file."""
        reading, task.input_path = task.input_path, block.path
        try:
            with self._functions.explaining(place):
                write()
        finally:
            task.input_path = reading

    def _add_alone(self, call: Call, outcome: Outcome) -> None:
        """A batch, or a record that yielded too much to hold with others."""
        if outcome.is_fatal:
            assert outcome.error is not None
            raise outcome.error
        if outcome.halves:
            for half, its_outcome in zip(call.halves(), outcome.halves, strict=True):
                self._add_alone(half, its_outcome)
        elif outcome.fault is not None:
            call.block.skip(call.index, outcome.error or outcome.fault)
        elif (refusal := self._write(call, outcome)) is None:
            counting.add(outcome.counters)
        elif call.size > 1:
            for half in call.halves():
                self._add_alone(half, self._outcome_of_half(half))
        else:
            call.block.skip(call.index, refusal)

    def _write(self, call: Call, outcome: Outcome) -> RecordError | None:
        sink = self._sink
        if self._skips and isinstance(sink, PartSink):
            try:
                sink.add_whole(outcome.portions)
            except RecordError as error:
                return error
            return None
        for portion in outcome.portions:
            if type(portion) is tuple:
                sink.add_columns(portion[0], portion[1], lambda _: call.index)
            else:
                sink.add_batch(portion)
        return None
