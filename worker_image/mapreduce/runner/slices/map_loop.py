"""Runs a mapper: through `OrderedCalls` while it is costly, and otherwise directly."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice
from operator import length_hint
from typing import Any

from mapreduce import counting
from mapreduce.output.part_sink import PairOrigin
from mapreduce.runner.calls.call import Call, CallBlock, calls_of
from mapreduce.runner.calls.outcome import Outcome
from mapreduce.runner.calls.replay import Replay
from mapreduce.runner.map_blocks import Records, record_origin, record_place
from mapreduce.runner.sinks import Sink, add_output
from mapreduce.runner.slices.ordered_calls import OrderedCalls
from mapreduce.runner.slices.pace import PAIR_SECONDS, RECORD_SECONDS
from mapreduce.usercode.calling import Functions, UserFunction


class MapLoop:
    def __init__(
        self, ordered: OrderedCalls, functions: Functions, mapper: UserFunction, sink: Sink
    ) -> None:
        self._ordered, self._own = ordered, ordered.own
        self._functions, self._mapper, self._sink = functions, mapper, sink
        self._blocks: Iterator[CallBlock] = iter(())
        self._block: CallBlock | None = None
        self._index = 0
        """The block's first record that has not been begun, unless a direct loop is running."""
        self._keys: Iterator[Any] = iter(())
        self._values: Iterator[Any] | None = None
        self._is_cut = False

    def how_far(self) -> tuple[int, float]:
        """Read off the iterator that the direct loop is draining, so it costs the loop nothing."""
        block, begun = self._block, self._begun()
        if block is None:
            return self._own.advances, self._own.fraction
        direct = max(0, begun - self._index - 1) * block.share
        return self._own.advances + block.first + begun, min(1.0, self._own.fraction + direct)

    def run(self, blocks: Iterator[CallBlock]) -> None:
        own, ordered = self._own, self._ordered
        replay = Replay(self._sink, self._functions, own.outcome_of_half, skips=own.policy.skips)
        if not own.policy.is_plain:
            replay.add_all(ordered.outcomes(calls_of(blocks)))
            return
        # A `reader` may end with no records in hand. An empty batch is still a call.
        self._blocks = (block for block in blocks if block.size or block.is_batch)
        while self._next_block() is not None:
            replay.add_all(ordered.outcomes(self._costly_calls()))
            replay.flush()
            self._is_cut = False
            with ordered.slowdown.checking(self._allowed_seconds, self._cut):
                while not self._is_cut and (block := self._next_block()) is not None:
                    self._map_directly(block)

    def _next_block(self) -> CallBlock | None:
        """The block that holds the next record."""
        if self._block is None or self._index >= max(1, self._block.size):
            self._block = None
            self._index, self._block = 0, next(self._blocks, None)
        return self._block

    def _costly_calls(self) -> Iterator[Call]:
        while not self._ordered.is_cheap and (block := self._next_block()) is not None:
            call = Call(block, self._index, block.size if block.is_batch else 1)
            self._index += max(1, call.size)
            yield call

    def _begun(self) -> int:
        block, values = self._block, self._values
        return self._index if block is None or values is None else block.size - length_hint(values)

    def _allowed_seconds(self) -> float:
        records = (block.first if (block := self._block) else 0) + self._begun()
        return records * RECORD_SECONDS + self._sink.pairs * PAIR_SECONDS

    def _cut(self) -> None:
        self._is_cut = True
        deque(self._keys, maxlen=0)  # The loop takes a key first, so the values tell where it ends.

    def _map_directly(self, block: CallBlock) -> None:
        start = self._index
        if isinstance(block, Records):
            self._map_records(block, start)
        else:
            call, self._index = Call(block, 0, block.size), max(1, block.size)
            if self._sink.can_refuse:
                self._sink.origin = block.origin()
            with self._functions.explaining(lambda: block.place(call)):
                add_output(self._sink, self._mapper(*block.arguments(call, False)))
        self._own.fraction += (self._index - start) * block.share

    def _map_records(self, block: Records, start: int) -> None:
        if self._sink.can_refuse:
            place, held = record_origin(block.records)
            self._sink.origin = PairOrigin(lambda index: place(start + index), held)
        self._values = values = iter(block.values[start:] if start else block.values)
        self._keys = iter(block.keys[start:] if start else block.keys)

        def place_of_call() -> str:
            return record_place(block.records, index := self._begun() - 1, block.values[index])

        map_block, keys = self._sink.map_block, self._keys
        with self._functions.explaining(place_of_call):
            for index, outcome in block.sampled.items():
                if index >= start:
                    map_block(self._mapper, islice(keys, index - self._begun()), values)
                    map_block(partial(_replayed, outcome), islice(keys, 1), values)
            map_block(self._mapper, keys, values)
        self._index, self._values = self._begun(), None


def _replayed(outcome: Outcome, _key: Any, _value: Any) -> Iterator[Any]:
    """Stands in for the mapper, on a record that it has had already."""
    counting.add(outcome.counters)
    return (pair for portion in outcome.portions for pair in zip(*portion, strict=True))
