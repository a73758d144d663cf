"""Runs a reducer: through `OrderedCalls` while it is costly, and otherwise directly."""

from collections.abc import Callable, Iterator
from itertools import chain, islice, repeat, takewhile
from typing import Any

from mapreduce.output.part_sink import PairOrigin, PartSink, records_of
from mapreduce.runner.calls.call import Call, CallBlock
from mapreduce.runner.calls.replay import Replay
from mapreduce.runner.group_blocks import place_of_key
from mapreduce.runner.slices.ordered_calls import OrderedCalls
from mapreduce.runner.slices.pace import PAIR_SECONDS, RECORD_SECONDS
from mapreduce.runner.slices.slice_keeping import WORTH_KEEPING
from mapreduce.shuffle import MergedInput
from mapreduce.shuffle.portable.stream import Values
from mapreduce.usercode.calling import Functions, UserFunction

_TRIAL_VALUES = 5000
_READ_SECONDS = 200e-9
"""Allowed for each byte and each value that the merge reads."""

_Merged = Iterator[tuple[Any, Any]]


class ReduceLoop:
    """For a plain function. Any other's calls all go through `OrderedCalls`."""

    def __init__(
        self,
        ordered: OrderedCalls,
        functions: Functions,
        reducer: UserFunction,
        merged: MergedInput,
        sink: PartSink,
    ) -> None:
        self._ordered, self._functions, self._reducer = ordered, functions, reducer
        self._merged, self._sink = merged, sink
        self._large: list[tuple[Any, Any]] = []
        self.is_direct = False

    def run(
        self, blocks_of: Callable[[_Merged], Iterator[CallBlock]], place: Callable[[int], str]
    ) -> None:
        own, merged = self._ordered.own, self._merged
        replay = Replay(self._sink, self._functions, own.outcome_of_half, skips=False)
        with merged.open_groups() as groups:
            tried = groups if self._ordered.has_kept else self._small_groups(groups)
            while True:
                own.fraction = merged.how_far()[1]
                replay.add_all(self._ordered.outcomes(self._costly_calls(blocks_of(tried))))
                replay.flush()
                if not self._reduce_directly(groups, place):
                    return
                tried = groups

    def _small_groups(self, groups: _Merged) -> _Merged:
        """To hold values costs more than a cheap reducer does, so the first trial holds few."""
        room = _TRIAL_VALUES
        for key, values in groups:
            if self._ordered.pace.costly_seconds >= WORTH_KEEPING:
                yield key, values
                continue
            held = list(islice(rest := iter(values), room))
            if (room := room - len(held)) <= 0:
                self._large.append((key, Values(chain(held, rest))))
                return
            yield key, held

    def _costly_calls(self, blocks: Iterator[CallBlock]) -> Iterator[Call]:
        while not self._ordered.is_cheap and (block := next(blocks, None)) is not None:
            yield from block.calls()

    def _reduce_directly(self, groups: _Merged, place: Callable[[int], str]) -> bool:
        """True if it was cut short. Emptying `turns` does that, with no Python in the loop."""
        merged, sink, turns = self._merged, self._sink, [groups] * 1024
        first, large, self._large = merged.group_count - len(self._large), self._large, []
        until_cut: _Merged = map(next, chain.from_iterable(takewhile(bool, repeat(turns))))
        blocks = merged.reduce_groups(self._reducer, chain(_expiring(large), until_cut))
        sink.origin, self.is_direct = PairOrigin(lambda number: place(first + number)), True
        with self._ordered.slowdown.checking(self._allowed_seconds, turns.clear):
            for keys, values in self._explained(blocks):
                sink.add_columns(keys, values, records_of(merged.origins()))
        self.is_direct = False
        return not turns

    def _explained(self, blocks: Iterator[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
        with self._functions.explaining(lambda: place_of_key([self._merged.current_key], 0)):
            yield from blocks

    def _allowed_seconds(self) -> float:
        merged = self._merged
        reading = merged.group_count * RECORD_SECONDS + merged.how_far()[0] * _READ_SECONDS
        return reading + self._sink.pairs * PAIR_SECONDS


def _expiring(groups: list[tuple[Any, Any]]) -> _Merged:
    for key, values in groups:
        yield key, values
        values.expire()
